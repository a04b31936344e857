"""Operations: parks and resumes that are under way."""

import enum
from dataclasses import dataclass
from typing import Any, TypeVar

from . import _native as native
from ._arguments import unsigned
from ._handle import Handle, interruptibly
from ._library import library
from .errors import IncompleteError
from .layout import Layout
from .placement import Placement, Places, current_stream, stream_handle

Self = TypeVar("Self", bound="Operation")


class Stage(enum.IntEnum):
    COPIED = 1  # The source may be overwritten, or the destination has landed.
    DONE = 2  # A park is published.
    DURABLE = 3  # A park is in every tier.


@dataclass(frozen=True)
class Result:
    tokens: int  # Published, or that the engine may go on from.
    stored_tokens: int  # Park: rows up to this token were stored already.
    row_bytes: int
    checkpoint_bytes: int


class Operation:
    """Keeps its placement alive. Releasing it, or dropping it, cancels it unless it is done."""

    def __init__(self, parent: object, placement: Placement | None) -> None:
        self._parent = parent
        self._handle = Handle(self, library.kvstow_operation_release, borrowed=placement)

    def wait(self, stage: Stage = Stage.DONE, *, timeout: float | None = None) -> Result:
        """Raises PendingError after `timeout` seconds, and otherwise the operation's failure."""
        result = native.new(native.result)
        number = unsigned(stage, "stage", 31)

        def wait_slice(pointer: Any, timeout_ms: int) -> Any:
            return library.kvstow_operation_wait(pointer, number, timeout_ms, result)

        try:
            self._handle.wait(wait_slice, timeout)
        except IncompleteError as error:
            error.tokens = result.tokens
            raise
        return Result(**native.values(result))

    def poll(self, stage: Stage = Stage.DONE) -> bool:
        """Whether the stage is reached. Raises the operation's failure."""
        number = unsigned(stage, "stage", 31)
        wait = library.kvstow_operation_wait
        return not self._handle.call(wait, number, 0, None, allow=native.PENDING)

    def order_stream(self, device: int, stream: Any = None) -> None:
        """Makes a stream, by default torch's current one, wait for the copies on `device`."""
        device = unsigned(device, "device", 32)
        handle = stream_handle(current_stream(device) if stream is None else stream)
        order = library.kvstow_operation_order_stream
        interruptibly(lambda: self._handle.call(order, device, handle))

    def cancel(self) -> None:
        """Asks the operation to stop. Wait to learn how it ended."""
        self._handle.call(library.kvstow_operation_cancel)

    def release(self) -> None:
        """Cancels the operation unless it is done, and waits until it leaves its buffers alone."""
        self._handle.close()

    def __enter__(self: Self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.release()


class Park(Operation):
    """A park in parts. It is published once every region has arrived for every new token."""

    def __init__(self, parent: object, layout: Layout) -> None:
        super().__init__(parent, None)
        self._layout = layout

    @property
    def stored_tokens(self) -> int:
        """Rows up to this token were stored already, and need not be handed in."""
        result = native.new(native.result)
        wait = library.kvstow_operation_wait
        self._handle.call(wait, Stage.DONE, 0, result, allow=native.PENDING)
        return int(result.stored_tokens)

    def part(self, source: Placement | Places) -> None:
        """Hands in a part, from any thread, and returns when its source may be overwritten."""
        with self.part_start(source) as part:
            part.wait(Stage.COPIED)

    def part_start(self, source: Placement | Places) -> Operation:
        """A bare mapping of places may leave regions out."""
        if not isinstance(source, Placement):
            source = Placement(self._layout, source, subset=True)
        part = Operation(self, source)
        described = source._native(destination=False)
        self._handle.call(library.kvstow_park_part_start, described, part._handle.pointer)
        return part
