"""Collection in any order, close among threads, Ctrl-C, fork and exit."""

import gc
import itertools
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy
import pytest

import kvstow
from child import output_of
from kvstow import _log
from packed_state import blank, plain_layout, resumed, state, tokens

IDS = tokens(40)
PRELUDE = """
        import os, signal, sys, threading, time, kvstow
        from packed_state import *
        layout, ids = plain_layout(), tokens(40)
        store = kvstow.Store("64M", memory_floor=0)
        source = state(layout, ids)
        store.park(layout, ids, source)
"""


def test_objects_may_be_dropped_in_any_order():
    expected = state(plain_layout(), IDS)
    for order in itertools.permutations(["store", "layout", "hit"]):
        held = {"store": kvstow.Store("64M", memory_floor=0), "layout": plain_layout()}
        held["store"].park(held["layout"], IDS, expected)
        held["hit"] = held["store"].find(held["layout"], IDS)
        buffers = blank(held["hit"])
        operation = held["hit"].resume_start(buffers)
        store = weakref.ref(held["store"])
        for name in order:
            del held[name]
        operation.wait()
        assert buffers == expected
        del operation
        assert store() is None


def test_a_cycle_of_live_objects_is_collected_and_holds_nothing(store):
    layout = plain_layout()
    store.park(layout, IDS, state(layout, IDS))
    cycle = [store.find(layout, IDS), store.park_begin(layout, tokens(999))]
    cycle += [cycle[0].resume_start(blank(cycle[0])), cycle]
    del cycle
    gc.collect()
    assert (store.stats().open_hits, store.stats().ram_held_bytes) == (0, 0)


def test_an_operation_keeps_its_buffers_until_it_is_released(store):
    buffers = [numpy.frombuffer(each, numpy.uint8) for each in state(plain_layout(), IDS)]
    first = weakref.ref(buffers[0])
    operation = store.park_start(plain_layout(), IDS, buffers)
    del buffers
    assert first() is not None
    operation.release()
    assert first() is None


def test_a_hit_dropped_inside_the_log_callback_is_released_after_it(store, monkeypatch):
    layout = plain_layout()
    store.park(layout, IDS, state(layout, IDS))
    hit = store.find(layout, IDS)
    pointer, hits = hit._handle.pointer, [hit]
    del hit

    class DropsTheHit(list):
        def append(self, line):
            hits.clear()

    monkeypatch.setattr(_log, "_lines", DropsTheHit())
    _log.callback(None, 1, b"a line")
    assert pointer
    store.flush()
    assert not pointer


def test_calls_after_close_raise_and_release_still_works(store):
    layout = plain_layout()
    store.park(layout, IDS, state(layout, IDS))
    hit, whole = store.find(layout, IDS), store.park_begin(layout, tokens(99))
    buffers = blank(hit)
    store.close()
    for call in (store.stats, lambda: store.find(layout, IDS), lambda: hit.resume(buffers)):
        with pytest.raises(kvstow.ClosedError):
            call()
    with pytest.raises((kvstow.ClosedError, kvstow.CancelledError)):
        whole.wait()
    for _ in range(2):
        hit.release()
        whole.release()
        store.close()


@pytest.mark.parametrize("round_number", range(10))
def test_close_may_race_other_threads(store, round_number):
    layout, expected = plain_layout(), state(plain_layout(), IDS)
    working = threading.Barrier(5)

    def work(name):
        for turn in itertools.count():
            prompt = kvstow.Prompt(IDS, salt=f"{name} {turn % 50}")
            store.park(layout, prompt, expected)
            assert resumed(store, layout, prompt) == expected
            if turn == round_number:
                working.wait(60)

    with ThreadPoolExecutor(5) as threads:
        workers = [threads.submit(work, name) for name in range(4)]
        working.wait(60)
        other_close = threads.submit(store.close)
        store.close()
        other_close.result()
        for worker in workers:
            assert isinstance(worker.exception(), kvstow.ClosedError | kvstow.CancelledError)


