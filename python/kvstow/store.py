"""The store: park, find, pin, remove and purge across the tiers."""

import ctypes
from collections.abc import Mapping
from typing import Any

from . import _arguments, _log
from . import _native as native
from ._arguments import Path, Size, duration_option, size_option, unsigned
from ._handle import Handle, call, interruptibly
from ._library import library
from ._progress import LongCall, Progress
from .conversation_file import FileSummary, transfer
from .errors import CancelledError, ClosedError, InvalidError
from .folder import Folder
from .hit import Hit, Match, match_from
from .layout import Layout, Running, pointer_of
from .operation import Operation, Park, Result
from .placement import Placement, Places, as_placement
from .prompt import Prompt, Tokens, native_prompt
from .shared import Shared, open_remote
from .stats import CopierStats, StoreStats

# The present sizes of running regions, by name or index.
RunningBytes = Mapping[int, int] | Mapping[str, int]


def _request(layout: Layout, prompt: Prompt | Tokens, *running_bytes: RunningBytes | None) -> Any:
    request = native.new(native.park_request, layout=pointer_of(layout))
    request.prompt = ctypes.pointer(native_prompt(prompt))
    sizes = [each.largest_bytes if isinstance(each, Running) else 0 for each in layout.regions]
    for given in running_bytes:
        for region, size in (given or {}).items():
            sizes[layout.index(region)] = unsigned(size, "running_bytes")
    request.running_bytes = native.array(ctypes.c_uint64, sizes)
    return request


def _limit(limit: int | None) -> int:
    return native.FOREVER if limit is None else unsigned(limit, "limit")


