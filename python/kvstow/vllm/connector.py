"""The class that vLLM builds, once in its scheduler and once in each worker.

All copies are asynchronous, and start just before a step's forward pass, behind the steps that came
before it. So they run beside the pass, outside any CUDA graph, and touch no block that it writes:

- a park is sent one step after the step that computes its last token;
- a load fills blocks of a request that does not run until every rank has reported the load.
"""

from collections.abc import Iterable
from typing import Any

from vllm.config import get_current_vllm_config_or_none
from vllm.distributed.kv_transfer import get_kv_transfer_group, has_kv_transfer_group
from vllm.distributed.kv_transfer.kv_connector.v1.base import KVConnectorBase_V1, SupportsHMA
from vllm.v1.metrics.cache_hit_source import CacheHitSource

from .._serving import Settings
from ..errors import Error, InvalidError
from ..hit import Tier
from ._events import event_from
from ._groups import Groups
from ._loads import Loads
from ._messages import Report, Step
from ._metrics import Prometheus, Stats
from ._parks import Parks
from ._prefixes import Prefixes
from ._worker import Worker, logger

_LOAD_TIMEOUT = 30.0
_SOURCES = {
    Tier.RAM: CacheHitSource.HOST,
    Tier.DISK: CacheHitSource.DISK,
    Tier.REMOTE: CacheHitSource.EXTERNAL_UNSPECIFIED,
}


def _check_outer_policy(transfer: Any) -> None:
    """Inside a MultiConnector, the policy that counts is in a configuration that is not ours."""
    outer = getattr(get_current_vllm_config_or_none(), "kv_transfer_config", None) or transfer
    if outer.kv_connector == "MultiConnector" and outer.kv_load_failure_policy != "recompute":
        raise InvalidError(
            'a MultiConnector with kvstow needs "kv_load_failure_policy": "recompute", or a fault '
            "in the cache would fail a request"
        )


