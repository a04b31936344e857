"""One rank's side: its store, and the pool that copies its blocks."""

import logging
from typing import Any

from vllm.distributed.kv_transfer.kv_connector.v1.base import KVConnectorTransferResults
from vllm.logger import init_logger

from .. import pool
from .._serving import Settings
from ..completion import Completion, Request
from ..errors import CancelledError, MissError, NoRoomError, TooShortError
from ..layout import Layout
from ..prompt import Prompt
from . import _pages
from ._epochs import Epochs
from ._events import moved_from
from ._groups import Groups
from ._identity import identity
from ._messages import NULL_BLOCK, Found, Prefix, Report, Step, Tables
from ._metrics import Meter

logger = init_logger("vllm.kvstow")

# These come with ordinary traffic, and are only counted.
_EXPECTED = (CancelledError, MissError, NoRoomError, TooShortError)


def _shard(parallel: Any, replicas: int) -> tuple[int, int]:
    """Ranks with the same state, as in MLA, are one shard, and so share what is in the folder."""
    return parallel.rank % parallel.world_size // replicas, parallel.world_size // replicas


class Worker:
    def __init__(
        self, config: Any, cache: Any, groups: Groups, settings: Settings, tensors: dict[str, Any]
    ) -> None:
        self._groups, self._page_tokens = groups, groups.page_tokens
        strides = {name: t.block_stride for t in cache.kv_cache_tensors for name in t.layers}
        dtype = config.cache_config.cache_dtype
        layers = [
            _pages.describe(name, group, tensors.get(name), strides[name], dtype)
            for group in groups
            for name in group.specs
        ]
        shard_index, shard_count = _shard(config.parallel_config, cache.kv_tp_replicas)
        layout = Layout(
            identity(config, groups, settings, tensors),
            [region for region, _ in layers],
            name=f"{config.model_config.served_model_name} in vLLM",
            generation=settings.generation,
            shard_index=shard_index,
            shard_count=shard_count,
            chunk_tokens=groups.chunk_tokens,
        )
        # All ranks get the same parks and the same budget, so the first speaks for them.
        self._has_events = (
            config.parallel_config.rank % config.parallel_config.world_size == 0
            and (getattr(config.kv_events_config, "enable_kv_cache_events", False))
        )
        self._open(settings, layout, [pages for _, pages in layers])
        self.meter = Meter(self._store)
        self._key_bytes = 0
        # A step's output is made when the step is queued, and read up to two steps later. So a
        # scheduler in this process sets this, and takes the news of loads by itself.
        self.is_lone = False
        self._loading: dict[int, str] = {}
        self._loaded: set[str] = set()
        self._report, self._results = Report(), KVConnectorTransferResults()
        self.epochs = Epochs()

    def _open(self, settings: Settings, layout: Layout, places: list[Any]) -> None:
        self._store = settings.open()
        # A window counts the token that is being computed, and the pool's does not.
        groups = [
            pool.Group([*group.specs], window=group.window and group.window - 1)
            for group in self._groups
            if group.specs
        ]
        self._pool = pool.Pool(
            self._store,
            layout,
            places,
            groups=groups,
            null_page=NULL_BLOCK,
            events=self._has_events,
        )
        budget = self._store.stats().ram_budget_bytes
        logger.info("kvstow has %.2f GiB of RAM for this rank", budget / (1 << 30))
        if not places[0].is_cpu:
            # Pinning is slow, and would otherwise hold up the first parks and the engine's kernels.
            self._store.warm(budget)

    def start(self, step: Step) -> None:
        """The copies wait for all that the current stream holds."""
        limit = self.epochs.limit
        for number, prefix in step.finds.items():
            # With the hit in RAM first, no blocks are taken while a disk or a bucket is read.
            self._pool.find(number, self._prompt(prefix), limit=limit(prefix.epoch), prefetch=True)
        for number, load in step.loads.items():
            self._loading[number] = load.request_id
            tables, end = self._own(load.tables), limit(load.epoch, load.end_token)
            self._pool.resume(number, tables, first_token=load.first_token, end_token=end)
        for number, (prefix, tables) in step.parks.items():
            prompt, end = self._prompt(prefix), limit(prefix.epoch)
            self._pool.park(number, prompt, self._own(tables), end_token=end, what_fits=True)
        self._pool.submit()
        for number in step.releases:
            self._pool.release(number)
        for number in step.cancels:
            self._pool.cancel(number)

    def _prompt(self, prefix: Prefix) -> Prompt:
        self._key_bytes = len(prefix.keys[0])
        return Prompt.of_keys(prefix.keys, self._page_tokens, salt=prefix.salt)

    def _own(self, tables: Tables) -> Tables:
        """A stage of a pipeline may have no layer of some group."""
        return [table for group, table in zip(self._groups, tables, strict=True) if group.specs]

    def find(self, finds: dict[int, Prefix]) -> list[Found]:
        """Starts these outside any step. Gives all answers so far, which include those of RAM."""
        self.start(Step(finds=finds))
        self._collect()
        found, self._report.found = self._report.found, []
        return found

    def take_loaded(self) -> set[str]:
        """The requests whose loads have succeeded, if `is_lone`."""
        self._collect()
        loaded, self._loaded = self._loaded, set()
        return loaded

    def poll(self) -> Any:
        self._collect()
        results, self._results = self._results, KVConnectorTransferResults()
        return results

    def _collect(self) -> None:
        for completion in self._pool.poll():
            self._note(completion)
            number: Any = completion.tag
            if completion.kind == Request.FIND:
                ends = () if completion.error else completion.ends
                self._report.found.append(Found(number, ends, completion.tiers))
            elif completion.kind == Request.PARK:
                self._report.parked.append(number)
            elif self.is_lone and not completion.error:
                self._loaded.add(self._loading.pop(number))
            else:
                request_id = self._loading.pop(number)
                self._results.finished_recving.add(request_id)
                if completion.error:
                    self._results.failed_recving.add(request_id)

    def _note(self, completion: Completion) -> None:
        self.meter.count(completion)
        if error := completion.error:
            level = logging.DEBUG if isinstance(error, _EXPECTED) else logging.WARNING
            logger.log(level, "kvstow: a %s failed: %s", completion.kind.name.lower(), error)

    def take_report(self) -> Report | None:
        report, self._report = self._report, Report()
        if self._has_events:
            report.moved = moved_from(self._pool.take_events(), self._page_tokens, self._key_bytes)
        # Without a report, vLLM may not call the scheduler's side at all.
        is_awaited = self.is_lone and (self._loading or self._loaded)
        return report if report.found or report.parked or report.moved or is_awaited else None

    def close(self) -> None:
        self.meter.close()
        self._pool.close()
        self._store.close()
