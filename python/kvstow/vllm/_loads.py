"""The scheduler's side of finds and loads. Only the workers have stores, so it asks them.

    arrives --> finding --all ranks answer--> found --gets blocks--> loading --> runs
                   |                            |                       |
                   +-- too slow ------> computed as a miss <-- fails ---+

A request that is preempted begins again. One that has had a failed load is not looked up again.
"""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from ..hit import Tier
from ._groups import Groups
from ._messages import Found, Load, Prefix, Step, next_number, tables_of
from ._prefixes import Prefixes

# Hits are held in RAM until they are loaded, so a deep queue must not have them all at once.
_MOST_LOOKUPS = 256
_MOST_PARKED_KEYS = 1 << 17


@dataclass
class _Lookup:
    request: Any
    number: int = field(default_factory=next_number)
    answers: list[Found] = field(default_factory=list)
    deadline: float = math.inf
    first_token: int = 0
    is_repeat: bool = False

    def agreed_end(self, below: float = math.inf) -> int:
        """The longest prefix that every rank can resume."""
        ends = (end for end in reversed(self.answers[0].ends) if end < below)
        return next((end for end in ends if all(end in each.ends for each in self.answers)), 0)


class Loads:
    def __init__(self, groups: Groups, prefixes: Prefixes, ranks: int, timeout: float) -> None:
        self._groups, self._prefixes, self._ranks, self._timeout = groups, prefixes, ranks, timeout
        # Set if the only worker is in this process, where it can be asked without a step.
        self.find_at_once: Callable[[dict[int, Prefix]], list[Found]] | None = None
        # Set if a draft layer's last position rests on a token that its page's hash leaves out.
        self.drops_last_page = False
        self._lookups: dict[str, _Lookup] = {}
        self._unanswered: dict[int, _Lookup] = {}
        self._loading: dict[str, _Lookup] = {}
        self._given_up: set[str] = set()
        # It grows only between steps, so that room goes to the head of vLLM's queue.
        self._room = _MOST_LOOKUPS
        self._without_room: set[str] = set()
        # While requests wait: the pages that were parked, and the next number at that time.
        self._parked_keys: dict[bytes, int] = {}

    def requests(self) -> Iterator[Any]:
        return (each.request for each in (*self._lookups.values(), *self._loading.values()))

    def limit(self, request: Any) -> int:
        """The longest hit that the request could use. Its last token must give logits."""
        # 0.33 has only the second.
        skips = getattr(request, "skip_reading_external_kv", None)
        if skips or (skips is None and request.skip_reading_prefix_cache):
            return 0
        if request.request_id in self._given_up:
            return 0
        return self._prefixes.end(request, request.num_tokens - 1)

    def arrive(self, request: Any, step: Step) -> None:
        """Looks it up at once, unless that would pass requests that came before it."""
        if self._without_room:
            self._without_room.add(request.request_id)
        else:
            self._ask(request, step)

    def _ask(self, request: Any, step: Step) -> _Lookup | None:
        if not self._room:
            self._without_room.add(request.request_id)
            return None
        self._room -= 1
        self._without_room.discard(request.request_id)
        lookup = self._lookups[request.request_id] = _Lookup(request)
        self._unanswered[lookup.number] = lookup
        find = {lookup.number: self._prefixes.of(request, self.limit(request))}
        if self.find_at_once:
            self._note_answers(self.find_at_once(find))
        else:
            step.finds |= find
        return lookup

    def matched(self, request: Any, cached: int, step: Step) -> int | None:
        """The tokens that can be loaded beyond those on the GPU, or None while that is unknown."""
        if self.limit(request) <= cached:
            return 0
        if not (lookup := self._lookups.get(request.request_id) or self._ask(request, step)):
            return None
        if lookup.number in self._unanswered:
            lookup.deadline = min(lookup.deadline, time.monotonic() + self._timeout)
            return None
        lookup.first_token, end = cached, max(cached, lookup.agreed_end())
        if not lookup.is_repeat and self._parked_since(lookup, end):
            self._repeat(lookup, step)
            return self.matched(request, cached, step)
        if self.drops_last_page:
            end = max(cached, lookup.agreed_end(below=end))
        return end - cached

    def _parked_since(self, lookup: _Lookup, end: int) -> bool:
        """Whether another request has parked the page after `end` while this one waited."""
        key = self._prefixes.key(lookup.request, end + self._prefixes.page_tokens) or b""
        return end < self.limit(lookup.request) and self._parked_keys.get(key, 0) > lookup.number

    def _repeat(self, lookup: _Lookup, step: Step) -> None:
        step.releases.append(lookup.number)
        self._room += 1
        if again := self._ask(lookup.request, step):
            again.is_repeat = True

    def note_parked(self, keys: list[bytes]) -> None:
        if not self._lookups or len(self._parked_keys) > _MOST_PARKED_KEYS:
            self._parked_keys.clear()
        if self._lookups:
            self._parked_keys.update(dict.fromkeys(keys, next_number()))

    def start(self, request: Any, blocks: Any, tokens: int, step: Step) -> int:
        """Loads what `matched` has offered, or less. Gives the position that this reaches."""
        if not (lookup := self._take(request.request_id)):
            return 0
        if not tokens:
            step.releases.append(lookup.number)
            return 0
        end = lookup.first_token + tokens
        tables = tables_of(
            table[: end // group.block_tokens][-1 if group.recurrent else 0 :]
            for group, table in zip(self._groups, blocks, strict=True)
        )
        epoch = self._prefixes.epoch
        step.loads[lookup.number] = Load(request.request_id, tables, lookup.first_token, end, epoch)
        lookup.deadline = time.monotonic() + self._timeout
        self._loading[request.request_id] = lookup
        return end

    def tiers(self, request: Any) -> list[Tier]:
        return [answer.tiers for answer in self._loading[request.request_id].answers]

    def _note_answers(self, found: list[Found]) -> None:
        for answer in found:
            if lookup := self._unanswered.get(answer.number):
                lookup.answers.append(answer)
                if len(lookup.answers) == self._ranks:
                    del self._unanswered[answer.number]

    def receive(self, found: list[Found], loaded: set[str], failed: set[str]) -> None:
        self._note_answers(found)
        for request_id in loaded:
            if self._loading.pop(request_id, None) and request_id in failed:
                self._given_up.add(request_id)

    def end_step(self, step: Step) -> list[str]:
        """Stops waiting for what is overdue, and gives those requests' ids."""
        now = time.monotonic()
        waited_for = *self._unanswered.values(), *self._loading.values()
        overdue = [each.request.request_id for each in waited_for if each.deadline < now]
        for request_id in overdue:
            self.forget(request_id, step)
            self._given_up.add(request_id)
        self._room = _MOST_LOOKUPS - len(self._lookups)
        return overdue

    def forget(self, request_id: str, step: Step) -> None:
        """A load that is under way still ends, and vLLM keeps its blocks until then."""
        self._given_up.discard(request_id)
        if lookup := self._take(request_id) or self._loading.pop(request_id, None):
            step.cancels.append(lookup.number)

    def forget_hits(self, step: Step) -> None:
        for request_id in [*self._lookups]:
            self.forget(request_id, step)

    def _take(self, request_id: str) -> _Lookup | None:
        self._without_room.discard(request_id)
        if lookup := self._lookups.pop(request_id, None):
            self._unanswered.pop(lookup.number, None)
        return lookup
