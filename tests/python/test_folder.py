"""The disk tier, its upkeep and conversation files, through the binding."""

import concurrent.futures
import contextlib
import fcntl
import os
import queue
import signal
import stat
import threading
import time

import pytest

import kvstow
import small_models
from child import output_of
from kvstow._progress import LongCall
from kvstow.transformers import PromptCache
from packed_state import blank, hybrid_layout, plain_layout, resumed, state, tokens

IDS = tokens(600)


def open_folder(path):
    return kvstow.Store("64M", dir=path, disk="64MiB", memory_floor=0, disk_floor=0)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a папка 夹"


@pytest.fixture
def store(path):
    """Reopened, so that its one conversation is on disk only."""
    layout = plain_layout(name="modèle")
    with open_folder(path) as first:
        first.park_start(layout, IDS, state(layout, IDS)).wait(kvstow.Stage.DURABLE)
    with open_folder(path) as second:
        yield second


def damage_every_large_object(path):
    files = [each for each in path.glob("objects/**/*") if each.stat().st_size > 8192]
    for file in files:
        content = bytearray(file.read_bytes())
        content[len(content) // 2] ^= 1
        file.write_bytes(content)
    return sorted(map(str, files))


def test_state_outlives_the_store_in_a_private_folder(store, path):
    assert store.probe(plain_layout(), IDS).tiers == kvstow.Tier.DISK
    assert resumed(store, plain_layout(), IDS) == state(plain_layout(), IDS)
    assert store.stats().disk_quota_bytes == 64 << 20
    assert stat.S_IMODE(path.stat().st_mode) == 0o700


def test_exit_without_close_flushes(path):
    code = """
        import sys, kvstow
        from packed_state import *
        store = kvstow.Store("64M", dir=sys.argv[1], disk_floor=0)
        store.park(hybrid_layout(), tokens(600), state(hybrid_layout(), tokens(600)))
    """
    output_of(code, path)
    with open_folder(path) as store:
        assert resumed(store, hybrid_layout(), IDS) == state(hybrid_layout(), IDS)


@pytest.fixture
def waiting_flush(path, monkeypatch):
    """A flush that waits for the folder's lock, as many of Python's checks for Ctrl-C go by."""
    layout, checks = plain_layout(), queue.SimpleQueue()
    monkeypatch.setattr(
        "kvstow.store.LongCall", lambda handle, _: LongCall(handle, lambda *_: checks.put(None))
    )
    store = kvstow.Store("64M", dir=path, disk="1MiB", disk_floor=0, write_timeout=0.001)
    with concurrent.futures.ThreadPoolExecutor(1) as pool, open(path / "kvstow-lock") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        store.park(layout, tokens(8), state(layout, tokens(8)))
        flush = pool.submit(store.flush)
        for _ in range(8):
            checks.get(timeout=60)
        yield store, lock, flush


def test_a_flush_is_not_prolonged_by_later_parks(waiting_flush):
    store, lock, flush = waiting_flush
    too_large = kvstow.Layout(b"large", [kvstow.Rows("k", 1 << 20)])
    store.park(too_large, [1, 2], [bytearray(2 << 20)])
    lock.close()
    flush.result()
    with pytest.raises(kvstow.NoRoomError):
        store.flush()
    store.close()


def test_close_ends_a_flush_that_waits(waiting_flush):
    store, lock, flush = waiting_flush
    flush.add_done_callback(lambda _: lock.close())
    with contextlib.suppress(kvstow.PendingError):
        store.close()
    with pytest.raises(kvstow.ClosedError):
        flush.result()


def test_a_listed_conversation_can_be_resumed_without_knowing_its_layout(store):
    (listed,) = store.folder.list().conversations
    assert (listed.tokens, listed.layout.name, listed.pinned) == (600, "modèle", False)
    with store.folder.find(listed.id[:6]) as hit:
        buffers = blank(hit)
        hit.resume(buffers)
    assert buffers == state(plain_layout(), IDS)


def test_listed_prompts_are_those_of_one_salt(store):
    (listed,) = store.folder.list().conversations
    assert store.folder.prompts() == {listed.id: list(IDS)}
    assert store.folder.prompts("tenant") == {}


def test_conversations_are_pinned_removed_and_purged_by_id(store):
    folder = store.folder
    (listed,) = folder.list().conversations
    assert folder.pin(listed.id, tokens=256)
    assert folder.remove(listed.id)
    assert (folder.find(listed.id), folder.remove(listed.id)) == (None, False)
    (listed,) = folder.list().conversations
    assert (listed.tokens, listed.pinned) == (256, True)
    assert folder.unpin(listed.id)
    assert folder.purge(listed.id, position=100)
    assert store.probe(plain_layout(), IDS).tokens == 100
    assert folder.purge_layout(listed.layout.id)
    assert (folder.list().conversations, folder.gc().objects) == ([], 0)


def test_verify_reports_progress_and_names_damage(store, path):
    steps = []
    clean = store.folder.verify(progress=lambda done, total: steps.append(done / total))
    assert (clean.damaged, steps[-1]) == ([], 1)
    files = damage_every_large_object(path)
    assert sorted(file for file, _ in store.folder.verify(repair=True).damaged) == files
    assert store.folder.verify().damaged_objects == 0


def test_an_exception_in_progress_stops_the_work_and_reaches_the_caller(store):
    with pytest.raises(ZeroDivisionError):
        store.folder.verify(progress=lambda done, total: 1 / 0)


def signal_the_process():
    os.kill(os.getpid(), signal.SIGINT)


def signal_without_waking_the_main_thread():
    """As when the signal comes just before that thread falls asleep, or goes to another."""
    time.sleep(0.02)
    signal.raise_signal(signal.SIGINT)


@pytest.mark.parametrize("send", [signal_the_process, signal_without_waking_the_main_thread])
def test_ctrl_c_stops_long_work(store, send):
    interrupted, calls = threading.Event(), []

    def progress(done, total):
        calls.append(done)
        send()
        interrupted.wait(60)

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        store.folder.verify(progress=progress)
    signal.signal(signal.SIGINT, before)
    interrupted.set()
    store.close()
    assert len(calls) == 1


def test_a_conversation_file_carries_state_to_any_store(store, tmp_path):
    file, steps = tmp_path / "a файл.kvstow", []
    summary = store.find(plain_layout(), IDS).export_file(file)
    assert summary == kvstow.FileSummary(600, file.stat().st_size) == kvstow.verify_file(file)
    with kvstow.Store("64M", memory_floor=0, secret=b"\0other") as other:
        assert other.import_file(file, progress=lambda *step: steps.append(step)) == summary
        assert resumed(other, plain_layout(), IDS) == state(plain_layout(), IDS)
    assert steps[-1][0] == steps[-1][1]


def test_a_bad_conversation_file_is_refused_and_a_stopped_export_changes_nothing(store, tmp_path):
    file = tmp_path / "notes.txt"
    with pytest.raises(OSError, match=r"notes\.txt"):
        store.import_file(file)
    file.write_text("not a conversation")
    with pytest.raises(kvstow.DamagedError):
        store.import_file(file)
    with pytest.raises(kvstow.DamagedError):
        kvstow.verify_file(file)
    with pytest.raises(ZeroDivisionError):
        store.find(plain_layout(), IDS).export_file(file, progress=lambda done, total: 1 / 0)
    assert file.read_text() == "not a conversation"


def test_folder_calls_need_a_folder():
    with kvstow.Store("64M") as store, pytest.raises(kvstow.UnavailableError):
        store.folder.list()


def test_after_a_restart_a_hybrid_reads_only_the_end_that_differs(path):
    code = """
        import sys, kvstow
        from small_models import *
        transformers.logging.set_verbosity_error()
        store = kvstow.Store("64M", dir=sys.argv[1], disk_floor=0)
        prompts = kvstow.transformers.PromptCache(store, build("qwen3_next"))
        prompts.generate(join(random_ids(300), [4, 5]), max_new_tokens=3)
    """
    output_of(code, path)
    model = small_models.build("qwen3_next")
    ids = small_models.join(small_models.random_ids(300), [7, 8, 9])
    with open_folder(path) as store:
        assert small_models.generate_and_check(PromptCache(store, model), model, ids)[1] == 3


def test_damage_makes_generate_read_again_and_heal_it(path):
    model, ids = small_models.build("llama"), small_models.random_ids(300)
    reads = []
    for damage in (True, False, False, False):
        with open_folder(path) as store:
            reads.append(small_models.generate_and_check(PromptCache(store, model), model, ids)[1])
        if damage:
            assert damage_every_large_object(path)
    # A resume stops at the first segment's damage, and may not have met the second's by then.
    assert reads in ([300, 300, 1, 1], [300, 300, 44, 1])
