"""One exception for each status that is a failure."""

from ._library import library


class Error(Exception):
    """The base of kvstow's exceptions. Its text names the cause and the remedy."""

    status = 0


class InvalidError(Error, ValueError):
    """A bad argument. Nothing has changed."""

    status = 3


class NoMemoryError(Error, MemoryError):
    """The system refused memory or a thread."""

    status = 4


class NoRoomError(Error):
    """A budget, a quota or a floor leaves no room."""

    status = 5


class TooShortError(Error):
    """The prompt is below the store's minimum length."""

    status = 6


class UnavailableError(Error):
    """A runtime, a device or a tier cannot be used here."""

    status = 7


class DeviceError(Error):
    """The runtime refused a call; a later one may work."""

    status = 8


class DeviceLostError(Error):
    """A fatal runtime error; the device is of no further use."""

    status = 9


class IncompleteError(Error):
    """A resume stopped after it had begun to write. The first `tokens` are valid."""

    status = 10
    tokens = 0


class CancelledError(Error):
    """The caller cancelled or abandoned the operation."""

    status = 11


class PurgedError(Error):
    """A purge took the state that the hit or the park rested on."""

    status = 12


class ClosedError(Error):
    """The object is closed or released, or was opened before this process forked."""

    status = 13


class IoError(Error, OSError):
    """A file or a remote store could not be read or written."""

    status = 14


class DamagedError(Error):
    """Stored bytes failed verification."""

    status = 15


class UnsupportedError(Error):
    """A newer format, or a kind of model or cache that this version does not know."""

    status = 16


class MissError(Error, LookupError):
    """What the call needs is not stored."""

    status = 1


class PendingError(Error, TimeoutError):
    """The deadline came first; the work goes on."""

    status = 2


_BY_STATUS = {kind.status: kind for kind in Error.__subclasses__()}


def error_of(status: int, message: bytes) -> Error:
    return _BY_STATUS.get(status, Error)(message.decode(errors="replace"))


def last_error(status: int) -> Error:
    """The exception for a status that this thread has just got."""
    return error_of(status, library.kvstow_message() or library.kvstow_status_name(status))
