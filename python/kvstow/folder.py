"""Lists and looks after a store's folder, whichever process or model parked what it holds."""

import os
from dataclasses import dataclass
from typing import Any

from . import _native as native
from ._arguments import text, unsigned
from ._handle import Handle, interruptibly
from ._library import library
from ._log import called_by_library
from ._progress import LongCall, Progress
from .errors import DamagedError
from .hit import Hit, match_from
from .listing import Listing, take_listing


@dataclass(frozen=True)
class Upkeep:
    objects: int  # Verify: those checked. Gc: those that remain.
    bytes: int
    damaged_objects: int
    removed_objects: int
    removed_bytes: int
    foreign_files: int  # Not kvstow's, or of a newer format: left as they are.
    damaged: list[tuple[str, str]]  # Each damaged file's path, and its fault.


class Folder:
    """`Store.folder`. It sees what is durable, so flush first.

    An id comes from `list`; any 4 or more of its first digits that fit only one entry will do.
    The calls that take one return False, or None, if it is unknown.
    """

    def __init__(self, store: object, handle: Handle) -> None:
        self._store = store
        self._handle = handle

    def list(self) -> Listing:
        return interruptibly(lambda: take_listing(self._handle))

    def find(self, id: str) -> Hit | None:
        """Holds a whole conversation. The hit's `layout` says what it consists of."""
        listed = (each for each in self.list().conversations if each.id.startswith(id.lower()))
        layout = next((each.layout.layout for each in listed), None)
        if layout is None:
            return None
        hit, filled = Hit(self._store, layout), native.new(native.match)
        arguments = text(id, "id"), hit._handle.pointer, filled
        if self._handle.call(library.kvstow_folder_find, *arguments, allow=native.MISS):
            return None
        hit.match = match_from(filled)
        return hit

    def pin(self, id: str, *, tokens: int = 0) -> bool:
        """`tokens` picks a prefix of the conversation; 0 is all of it."""
        return self._change(library.kvstow_folder_pin, id, unsigned(tokens, "tokens"))

    def unpin(self, id: str, *, tokens: int = 0) -> bool:
        return self._change(library.kvstow_folder_unpin, id, unsigned(tokens, "tokens"))

    def remove(self, id: str) -> bool:
        return self._change(library.kvstow_folder_remove, id)

    def purge(self, id: str, *, position: int = 0) -> bool:
        return self._change(library.kvstow_folder_purge, id, unsigned(position, "position"))

    def purge_layout(self, layout_id: str) -> bool:
        return self._change(library.kvstow_folder_purge_layout, layout_id)

    def verify(self, *, repair: bool = False, progress: Progress | None = None) -> Upkeep:
        """Reads and checks every object. Damage is reported, not raised; `repair` drops it."""
        flags = native.UPKEEP_REPAIR if repair else 0
        return self._upkeep(library.kvstow_folder_verify, flags, progress)

    def gc(self, *, progress: Progress | None = None) -> Upkeep:
        """Removes debris and what no prompt can reach, and evicts down to the quota."""
        return self._upkeep(library.kvstow_folder_gc, 0, progress)

    def _change(self, function: Any, id: str, *arguments: Any) -> bool:
        return not interruptibly(
            lambda: self._handle.call(function, text(id, "id"), *arguments, allow=native.MISS)
        )

    def _upkeep(self, function: Any, flags: int, progress: Progress | None) -> Upkeep:
        damaged = []

        @called_by_library
        def note(_context: int | None, path: bytes, fault: bytes) -> None:
            damaged.append((os.fsdecode(path), fault.decode(errors="replace")))

        work, report = LongCall(self._handle, progress), native.new(native.upkeep_report)
        options = native.new(
            native.upkeep_options,
            flags=flags,
            progress=work.callback,
            damaged=native.damaged_fn(note),
        )
        work.run(function, options, report, allow=DamagedError.status)
        return Upkeep(**native.values(report), damaged=damaged)
