"""Runs a long call that reports progress, and stops it at Ctrl-C, at close or at an exception."""

from collections.abc import Callable
from typing import Any

from . import _native as native
from ._handle import Handle, call, interruptibly
from ._log import called_by_library

# Gets the bytes done and the total. It runs on another thread, and must not call kvstow.
Progress = Callable[[int, int], object]


class LongCall:
    def __init__(self, handle: Handle | None, progress: Progress | None) -> None:
        self._handle = handle
        self._call = handle.call if handle else call
        self._progress = progress
        self._failure: BaseException | None = None
        self.callback = native.progress_fn(self._report)

    @called_by_library
    def _report(self, _context: int | None, done_bytes: int, total_bytes: int) -> int:
        try:
            if self._progress and not self._failure:
                self._progress(done_bytes, total_bytes)
        except BaseException as failure:  # ctypes would print it and carry on.
            self._failure = failure
        return int(self._failure is not None or bool(self._handle and self._handle.closed))

    def run(self, function: Any, *arguments: Any, allow: int = native.OK) -> None:
        try:
            interruptibly(lambda: self._call(function, *arguments, allow=allow))
        except BaseException as failure:
            self._failure = self._failure or failure
        if self._failure:
            raise self._failure
