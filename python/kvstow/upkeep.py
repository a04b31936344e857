"""Listing, verifying and collecting, which a folder and a bucket have in common."""

import os
from dataclasses import dataclass
from typing import Any

from . import _native as native
from ._handle import Handle, interruptibly
from ._library import library
from ._log import called_by_library
from ._progress import LongCall, Progress
from .errors import DamagedError
from .listing import Listing, take_listing


@dataclass(frozen=True)
class UpkeepReport:
    objects: int  # Verify: those checked. Gc: those that remain.
    bytes: int
    damaged_objects: int
    removed_objects: int
    removed_bytes: int
    foreign_files: int  # Not kvstow's, or of a newer format: left as they are.
    damaged: list[tuple[str, str]]  # Each damaged file's path, and its fault.


class Storage:
    _family: str  # Of the C functions.

    def __init__(self, store: object, handle: Handle) -> None:
        self._store = store
        self._handle = handle

    def list(self) -> Listing:
        return interruptibly(lambda: take_listing(self._handle, self._function("list")))

    def verify(self, *, repair: bool = False, progress: Progress | None = None) -> UpkeepReport:
        """Reads and checks every object. Damage is reported, not raised; `repair` drops it."""
        return self._upkeep("verify", native.UPKEEP_REPAIR if repair else 0, progress)

    def gc(self, *, progress: Progress | None = None) -> UpkeepReport:
        """Removes debris and what no prompt can reach. A folder also evicts down to its quota."""
        return self._upkeep("gc", 0, progress)

    def _function(self, name: str) -> Any:
        return getattr(library, f"kvstow_{self._family}_{name}")

    def _upkeep(self, name: str, flags: int, progress: Progress | None) -> UpkeepReport:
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
        work.run(self._function(name), options, report, allow=DamagedError.status)
        return UpkeepReport(**native.values(report), damaged=damaged)