class KvstowConnector(KVConnectorBase_V1, SupportsHMA):
    supports_transfer_polling = True
    # A park that is dropped costs only a later miss.
    requires_kv_delivery = False

    def __init__(self, vllm_config: Any, role: Any, kv_cache_config: Any) -> None:
        super().__init__(vllm_config, role, kv_cache_config)
        transfer, parallel = vllm_config.kv_transfer_config, vllm_config.parallel_config
        given = dict(transfer.kv_connector_extra_config)
        self._timeout = given.pop("load_timeout", _LOAD_TIMEOUT)
        if not isinstance(self._timeout, int | float) or not self._timeout > 0:
            raise InvalidError(f"load_timeout must be more than 0 seconds, not {self._timeout!r}")
        # The most replicas that there can be. A dense model's each have a data_parallel_size of 1.
        replicas = parallel.elastic_ep_max_dp_size
        self._settings = Settings(given, ranks=parallel.world_size * replicas)
        self._groups = Groups.read(vllm_config, kv_cache_config)
        self._worker: Worker | None = None
        # By default vLLM would fail a request for a fault in its cache. It reads this after us.
        transfer.kv_load_failure_policy = "recompute"
        _check_outer_policy(transfer)

    @classmethod
    def only_restores_canonical_kv(cls, kv_transfer_config: Any) -> bool:
        return True

    # ---- In the scheduler

    def bind_kv_cache_manager(self, kv_cache_manager: Any) -> None:
        super().bind_kv_cache_manager(kv_cache_manager)
        groups, ranks = self._groups, self._vllm_config.parallel_config.world_size
        self._prefixes = Prefixes(groups.page_tokens, kv_cache_manager.block_pool.hash_block_size)
        if self._vllm_config.weight_transfer_config:
            self._prefixes.start_afresh()  # Its weights will not be those in the files.
        self._loads = Loads(groups, self._prefixes, ranks, self._timeout)
        self._lone_worker = self._worker_in_this_process() if ranks == 1 else None
        if self._lone_worker:
            self._lone_worker.is_lone = True
            self._loads.find_at_once = self._lone_worker.find
        # vLLM 0.33 does so for EAGLE and MTP. A recurrent state has no page before it to end at.
        drops = getattr(kv_cache_manager, "use_eagle", False)
        self._loads.drops_last_page = drops and not groups.recurrent
        self._parks = Parks(groups, self._prefixes, ranks, kv_cache_manager)
        self._step = Step()
        self._events: list[Any] = []

    def _worker_in_this_process(self) -> Worker | None:
        other = get_kv_transfer_group() if has_kv_transfer_group() else None
        if not isinstance(other, KvstowConnector):
            return None
        is_ours = other._kv_transfer_config.engine_id == self._kv_transfer_config.engine_id
        return other._worker if is_ours else None

    def on_new_request(self, request: Any) -> None:
        self._prefixes.note_adapter(request.lora_request)
        if self.may_load_async(request):
            self._loads.arrive(request, self._step)

    def may_load_async(self, request: Any) -> bool:
        return self._kv_transfer_config.is_kv_consumer and self._loads.limit(request) > 0

    def get_num_new_matched_tokens(
        self, request: Any, num_computed_tokens: int
    ) -> tuple[int | None, bool]:
        if not self._kv_transfer_config.is_kv_consumer:
            return 0, False
        tokens = self._loads.matched(request, num_computed_tokens, self._step)
        return tokens, bool(tokens)

    def update_state_after_alloc(self, request: Any, blocks: Any, num_external_tokens: int) -> None:
        loaded = self._loads.start(request, blocks.blocks, num_external_tokens, self._step)
        # It is called once more when a load has landed.
        if not request.num_computed_tokens:
            self._parks.admit(request, loaded)

    def get_external_cache_hit_sources(
        self, request: Any, num_external_tokens: int
    ) -> dict[Any, int]:
        tiers = self._loads.tiers(request)
        used = [source for tier, source in _SOURCES.items() if any(tier & each for each in tiers)]
        return dict.fromkeys(used[-1:], num_external_tokens)

    def build_connector_meta(self, scheduler_output: Any) -> Step:
        for request_id in self._loads.end_step(self._step):
            logger.warning("kvstow: %s is computed, as its state is too slow to come", request_id)
        step, self._step = self._step, Step()
        if scheduler_output.total_num_scheduled_tokens:
            step.computing_epoch = self._prefixes.epoch
        if scheduler_output.has_sync_kv_loads and not self._parks.is_stopped:
            # vLLM would learn of a failed load only after what rests on it has been parked.
            logger.warning("kvstow stores nothing more, as another connector loads synchronously")
            self._parks.is_stopped = True
        if self._kv_transfer_config.is_kv_producer:
            self._parks.plan(scheduler_output, self._step)
        return step

    def update_connector_output(self, connector_output: Any) -> None:
        report = connector_output.kv_connector_worker_meta or Report()
        for moved in report.moved:
            requests = *self._parks.requests(), *self._loads.requests()
            self._events.append(event_from(moved, self._prefixes, requests))
        loaded = connector_output.finished_recving or set()
        if self._lone_worker:
            # vLLM reads these after this call.
            loaded = connector_output.finished_recving = loaded | self._lone_worker.take_loaded()
        self._loads.receive(report.found, loaded, connector_output.failed_recving)
        for keys in self._parks.receive(report.parked):
            self._loads.note_parked(keys)

    def request_finished_all_groups(self, request: Any, block_ids: Any) -> tuple[bool, None]:
        self._loads.forget(request.request_id, self._step)
        self._parks.finish(request, self._step)
        return False, None

    def has_pending_push_work(self) -> bool:
        return self._parks.is_busy() or self._step.has_work()

    def has_pending_block_frees(self) -> bool:
        return self._parks.will_free_blocks()

    def take_events(self) -> Iterable[Any]:
        events, self._events = self._events, []
        return events

    def reset_cache(self) -> bool:
        """The weights may change now, and then no longer be those that the identity names."""
        self._prefixes.start_afresh()
        self._loads.forget_hits(self._step)
        return True

    # ---- In a worker

    def register_kv_caches(self, kv_caches: dict[str, Any]) -> None:
        config, cache = self._vllm_config, self._kv_cache_config
        self._worker = Worker(config, cache, self._groups, self._settings, kv_caches)

    def bind_connector_metadata(self, connector_metadata: Step) -> None:
        """vLLM calls `start_load_kv` only after it has queued the pass, which copies would then
        wait for."""
        super().bind_connector_metadata(connector_metadata)
        assert self._worker
        self._worker.epochs.note_computing(connector_metadata.computing_epoch)
        if connector_metadata.has_work():
            self._worker.start(connector_metadata)

    def start_load_kv(self, forward_context: Any, **kwargs: Any) -> None:
        pass

    def wait_for_layer_load(self, layer_name: str) -> None:
        pass

    def save_kv_layer(self, *arguments: Any, **kwargs: Any) -> None:
        pass

    def wait_for_save(self) -> None:
        pass

    def get_transfer_results(self, finished_req_ids: set[str]) -> Any:
        assert self._worker
        return self._worker.poll()

    def build_connector_worker_meta(self) -> Report | None:
        return self._worker.take_report() if self._worker else None

    def get_kv_connector_stats(self) -> Stats | None:
        return self._worker.meter.take() if self._worker else None

    def shutdown(self) -> None:
        worker, self._worker = self._worker, None
        try:
            if worker:
                worker.close()
        except Error as error:
            logger.warning("kvstow: %s", error)

    # ---- In the API server

    @classmethod
    def build_kv_connector_stats(cls, data: dict[str, int] | None = None) -> Stats:
        return Stats(data or {})

    @classmethod
    def build_prom_metrics(cls, *arguments: Any) -> Prometheus:
        return Prometheus(*arguments)