def test_a_wait_lets_other_threads_run_and_ends_when_one_releases_it(store):
    whole = store.park_begin(plain_layout(), IDS)
    threading.Timer(0.1, whole.release).start()
    with pytest.raises(kvstow.ClosedError):
        whole.wait()


def test_ctrl_c_ends_a_wait_and_the_store_goes_on():
    code = """
        signal.signal(signal.SIGINT, signal.default_int_handler)
        whole = store.park_begin(layout, tokens(99))
        try:
            threading.Timer(0.1, os.kill, [os.getpid(), signal.SIGINT]).start()
            whole.wait()
        except KeyboardInterrupt:
            print("interrupted", resumed(store, layout, ids) == source)
    """
    assert output_of(PRELUDE + code) == "interrupted True\n"


SIGNAL_AT_LINE = """
        def signal_at_line(number, work):
            # Does the work, with a signal before that line of it. Tells if it had so many.
            lines = iter(range(number, -1, -1))
            def trace(frame, event, argument):
                if event == "line" and next(lines, None) == 0:
                    signal.raise_signal(signal.SIGINT)
                return trace if "kvstow" in frame.f_globals["__name__"] else None
            sys.settrace(trace)
            try:
                work()
            except kvstow.Error:
                pass
            sys.settrace(None)
            return next(lines, None) is None

        signal.signal(signal.SIGINT, lambda *_: store.close())
"""


@pytest.mark.parametrize("work", ["stats", "close", "_handle._finalizer"])
def test_a_signal_handler_may_close_the_store_at_any_line_of_a_call(work):
    code = f"""
        line = 0
        while signal_at_line(line, store.{work}):
            assert not store._handle.pointer, line
            line += 1
            store = kvstow.Store("64M", memory_floor=0)
        print(line > 10)
    """
    assert output_of(PRELUDE + SIGNAL_AT_LINE + code) == "True\n"


def test_a_close_inside_the_log_callback_frees_the_store_after_it(store, monkeypatch):
    layout = plain_layout()

    class ClosesTheStore(list):
        def append(self, line):
            store.close()

    monkeypatch.setattr(_log, "_lines", ClosesTheStore())
    _log.callback(None, 1, b"a line")
    assert store._handle.pointer
    with pytest.raises(kvstow.ClosedError):
        store.find(layout, IDS)
    plain_layout()
    assert not store._handle.pointer


def test_two_threads_may_close_the_store_under_their_own_calls(store):
    both_in_a_call = threading.Barrier(2)

    def close(pointer):
        both_in_a_call.wait(60)
        store.close()

    with ThreadPoolExecutor(1) as threads:
        other = threads.submit(store._handle.call, close)
        store._handle.call(close)
        other.result()
    assert not store._handle.pointer


def test_exit_is_quiet_with_everything_open_and_daemon_threads_at_work():
    code = """
        hit, whole = store.find(layout, ids), store.park_begin(layout, tokens(99))
        def work(call):
            try:
                while True:
                    call()
            except kvstow.Error:
                pass
        for call in whole.wait, lambda: resumed(store, layout, ids), lambda: plain_layout():
            threading.Thread(target=work, args=[call], daemon=True).start()
        time.sleep(0.05)
    """
    assert output_of(PRELUDE + code) == ""


def test_exit_closes_the_store_although_objects_appear_at_every_line_of_it():
    report = """
        import atexit
        atexit.register(lambda: print(len(made) > 10, store._handle.pointer.value))
    """
    code = """
        def as_a_daemon_thread_might(frame, event, argument):
            if str(frame.f_globals["__name__"]).startswith(("weakref", "kvstow")):
                made.append(plain_layout())
                return as_a_daemon_thread_might
        made = []
        sys.settrace(as_a_daemon_thread_might)
    """
    assert output_of(report + PRELUDE + code) == "True None\n"


def test_a_forked_child_is_refused_and_exits_without_harm():
    code = """
        import warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        hit = store.find(layout, ids)
        if not os.fork():
            try:
                store.find(layout, ids)
            except kvstow.ClosedError:
                sys.exit(0)
            sys.exit(1)
        print(os.wait()[1], resumed(store, layout, ids) == source)
    """
    assert output_of(PRELUDE + code) == "0 True\n"
