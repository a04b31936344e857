"""Layouts: what a model's state consists of."""

import ctypes
from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from functools import partial
from typing import Any

from . import _element_types
from . import _native as native
from ._arguments import blob, text, unsigned
from ._finalizer import Finalizer
from ._handle import call
from ._library import library
from .errors import InvalidError


@dataclass(frozen=True)
class Rows:
    """A region that grows with the conversation. `row_bytes` is one row of one plane (head).

    `dtype`, such as torch.bfloat16 or "bfloat16", lets its state be compressed. It is needed only
    where the state is not handed in as tensors of that type, and is no part of the identity.
    """

    name: str
    row_bytes: int
    _: KW_ONLY
    planes: int = 1
    tokens_per_row: int = 1
    lookahead: int = 0
    dtype: object = field(default=None, compare=False, repr=False)


@dataclass(frozen=True)
class Running:
    """A region that is valid at one position, such as recurrent state or a sliding window."""

    name: str
    largest_bytes: int
    _: KW_ONLY
    dtype: object = field(default=None, compare=False, repr=False)


Region = Rows | Running


def _to_native(region: Region) -> Any:
    if isinstance(region, Running):
        return native.new(
            native.region,
            name=text(region.name, "a region's name"),
            kind=native.REGION_RUNNING,
            largest_bytes=unsigned(region.largest_bytes, "largest_bytes"),
        )
    if not isinstance(region, Rows):
        raise InvalidError(f"a region must be Rows or Running, not {type(region).__name__}")
    return native.new(
        native.region,
        name=text(region.name, "a region's name"),
        kind=native.REGION_ROWS,
        planes=unsigned(region.planes, "planes", 32),
        tokens_per_row=unsigned(region.tokens_per_row, "tokens_per_row", 32),
        lookahead=unsigned(region.lookahead, "lookahead", 32),
        row_bytes=unsigned(region.row_bytes, "row_bytes"),
    )


def _from_native(region: Any, dtype: object = None) -> Region:
    name = (region.name or b"").decode(errors="surrogateescape")
    if region.kind == native.REGION_RUNNING:
        return Running(name, region.largest_bytes, dtype=dtype)
    return Rows(
        name,
        region.row_bytes,
        planes=region.planes,
        tokens_per_row=region.tokens_per_row,
        lookahead=region.lookahead,
        dtype=dtype,
    )


def _create(owner: "Layout", spec: Any, element_types: tuple[int, ...]) -> ctypes.c_void_p:
    """A `kvstow_layout` that lives as long as its owner."""
    spec.element_types = native.array(ctypes.c_uint32, list(element_types))
    pointer = ctypes.c_void_p()
    release = partial(library.kvstow_layout_release, pointer)
    # Not at exit, when a daemon thread may still use it.
    Finalizer(owner, release, at_exit=False)
    call(library.kvstow_layout_create, spec, pointer)
    return pointer


def _spec_of(pointer: ctypes.c_void_p | int) -> Any:
    spec = native.new(native.layout_spec)
    call(library.kvstow_layout_get_spec, pointer, spec)
    return spec


class Layout:
    """An immutable description of a model's state. Layouts made alike are interchangeable.

    `identity` is all that decides the state's bytes, or a digest of it. The arguments become
    attributes, with the library's defaults in place of zeros.
    """

    def __init__(
        self,
        identity: bytes | str,
        regions: Iterable[Region],
        *,
        name: str = "",
        generation: int = 0,
        shard_index: int = 0,
        shard_count: int = 0,
        recompute_ns_per_token: int = 0,
        chunk_tokens: int = 0,
    ) -> None:
        self.identity = blob(identity, "identity")
        given = list(regions)
        described = [_to_native(region) for region in given]
        spec = native.new(
            native.layout_spec,
            identity=ctypes.cast(ctypes.c_char_p(self.identity), ctypes.c_void_p),
            identity_bytes=len(self.identity),
            regions=native.array(native.region, described),
            region_count=len(described),
            name=text(name, "name"),
            generation=unsigned(generation, "generation"),
            shard_index=unsigned(shard_index, "shard_index", 32),
            shard_count=unsigned(shard_count, "shard_count", 32),
            recompute_ns_per_token=unsigned(recompute_ns_per_token, "recompute_ns_per_token"),
            chunk_tokens=unsigned(chunk_tokens, "chunk_tokens"),
        )
        self._types = tuple(_element_types.of_dtype(region.dtype) for region in given)
        self._pointer = _create(self, spec, self._types)
        self._pointers = {self._types: self._pointer}

        spec = _spec_of(self._pointer)
        self.regions = tuple(_from_native(spec.regions[i], r.dtype) for i, r in enumerate(given))
        self.name = name
        self.generation: int = spec.generation
        self.shard_index: int = spec.shard_index
        self.shard_count: int = spec.shard_count
        self.recompute_ns_per_token: int = spec.recompute_ns_per_token
        self.chunk_tokens: int = spec.chunk_tokens
        names = [region.name for region in self.regions]
        self._indexes = {name: index for index, name in enumerate(names)}
        self._repeated = {name for index, name in enumerate(names) if self._indexes[name] != index}

    def index(self, region: int | str) -> int:
        """The index of a region that is given by its name or its index."""
        if isinstance(region, str):
            if region not in self._indexes or region in self._repeated:
                raise InvalidError(f"the layout has no single region named {region!r}")
            return self._indexes[region]
        if unsigned(region, "a region's index") >= len(self.regions):
            raise InvalidError(f"the layout has {len(self.regions)} regions, so no index {region}")
        return region

    # A copy would share the pointer without keeping it alive.
    def __copy__(self) -> "Layout":
        return self

    def __deepcopy__(self, memo: object) -> "Layout":
        return self

    def __repr__(self) -> str:
        return f"<Layout {self.name!r} of {len(self.regions)} regions>"


def pointer_of(layout: Layout) -> ctypes.c_void_p:
    if not isinstance(layout, Layout):
        raise InvalidError(f"layout must be a kvstow.Layout, not {type(layout).__name__}")
    return layout._pointer


def learn_element_types(layout: Layout, found: Mapping[int, int]) -> None:
    """From now on an equal layout stands in, with the types of the tensors that were last seen."""
    types = tuple(
        known if region.dtype is not None else found.get(index) or known
        for index, (region, known) in enumerate(zip(layout.regions, layout._types, strict=True))
    )
    if types not in layout._pointers:
        layout._pointers[types] = _create(layout, _spec_of(layout._pointer), types)
    layout._types, layout._pointer = types, layout._pointers[types]


def copy_of(pointer: int) -> Layout:
    """An equal layout, from one that the library owns."""
    spec = _spec_of(pointer)
    return Layout(
        ctypes.string_at(spec.identity, spec.identity_bytes),
        [_from_native(spec.regions[i]) for i in range(spec.region_count)],
        name=(spec.name or b"").decode(errors="replace"),
        generation=spec.generation,
        shard_index=spec.shard_index,
        shard_count=spec.shard_count,
        recompute_ns_per_token=spec.recompute_ns_per_token,
        chunk_tokens=spec.chunk_tokens,
    )
