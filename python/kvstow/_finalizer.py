"""Frees a C object when its owner is collected, or when the interpreter exits.

`weakref.finalize` walks its registry at exit, and gives up if a daemon thread makes or drops an
object meanwhile. A store would then lose what it has not written yet.
"""

import weakref
from collections.abc import Callable
from typing import ClassVar, NamedTuple

from . import _log


class _Duty(NamedTuple):
    owner: weakref.ref[object]
    free: Callable[[], object]
    at_exit: bool


class Finalizer:
    """Calls `free` at most once. It keeps `free` alive, and with that whatever `free` holds."""

    # On the class, which outlasts the module's names while the interpreter is taken down.
    _duties: ClassVar[dict["Finalizer", _Duty]] = {}
    _has_exited = False

    def __init__(self, owner: object, free: Callable[[], object], *, at_exit: bool) -> None:
        self._duties[self] = _Duty(weakref.ref(owner, self), free, at_exit)

    def __call__(self, _owner: object = None) -> None:
        if not self._has_exited and (duty := self._duties.pop(self, None)):
            _log.run_outside_callback(duty.free)

    def detach(self) -> None:
        self._duties.pop(self, None)

    @classmethod
    def _exit(cls) -> None:
        try:
            # Oldest first: once a store is closed, no daemon thread can start more work in it.
            for finalizer, duty in cls._duties.copy().items():
                if duty.at_exit:
                    finalizer()
        finally:
            cls._has_exited = True


# Unlike `atexit`, this leaves stores open for the finalizers of objects that use them.
weakref.finalize(Finalizer, Finalizer._exit)
