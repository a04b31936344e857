"""The scheduler's side of parks: when to make one, and keeping its blocks until all ranks are done.

A park holds references of its own in vLLM's pool of blocks, so it outlasts its request's end, a
preemption, and a window that slides on.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from vllm.v1.request import RequestStatus

from ._groups import Groups
from ._messages import Step, next_number, tables_of
from ._prefixes import Prefixes

Blocks = list[Sequence[Any]]


@dataclass
class _Progress:
    request: Any
    parked: int
    # Until then, vLLM counts tokens as computed that are still being loaded.
    has_run: bool = False


@dataclass
class _Park:
    request: Any
    keys: list[bytes]
    blocks: Blocks
    ranks_left: int


class Parks:
    def __init__(self, groups: Groups, prefixes: Prefixes, ranks: int, manager: Any) -> None:
        self._groups, self._prefixes, self._ranks = groups, prefixes, ranks
        self._manager, self._pool = manager, manager.block_pool
        self._recurrent = groups.recurrent
        # Each step that passes a multiple of this parks, which is before a window frees a block.
        self._stride = math.lcm(math.gcd(groups.chunk_tokens, *groups.windows), groups.page_tokens)
        self._progress: dict[str, _Progress] = {}
        self._ended: list[tuple[_Progress, int, Blocks]] = []
        self._parks: dict[int, _Park] = {}
        self.is_stopped = False

    def requests(self) -> Iterator[Any]:
        return (park.request for park in self._parks.values())

    def is_busy(self) -> bool:
        return bool(self._parks or self._ended)

    def will_free_blocks(self) -> bool:
        """Whether some blocks may be in use by nothing but a park."""
        if self._recurrent or self._groups.windows:
            return self.is_busy()
        return any(request.status != RequestStatus.RUNNING for request in self.requests())

    def admit(self, request: Any, loaded: int) -> None:
        """The request has got its first blocks, or new ones after a preemption."""
        self._progress[request.request_id] = _Progress(request, loaded)

    def plan(self, scheduled: Any, step: Step) -> None:
        """Parks what the `scheduled` step computes. `step` must come after it."""
        for request_id, count in scheduled.num_scheduled_tokens.items():
            progress = self._progress[request_id]
            progress.has_run = True
            computed = progress.request.num_computed_tokens + count
            if not self._recurrent and computed // self._stride > progress.parked // self._stride:
                end = self._prefixes.end(progress.request, computed) // self._stride * self._stride
                if end > progress.parked:
                    self._park(progress, end, self._blocks_of(request_id), step)
        offers = scheduled.kv_connector_block_state.boundary_state_offloads
        # A request that has ended still makes offers while another connector keeps its blocks.
        for request_id in [each for each in offers if each in self._progress]:
            for end in sorted({end for _, _, end in offers[request_id]}):
                self._park(self._progress[request_id], end, self._blocks_of(request_id), step)
        for progress, end, blocks in self._ended:
            for position in range(end, progress.parked, -self._prefixes.page_tokens):
                if self._park(progress, position, blocks, step):
                    break
            self._free(blocks)
        self._ended.clear()

    def finish(self, request: Any, step: Step) -> None:
        progress = self._progress.pop(request.request_id, None)
        if not progress or not progress.has_run or request.status == RequestStatus.FINISHED_ERROR:
            return
        end = self._prefixes.end(
            request, request.num_computed_tokens - request.num_in_flight_tokens
        )
        if end <= progress.parked:
            return
        blocks = self._blocks_of(request.request_id)
        if self._recurrent:
            # vLLM puts the last recurrent state into its prefix cache only after this call.
            self._ended.append((progress, end, self._hold(blocks)))
        else:
            self._park(progress, end, self._without_parked(blocks, progress.parked), step)

    def _without_parked(self, blocks: Blocks, parked: int) -> Blocks:
        """So that the next requests get the others at once. RAM has only just taken those."""
        counts = (parked // group.block_tokens for group in self._groups)
        return [
            [self._pool.null_block] * count + [*table[count:]]
            for count, table in zip(counts, blocks, strict=True)
        ]

    def receive(self, numbers: Iterable[int]) -> list[list[bytes]]:
        """Gives the keys of each park that all ranks have now reported."""
        ended = []
        for number in numbers:
            park = self._parks[number]
            park.ranks_left -= 1
            if not park.ranks_left:
                self._free(self._parks.pop(number).blocks)
                ended.append(park.keys)
        return ended

    def _blocks_of(self, request_id: str) -> Blocks:
        return [list(table) for table in self._manager.get_blocks(request_id).blocks]

    def _park(self, progress: _Progress, end: int, tables: Blocks, step: Step) -> bool:
        """False if there is none, as when vLLM has not kept this position's recurrent state."""
        request = progress.request
        if self.is_stopped or end % self._prefixes.page_tokens:
            return False
        blocks: Blocks = []
        for index, (group, table) in enumerate(zip(self._groups, tables, strict=True)):
            if not group.recurrent:
                blocks.append(table[: end // group.block_tokens])
            # A request's own table does not tell which position a block's state is valid for.
            elif state := self._pool.get_cached_block(self._prefixes.key(request, end), [index]):
                blocks.append(state)
            else:
                return False
        number, prefix = next_number(), self._prefixes.of(request, end)
        self._parks[number] = _Park(request, prefix.keys, self._hold(blocks), self._ranks)
        step.parks[number] = prefix, tables_of(blocks)
        progress.parked = max(progress.parked, end)
        return True

    def _hold(self, blocks: Blocks) -> Blocks:
        for table in blocks:
            self._pool.touch([block for block in table if not block.is_null])
        return blocks

    def _free(self, blocks: Blocks) -> None:
        for table in blocks:
            # The last first, as vLLM does, so that a prefix outlasts what follows it.
            self._pool.free_blocks(block for block in reversed(table) if not block.is_null)
