"""Completions: how a pool's requests have ended."""

import ctypes
import enum
import struct
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

from . import _native as native
from .errors import Error, error_of
from .hit import Tier


class Request(enum.IntEnum):
    FIND = 1
    PARK = 2
    RESUME = 3


# A tuple could gain no field once programs unpack it, and a frozen class is slow to make.
@dataclass(slots=True)
class Completion:
    """A find that misses has no error, and no tokens."""

    tag: Hashable
    kind: Request
    error: Error | None
    # Found, published, or that the engine may go on from; after IncompleteError too.
    tokens: int
    # Find: the longest prefix shared with anything stored. Park: what was stored already.
    common_tokens: int
    bytes: int  # Moved, or that a resume of all the hit's rows would move.
    tiers: Tier  # Find: where it found the hit.
    # Find: all the positions that can be resumed, rising. A range, unless there are checkpoints.
    ends: Sequence[int]


_FIELDS = struct.Struct(f"{len(native.completion._fields_)}Q")
_KINDS = {kind.value: kind for kind in Request}
_TIERS = [Tier(bits) for bits in range(8)]


def _ends(row_tokens: int, last_row_end: int, checkpoints: int, count: int) -> Sequence[int]:
    rows = range(row_tokens, last_row_end + 1, row_tokens) if last_row_end else range(0)
    if not count:
        return rows
    return tuple(sorted({*rows, *memoryview(ctypes.string_at(checkpoints, 8 * count)).cast("Q")}))


def completions_from(
    filled: Any, count: int, settle: Callable[[int, int], Hashable]
) -> list[Completion]:
    """Reads an array of `kvstow_completion`. `settle` takes each one's number and hit."""
    completions = []
    for fields in _FIELDS.iter_unpack(ctypes.string_at(filled, count * _FIELDS.size)):
        _, kind, number, status, message, tokens, common, moved, hit, tiers, *ends = fields
        error = None
        if status and (status, kind) != (native.MISS, Request.FIND):
            error = error_of(status, ctypes.string_at(message))
        tag, kind, tiers = settle(number, hit), _KINDS[kind], _TIERS[tiers]
        completions.append(Completion(tag, kind, error, tokens, common, moved, tiers, _ends(*ends)))
    return completions