class Store:
    """Parked state in RAM, on disk if there is a `dir`, and in a bucket if `shared` is a URL such
    as "s3://bucket/prefix". Any thread may call it.

    Sizes are bytes, or text such as "4GiB". Times are seconds. None means the library's default,
    and 0 turns off a floor, pinning or the wait for writes. The arguments are the fields of
    `kvstow_store_options` and `kvstow_copier_options`. Log lines go to the `kvstow` logger.
    """

    def __init__(
        self,
        ram: Size | None = None,
        *,
        dir: Path | None = None,
        disk: Size | None = None,
        memory_floor: Size | None = None,
        disk_floor: Size | None = None,
        minimum_tokens: int | None = None,
        kept_checkpoints: int | None = None,
        write_timeout: float | None = None,
        secret: bytes | str | None = None,
        encrypt: bool = False,
        shared: str | None = None,
        remote_timeout: float | None = None,
        remote_refresh: float | None = None,
        backend: str | None = None,
        pinned: Size | None = None,
        threads: int | None = None,
        stage_first: bool | None = None,
        kernel: bool | None = None,
        compression: bool | None = None,
    ) -> None:
        copier = native.new(
            native.copier_options,
            backend_name=None if backend is None else _arguments.text(backend, "backend"),
            pinned_bytes=size_option(pinned, "pinned", zero_allowed=True),
            threads=unsigned(threads or 0, "threads", 32),
            stage_first=native.SWITCH[stage_first],
            kernel=native.SWITCH[kernel],
        )
        options = native.new(
            native.store_options,
            ram_bytes=size_option(ram, "ram"),
            memory_floor_bytes=size_option(memory_floor, "memory_floor", zero_allowed=True),
            minimum_tokens=unsigned(minimum_tokens or 0, "minimum_tokens"),
            kept_checkpoints=unsigned(kept_checkpoints or 0, "kept_checkpoints"),
            copier=ctypes.pointer(copier),
            log=_log.callback,
            log_level=_log.level(),
            dir=None if dir is None else _arguments.path(dir, "dir"),
            disk_bytes=size_option(disk, "disk"),
            disk_floor_bytes=size_option(disk_floor, "disk_floor", zero_allowed=True),
            remote_timeout_ms=duration_option(remote_timeout, "remote_timeout"),
            remote_refresh_seconds=-(-duration_option(remote_refresh, "remote_refresh") // 1000),
            compression=native.SWITCH[compression],
            encrypt=native.SWITCH[encrypt],
        )
        if write_timeout is not None:
            timeout_ms = _arguments.milliseconds(write_timeout, "write_timeout")
            # KVSTOW_FOREVER is KVSTOW_NONE, which here means not to wait at all.
            options.write_timeout_ms = min(timeout_ms, native.FOREVER - 1) or native.NONE
        if secret is not None:
            options.secret = encoded = _arguments.blob(secret, "secret")
            options.secret_bytes = len(encoded)
        if shared is not None:
            options.shared = open_remote(_arguments.text(shared, "shared"))
        self._handle = Handle(self, library.kvstow_store_close)
        call(library.kvstow_store_open, options, self._handle.pointer)

    def close(self) -> None:
        """Cancels operations, flushes within `write_timeout` and frees everything, even if it then
        raises to name what is not durable. Dropping the store, or exiting, closes it too."""
        self._handle.close(interruptible=True)

    def __enter__(self) -> "Store":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def folder(self) -> Folder:
        """Listing and upkeep of `dir`."""
        return Folder(self, self._handle)

    @property
    def shared(self) -> Shared:
        """Listing and upkeep of the bucket."""
        return Shared(self, self._handle)

    def warm(self, size: Size, *, timeout: float | None = None) -> None:
        """Touches and pins this much of the budget, so that the first parks run at full speed."""
        count = _arguments.size(size, "size")
        self._handle.wait(lambda store, ms: library.kvstow_store_warm(store, count, ms), timeout)

    def flush(self, *, timeout: float | None = None) -> None:
        """Waits until every park so far is durable and uploaded, or raises to name what is not."""
        timeout_ms = _arguments.milliseconds(timeout, "timeout")
        flush = LongCall(self._handle, None)
        cancelled = native.cancelled_fn(lambda context: flush.callback(context, 0, 0))
        try:
            flush.run(library.kvstow_store_flush_cancellable, timeout_ms, cancelled, None)
        except CancelledError:
            raise ClosedError("the store is closed") from None

    def park(
        self,
        layout: Layout,
        prompt: Prompt | Tokens,
        source: Placement | Places,
        *,
        running_bytes: RunningBytes | None = None,
        what_fits: bool = False,
    ) -> Result:
        """Copies what is not stored yet and publishes it. `prompt` is exactly what the state has
        read. A running region is as large as its place, unless `running_bytes` says otherwise.

        With `what_fits`, a park that finds too little room in RAM is cut short, and is neither
        refused nor sent straight to the disk. The result's `tokens` tell how far it came."""
        with self.park_start(
            layout, prompt, source, running_bytes=running_bytes, what_fits=what_fits
        ) as operation:
            return operation.wait()

    def park_start(
        self,
        layout: Layout,
        prompt: Prompt | Tokens,
        source: Placement | Places,
        *,
        running_bytes: RunningBytes | None = None,
        what_fits: bool = False,
    ) -> Operation:
        placement = as_placement(layout, source)
        # The library refuses a placement of another layout, and says how they differ.
        alike = len(placement.layout.regions) == len(layout.regions)
        sizes = placement._running_bytes() if alike else None
        request = _request(layout, prompt, sizes, running_bytes)
        request.flags = native.PARK_WHAT_FITS if what_fits else 0
        operation = Operation(self, placement)
        described = placement._native(destination=False)
        self._handle.call(library.kvstow_park_start, request, described, operation._handle.pointer)
        return operation

    def park_begin(
        self, layout: Layout, prompt: Prompt | Tokens, *, running_bytes: RunningBytes | None = None
    ) -> Park:
        """Reserves room for a park whose parts follow. A running region has its largest size,
        unless `running_bytes` says otherwise."""
        request = _request(layout, prompt, running_bytes)
        park = Park(self, layout)
        self._handle.call(library.kvstow_park_begin, request, park._handle.pointer)
        return park

    def find(
        self,
        layout: Layout,
        prompt: Prompt | Tokens,
        *,
        limit: int | None = None,
        local: bool = False,
    ) -> Hit | None:
        """Holds the longest stored prefix of at most `limit` tokens that can be resumed. With
        `local` the bucket is not asked."""
        hit, filled = Hit(self, layout), native.new(native.match)
        query = pointer_of(layout), native_prompt(prompt, local=local), _limit(limit)
        find = library.kvstow_find
        if self._handle.call(find, *query, hit._handle.pointer, filled, allow=native.MISS):
            return None
        hit.match = match_from(filled)
        return hit

    def probe(
        self,
        layout: Layout,
        prompt: Prompt | Tokens,
        *,
        limit: int | None = None,
        local: bool = False,
    ) -> Match:
        """What `find` would match. It holds nothing, ages nothing and counts nothing."""
        filled = native.new(native.match)
        query = pointer_of(layout), native_prompt(prompt, local=local), _limit(limit)
        self._handle.call(library.kvstow_probe, *query, filled, allow=native.MISS)
        return match_from(filled)

    def import_file(
        self,
        path: Path,
        *,
        progress: Progress | None = None,
        secret: bytes | str | None = None,
        encrypt: bool | None = None,
    ) -> FileSummary:
        """Verifies a conversation file and parks it, at once or not at all. A store that encrypts
        takes only files under its secret, unless the file's own `secret` is given, or `encrypt` is
        False for a clear one."""
        return transfer(self._handle, library.kvstow_import, path, progress, secret, encrypt)

    def pin(self, layout: Layout, prompt: Prompt | Tokens) -> bool:
        """Keeps a prefix from eviction and removal. False unless it is stored whole."""
        return self._change(library.kvstow_pin, layout, native_prompt(prompt))

    def unpin(self, layout: Layout, prompt: Prompt | Tokens) -> bool:
        """False unless exactly this prefix was pinned."""
        return self._change(library.kvstow_unpin, layout, native_prompt(prompt))

    def remove(self, layout: Layout, prompt: Prompt | Tokens) -> bool:
        """Drops what only this conversation uses. False if that is nothing."""
        return self._change(library.kvstow_remove, layout, native_prompt(prompt))

    def purge(
        self, layout: Layout, prompt: Prompt | Tokens | None = None, *, position: int | None = None
    ) -> None:
        """For poison. Drops the prompt's state from `position` on, with all that descends from it,
        pinned or not, in every tier. Without a prompt, drops the whole layout."""
        if (prompt is None) != (position is None):
            # A default of 0 would take every conversation with the same system prompt.
            raise InvalidError("purge needs a prompt and a position, or neither for a whole layout")
        described = None if prompt is None else native_prompt(prompt)
        self._change(library.kvstow_purge, layout, described, unsigned(position or 0, "position"))

    def _change(self, function: Any, layout: Layout, *arguments: Any) -> bool:
        return not interruptibly(
            lambda: self._handle.call(function, pointer_of(layout), *arguments, allow=native.MISS)
        )

    def stats(self) -> StoreStats:
        filled = native.new(native.store_stats)
        self._handle.call(library.kvstow_store_get_stats, filled, None)
        return StoreStats(**native.values(filled))

    def copier_stats(self) -> CopierStats:
        filled = native.new(native.copier_stats)
        self._handle.call(library.kvstow_store_get_stats, None, filled)
        return CopierStats(**native.values(filled))
