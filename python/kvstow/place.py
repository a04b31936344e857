"""Places: where one region lives."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

from . import _native as native
from ._arguments import unsigned, word_pointer, words
from ._view import View, view_of
from .errors import InvalidError
from .layout import Region, Rows
from .prompt import Tokens


@dataclass(frozen=True)
class Memory:
    """Memory by its address, which is kept alive through `owner`. No `device` means the host."""

    address: int
    bytes: int
    _: KW_ONLY
    device: int | None = None
    pinned: bool = False
    owner: object = None


@dataclass(frozen=True)
class Place:
    """A tensor, a buffer or a Memory, with what its shape does not say.

    For rows the shape is [planes, rows, a row's axes], with any strides, and with `pages` it is
    [pages, planes, rows of a page, a row's axes]. Axes of length 1 may be added in front. Flat
    bytes are packed plane after plane. With an offset, a stride or `page_rows`, the data counts as
    plain bytes and these fields mean what they do in `kvstow_place`.
    """

    data: Any
    _: KW_ONLY
    pages: Tokens | None = None
    first_row: int = 0
    offset: int = 0
    row_stride: int = 0
    plane_stride: int = 0
    page_stride: int = 0
    page_rows: int = 0


def _memory_view(memory: Memory) -> View:
    address, length = unsigned(memory.address, "address"), unsigned(memory.bytes, "bytes")
    if memory.device is None:
        kind = native.MEMORY_PINNED if memory.pinned else native.MEMORY_HOST
        return View(memory, address, [(length, 1)], 1, kind)
    device = unsigned(memory.device, "device", 32)
    return View(memory, address, [(length, 1)], 1, native.MEMORY_DEVICE, device)


def _plane_stride(axes: list[tuple[int, int]], planes: int) -> int | None:
    """The stride of `planes` evenly spaced planes, if that is what the axes make."""
    count, first_stride = 1, 0
    for length, stride in reversed(axes):
        if length == 1:
            continue
        if not stride or (count > 1 and stride != first_stride * count):
            return None
        count, first_stride = count * length, first_stride or stride
    return first_stride if count == planes else None


def _read_strides(view: View, region: Rows, paged: bool, place: Any) -> bool:
    axes, first = view.axes, int(paged)
    if len(axes) == 1 and not paged and (packed := view.packed_bytes()) is not None:
        place.plane_stride = packed // region.planes
        return packed % region.planes == 0
    for row_axis in range(len(axes) - 1, first - 1, -1):
        if view.packed_bytes(row_axis + 1) != region.row_bytes:
            continue
        rows, row_stride = axes[row_axis]
        plane_stride = _plane_stride(axes[first:row_axis], region.planes)
        # A stride of 0, as an expanded tensor has, would mean the default in C.
        if plane_stride is None or (rows > 1 and not row_stride):
            continue
        place.row_stride, place.plane_stride = row_stride if rows > 1 else 0, plane_stride
        if paged:
            place.page_rows, place.page_stride = unsigned(rows, "a page's rows", 32), axes[0][1]
        return not paged or bool(rows and axes[0][1])
    return False


def _misfit(view: View, region: Region, wanted: str) -> InvalidError:
    shape, strides = [length for length, _ in view.axes], [stride for _, stride in view.axes]
    return InvalidError(
        f"region {region.name!r} needs {wanted}, but its place has the shape {shape} with "
        f"{view.item_bytes}-byte items and strides of {strides} bytes"
    )


def _copy_strides(given: Place, place: Any) -> None:
    place.offset = unsigned(given.offset, "offset")
    place.row_stride = unsigned(given.row_stride, "row_stride")
    place.plane_stride = unsigned(given.plane_stride, "plane_stride")
    place.page_stride = unsigned(given.page_stride, "page_stride")
    place.page_rows = unsigned(given.page_rows, "page_rows", 32)


def describe(index: int, region: Region, given: Any) -> tuple[Any, View]:
    """The `kvstow_place` of a Place or of bare data, and the view that keeps its memory alive."""
    data = given.data if isinstance(given, Place) else given
    view = _memory_view(data) if isinstance(data, Memory) else view_of(data)
    place = native.new(
        native.place,
        region=index,
        memory=view.memory,
        device=view.device,
        buffer=view.address,
        buffer_bytes=view.span_bytes(),
    )
    explicit = paged = False
    if isinstance(given, Place):
        _copy_strides(given, place)
        explicit = any(
            (place.offset, place.row_stride, place.plane_stride, place.page_stride, place.page_rows)
        )
        place.first_row = unsigned(given.first_row, "first_row")
        if given.pages is not None:
            pages = words(given.pages, "the pages")
            if not pages:
                raise InvalidError(f"the page table of region {region.name!r} is empty")
            place.pages, place.page_count, paged = word_pointer(pages), len(pages), True
    if explicit or not isinstance(region, Rows):
        if view.packed_bytes() is None:
            raise _misfit(view, region, "contiguous bytes")
    elif not _read_strides(view, region, paged, place):
        wanted = f"{region.planes} planes, rows, {region.row_bytes} contiguous bytes"
        raise _misfit(view, region, f"[pages, {wanted}]" if paged else f"[{wanted}]")
    return place, view
