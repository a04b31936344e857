"""The store's calls through the binding, with plain buffers."""

import array
import logging
from concurrent.futures import ThreadPoolExecutor

import pytest

import kvstow
from packed_state import (
    ROWS,
    blank,
    hybrid_layout,
    plain_layout,
    resumed,
    state,
    tokens,
)


def park(store, layout, ids, **prompt_options):
    return store.park(layout, kvstow.Prompt(ids, **prompt_options), state(layout, ids))


def test_parked_state_comes_back_exactly(store):
    layout, ids = hybrid_layout(), tokens(300)
    assert park(store, layout, ids) == kvstow.Result(300, 0, 300 * 64, 48)
    assert store.probe(layout, ids) == kvstow.Match(300, 300, 300 * 64 + 48, kvstow.Tier.RAM)
    assert resumed(store, layout, ids) == state(layout, ids)


def test_a_miss_is_none_and_its_probe_gives_the_common_prefix(store):
    layout = hybrid_layout()
    park(store, layout, tokens(300))
    branch = tokens(120) + tokens(50, first=1000)
    assert store.find(layout, branch) is None
    match = store.probe(layout, branch)
    assert (bool(match), match.common_tokens) == (False, 120)


def test_a_hit_obeys_its_limit_and_can_be_shortened(store):
    layout = plain_layout()
    park(store, layout, tokens(300))
    with store.find(layout, tokens(300), limit=299) as hit:
        assert hit.tokens == 299
        assert hit.shorten(77)
        assert not hit.shorten(0)
        buffers = blank(hit)
        assert hit.resume(buffers).tokens == hit.tokens == 77
    assert buffers == state(layout, tokens(77))


def test_salts_and_media_enter_the_key(store):
    layout, ids = plain_layout(), tokens(100)
    park(store, layout, ids, salt="a\0b", media=[(40, b"\0cat")])

    def hit_tokens(**options):
        return store.probe(layout, kvstow.Prompt(ids, **options)).tokens

    assert hit_tokens(salt=b"a\0b", media=[(40, b"\0cat")]) == 100
    assert hit_tokens(salt=b"a\0b", media=[(40, b"\0cbt")]) == 40
    assert hit_tokens(salt=b"a\0c", media=[(40, b"\0cat")]) == 0
    assert hit_tokens(media=[(40, b"\0cat")]) == 0


def test_a_layout_reports_its_defaults_and_is_keyed_by_its_whole_spec(store):
    layout = plain_layout(b"\0x")
    assert (layout.chunk_tokens, layout.shard_count, list(layout.regions)) == (256, 1, ROWS)
    park(store, layout, tokens(10))
    assert store.probe(plain_layout(b"\0x", name="again"), tokens(10))
    assert not store.probe(plain_layout(b"\0y"), tokens(10))
    assert not store.probe(plain_layout(b"\0x", generation=1), tokens(10))
    assert not store.probe(plain_layout(b"\0x", shard_index=1, shard_count=2), tokens(10))


@pytest.mark.parametrize("kind", [tuple, iter, bytes, lambda ids: array.array("q", ids)])
def test_token_ids_may_come_in_any_container(store, kind):
    layout = plain_layout()
    park(store, layout, tokens(8))
    assert store.probe(layout, kind(tokens(8))).tokens == 8


def test_a_running_region_is_as_large_as_its_place_unless_told(store):
    layout = kvstow.Layout("window", [kvstow.Running("window", 64)])
    store.park(layout, [1], [b"short"])
    store.park(layout, [2], [b"x" * 100], running_bytes={"window": 3})
    assert resumed(store, layout, [1]) == [b"short"]
    assert resumed(store, layout, [2]) == [b"xxx"]
    with pytest.raises(kvstow.InvalidError, match="largest_bytes of 64"):
        store.park(layout, [3], [b"x" * 100])


def test_a_park_in_parts_is_published_with_its_last_part(store):
    layout, ids = hybrid_layout(), tokens(600)
    k, v, running = state(layout, ids)
    park(store, layout, ids[:256])
    with store.park_begin(layout, ids) as whole, ThreadPoolExecutor(2) as stages:
        assert whole.stored_tokens == 256
        list(stages.map(whole.part, [{"k": k}, {1: v}]))
        assert not whole.poll()
        assert store.probe(layout, ids).tokens == 256
        whole.part({"state": running})
        assert whole.wait().tokens == 600
    assert resumed(store, layout, ids) == [k, v, running]


def test_a_resume_can_skip_regions_and_tokens(store):
    layout, ids = plain_layout(), tokens(10)
    park(store, layout, ids)
    v = bytearray(320)
    with store.find(layout, ids) as hit:
        hit.resume(kvstow.Placement(layout, {"v": v}, subset=True, first_token=4, end_token=9))
    expected = bytearray(state(layout, ids)[1])
    for plane in (0, 160):
        expected[plane : plane + 64] = bytes(64)
        expected[plane + 144 : plane + 160] = bytes(16)
    assert v == expected


def test_an_operation_times_out_and_can_be_cancelled(store):
    with store.park_begin(plain_layout(), tokens(10)) as whole:
        with pytest.raises(TimeoutError):
            whole.wait(timeout=0.12)
        whole.cancel()
        with pytest.raises(kvstow.CancelledError):
            whole.wait()
    assert store.stats().parks_failed == 1


