"""Carries the library's log lines to the `kvstow` logger.

The callback may run under the library's locks, where nothing may call the library. It therefore
only queues the line, and the next call passes it on. A close that the garbage collector or a signal
handler starts inside any callback is put off in the same way.
"""

import collections
import logging
import sys
from collections.abc import Callable
from types import CodeType, FrameType
from typing import Any, TypeVar

from . import _native as native

logger = logging.getLogger("kvstow")

_LEVELS = {
    native.LOG_ERROR: logging.ERROR,
    native.LOG_WARNING: logging.WARNING,
    native.LOG_INFO: logging.INFO,
    native.LOG_DEBUG: logging.DEBUG,
}
_lines: collections.deque[tuple[int, bytes]] = collections.deque(maxlen=10_000)
_put_off: collections.deque[Callable[[], object]] = collections.deque()
_callbacks: set[CodeType] = set()

Function = TypeVar("Function", bound=Callable[..., Any])


def called_by_library(function: Function) -> Function:
    _callbacks.add(function.__code__)
    return function


@called_by_library
def _receive(_context: int | None, level: int, line: bytes) -> None:
    _lines.append((level, line))


callback = native.log_fn(_receive)


def level() -> int:
    """The last library level that the logger would show."""
    shown = [ours for ours, theirs in _LEVELS.items() if logger.isEnabledFor(theirs)]
    return max(shown, default=native.LOG_ERROR)


def run_outside_callback(close: Callable[[], object]) -> None:
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_code not in _callbacks:
        frame = frame.f_back
    if frame:
        _put_off.append(close)
    else:
        close()


def pass_on() -> None:
    while _lines or _put_off:
        try:
            if _lines:
                line_level, line = _lines.popleft()
                logger.log(_LEVELS[line_level], "%s", line.decode(errors="replace"))
            else:
                _put_off.popleft()()
        except IndexError:  # Another thread took the last one.
            continue
