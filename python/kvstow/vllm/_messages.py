"""What travels between the scheduler and the workers, inside vLLM's own messages of each step.

Every find and every park has a number. A load has that of its find.
"""

import itertools
from array import array
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from vllm.distributed.kv_transfer.kv_connector.v1.base import (
    KVConnectorMetadata,
    KVConnectorWorkerMetadata,
)

from ..hit import Tier

# vLLM's block 0 stands in for those that a request does not have.
NULL_BLOCK = 0

Tables = list["array[int]"]

next_number = itertools.count().__next__


def tables_of(groups: Iterable[Sequence[Any]]) -> Tables:
    return [array("I", [block.block_id for block in blocks]) for blocks in groups]


class Prefix(NamedTuple):
    keys: list[bytes]  # vLLM's hash of each page, which also covers all earlier ones.
    salt: bytes
    epoch: int


class Load(NamedTuple):
    request_id: str
    tables: Tables
    first_token: int
    end_token: int
    epoch: int


@dataclass
class Step(KVConnectorMetadata):
    """Work for every worker."""

    finds: dict[int, Prefix] = field(default_factory=dict)
    loads: dict[int, Load] = field(default_factory=dict)
    parks: dict[int, tuple[Prefix, Tables]] = field(default_factory=dict)
    releases: list[int] = field(default_factory=list)
    cancels: list[int] = field(default_factory=list)
    computing_epoch: int = 0  # Also 0 if the step computes nothing.

    def has_work(self) -> bool:
        return bool(self.finds or self.loads or self.parks or self.releases or self.cancels)


class Found(NamedTuple):
    number: int
    ends: Sequence[int]
    tiers: Tier


class Moved(NamedTuple):
    """Pages that have come into RAM, or left it. Without keys, the record of that was lost."""

    stored: bool
    first_page: int
    parent: bytes | None
    keys: list[bytes]


@dataclass
class Report(KVConnectorWorkerMetadata):
    """What has ended. Each rank reports each number once, but not always in the same step."""

    found: list[Found] = field(default_factory=list)
    parked: list[int] = field(default_factory=list)
    moved: list[Moved] = field(default_factory=list)

    def aggregate(self, other: "Report") -> "Report":
        return Report(
            self.found + other.found, self.parked + other.parked, self.moved + other.moved
        )
