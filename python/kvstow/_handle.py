"""Owns a C object, and calls the library so that Ctrl-C, close and finalizers may come any time."""

import concurrent.futures
import ctypes
import os
import threading
import time
from collections.abc import Callable
from typing import Any, TypeVar

from . import _arguments, _log
from . import _native as native
from ._finalizer import Finalizer
from .errors import ClosedError, Error, last_error

# How long a wait stays in C before Python looks for signals and for a close.
SLICE_MS = 50

Value = TypeVar("Value")


def call(function: Any, *arguments: Any, allow: int = native.OK) -> Error | None:
    """Raises the failure, unless it is `allow`, which is returned."""
    status = function(*arguments)
    error = last_error(status) if status else None
    _log.pass_on()
    if error and status != allow:
        try:
            raise error
        finally:
            del error  # A cycle through the traceback would keep the caller's tensors alive.
    return error


def _threads(calls: dict[object, int]) -> set[int]:
    return set(calls.copy().values())


class Handle:
    """A pointer that is freed once: at close, with its owner, or when the interpreter exits.

    The finalizer holds `borrowed`, so that no order of collection frees it before the pointer.
    """

    def __init__(self, owner: object, free: Any, *, borrowed: object = None) -> None:
        self.pointer = ctypes.c_void_p()
        self.borrowed = borrowed
        self._name = type(owner).__name__.lower()
        self._free = free
        self.closed = False
        self._process = os.getpid()
        self._callers: dict[object, int] = {}
        self._closers: dict[object, int] = {}
        self._closing = threading.RLock()
        self._finalizer = Finalizer(owner, self._finalize, at_exit=True)

    def call(self, function: Any, *arguments: Any, allow: int = native.OK) -> Error | None:
        """Calls `function(pointer, *arguments)`, and holds off a close until it returns."""
        # No lock: a signal handler or a finalizer may close the handle from this very thread.
        token = object()
        try:
            self._callers[token] = threading.get_ident()
            if self.closed:
                raise ClosedError(f"the {self._name} is closed")
            return call(function, self.pointer, *arguments, allow=allow)
        finally:
            self._callers.pop(token, None)

    def wait(self, function: Any, timeout: float | None) -> None:
        """Calls `function(pointer, timeout_ms)` in slices, for as long as it is pending."""
        limit_ms = _arguments.milliseconds(timeout, "timeout")
        start = time.monotonic()
        while (left_ms := limit_ms - int((time.monotonic() - start) * 1000)) > SLICE_MS:
            if not self.call(function, SLICE_MS, allow=native.PENDING):
                return
        self.call(function, max(0, left_ms))

    def close(self, *, interruptible: bool = False) -> None:
        """Refuses new calls, and frees the pointer once no call is inside the library."""
        self.closed = True
        if os.getpid() == self._process:  # A fork leaves the threads and locks in the parent.
            _log.run_outside_callback(
                self._release_interruptibly if interruptible else self._release
            )

    def _release_interruptibly(self) -> None:
        # Another thread would wait for ever for what a signal handler has interrupted on this one.
        if threading.get_ident() in _threads(self._callers) | _threads(self._closers):
            self._release()
        else:
            interruptibly(self._release)

    def _release(self) -> None:
        token = object()
        try:
            self._closers[token] = threading.get_ident()
            # A closer's own call was interrupted outside the library, and will find no pointer.
            while _threads(self._callers) - _threads(self._closers):
                time.sleep(0.001)
            with self._closing:
                self._free_pointer()
        finally:
            self._closers.pop(token, None)

    def _free_pointer(self) -> None:
        address, self.pointer.value = self.pointer.value, None
        try:
            if address:
                call(self._free, address)
        finally:
            self.borrowed = None
            self._finalizer.detach()

    def _finalize(self) -> None:
        try:
            self.close()
        except Error as error:
            _log.logger.error("%s", error)


def interruptibly(work: Callable[[], Value]) -> Value:
    """Runs a call that cannot be sliced so that Ctrl-C ends the wait for it. The call goes on."""
    if threading.current_thread() is not threading.main_thread():
        return work()
    outcome: concurrent.futures.Future[Value] = concurrent.futures.Future()
    running = threading.Lock()
    running.acquire()

    def run() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)
        running.release()

    try:
        threading.Thread(target=run, name="kvstow call", daemon=False).start()
    except RuntimeError:  # No thread can start once the interpreter is exiting.
        return work()
    # A signal does not end a wait that begins just after it, nor one on another thread.
    while not running.acquire(timeout=SLICE_MS / 1000):
        pass
    return outcome.result()