def test_pin_remove_and_purge_say_what_they_did(store):
    layout, ids = plain_layout(), tokens(600)
    assert not store.pin(layout, ids)
    park(store, layout, ids)
    assert store.pin(layout, ids[:256])
    assert store.remove(layout, ids)
    assert store.probe(layout, ids).tokens == 256
    assert store.unpin(layout, ids[:256])
    assert not store.unpin(layout, ids[:256])
    with store.find(layout, ids) as hit:
        buffers = blank(hit)
        store.purge(layout, ids, position=100)
        with pytest.raises(kvstow.PurgedError):
            hit.resume(buffers)
    assert store.probe(layout, ids).tokens == 100
    store.purge(layout)
    assert not store.probe(layout, ids)


def test_a_purge_of_a_prompt_needs_a_position(store):
    layout, ids = plain_layout(), tokens(600)
    park(store, layout, ids)
    for arguments in ({"prompt": ids}, {"position": 100}):
        with pytest.raises(kvstow.InvalidError, match="a prompt and a position"):
            store.purge(layout, **arguments)
    assert store.probe(layout, ids).tokens == 600


@pytest.mark.parametrize("size", ["96MiB", "96 mb", "0.09375G", 96 << 20])
def test_sizes_are_read_as_people_type_them(size):
    with kvstow.Store(ram=size) as store:
        assert store.stats().ram_budget_bytes == 96 << 20


def test_the_stores_options_reach_the_library():
    layout = kvstow.Layout("large", [kvstow.Running("state", 80 << 20)])
    with kvstow.Store("64M", memory_floor=0, minimum_tokens=5, backend="host", pinned=0) as store:
        store.warm("8M")
        assert store.stats().ram_resident_bytes >= 8 << 20
        assert store.copier_stats().pinned_bytes == 0
        with pytest.raises(kvstow.TooShortError):
            store.park(layout, tokens(4), [b"x"])
        with pytest.raises(kvstow.NoRoomError):
            store.park(layout, tokens(5), [bytes(80 << 20)])


def test_the_librarys_log_reaches_the_logger(caplog, tmp_path):
    caplog.set_level(logging.DEBUG, "kvstow")
    layout = plain_layout()
    with kvstow.Store("64M", dir=tmp_path, disk_floor=0) as store:
        park(store, layout, tokens(300))
    for file in (tmp_path).glob("kvstow-index*"):
        file.write_bytes(b"garbled" * 1000)
    kvstow.Store("64M", dir=tmp_path, disk_floor=0).close()
    assert any("index" in record.message for record in caplog.records)


BAD_CALLS = {
    "ambiguous": lambda store: kvstow.Store(ram=4),
    "not a size": lambda store: kvstow.Store(ram="plenty"),
    "more than 0": lambda store: kvstow.Store(ram=0),
    "ram must be an integer": lambda store: kvstow.Store(ram=4e9),
    "NUL": lambda store: kvstow.Store(dir="a\0b"),
    "tpu": lambda store: kvstow.Store(backend="tpu"),
    "timeout": lambda store: store.flush(timeout=-1),
    "from 0 to 2\\^32": lambda store: store.probe(plain_layout(), [1, -100]),
    "integers": lambda store: store.probe(plain_layout(), [1.5]),
    "limit": lambda store: store.find(plain_layout(), [1], limit=-1),
    "planes": lambda store: kvstow.Layout("x", [kvstow.Rows("k", 1, planes=2**32 + 1)]),
    "identity": lambda store: kvstow.Layout("", ROWS),
    "kvstow.Layout": lambda store: store.find(None, [1]),
    "salt": lambda store: kvstow.Prompt([1], salt=7),
    "medi": lambda store: park(store, plain_layout(), tokens(9), media=[(5, b"a"), (2, b"b")]),
    "1 places were given for 2": lambda store: store.park(plain_layout(), [1], [bytes(32)]),
    "named 'q'": lambda store: store.park(plain_layout(), [1], {"q": bytes(32)}),
    "a tensor, a buffer": lambda store: store.park(plain_layout(), [1], [None, None]),
    "buffer": lambda store: store.park(plain_layout(), [1, 2], [bytes(32), bytes(32)]),
    "layout": lambda store: store.park(
        plain_layout(), [1], kvstow.Placement(plain_layout("other"), [bytes(32), bytes(32)])
    ),
    "exactly one of": lambda store: store.park(
        plain_layout(),
        [1],
        kvstow.Placement(plain_layout(), [bytes(32), bytes(32)], orders=[kvstow.Order(0)]),
    ),
}


@pytest.mark.parametrize("cause", BAD_CALLS)
def test_bad_input_is_refused_with_its_cause_and_changes_nothing(store, cause):
    with pytest.raises(kvstow.InvalidError, match=cause):
        BAD_CALLS[cause](store)
    assert store.stats().ram_segments == 0


@pytest.mark.parametrize("after", [{"stream": 0}, {"idle": True}])
def test_device_memory_needs_an_order_for_its_device(after):
    layout, ids = plain_layout(), tokens(10)
    buffers = [array.array("B", each) for each in state(layout, ids)]
    places = [kvstow.Memory(*each.buffer_info(), device=3, owner=each) for each in buffers]
    with kvstow.Store("64M", memory_floor=0, backend="host") as store:
        with pytest.raises(kvstow.InvalidError, match="order"):
            store.park(layout, ids, places)
        source = kvstow.Placement(layout, places, orders=[kvstow.Order(3, **after)])
        with store.park_start(layout, ids, source) as operation:
            operation.order_stream(3, 0)
            operation.wait()
        assert resumed(store, layout, ids) == state(layout, ids)
