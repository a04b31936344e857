"""vLLM's real scheduler and the real connector, around a made-up model that checks its state.

A token's state is a hash of all tokens up to it. Before each step the model compares all that
attention would read with what it should be, so one wrong byte fails the test. Unlike vLLM on a CPU,
this schedules a step ahead as on a GPU, has a GPU's layouts, and lets ranks copy late.
"""

import collections
import copy
import itertools
import math
import pickle
import random
import time
import zlib
from unittest import mock

import numpy
import torch
from vllm import SamplingParams
from vllm.config import KVTransferConfig, SpeculativeConfig, set_current_vllm_config
from vllm.distributed.kv_transfer import kv_transfer_state
from vllm.distributed.kv_transfer.kv_connector.factory import KVConnectorFactory as Factory
from vllm.distributed.kv_transfer.kv_connector.utils import KVOutputAggregator
from vllm.distributed.kv_transfer.kv_connector.v1.base import KVConnectorRole
from vllm.engine.arg_utils import EngineArgs
from vllm.utils.hashing import sha256
from vllm.v1 import kv_cache_interface as caches
from vllm.v1.core import single_type_kv_cache_manager as managers
from vllm.v1.core.kv_cache_utils import get_request_block_hasher, init_none_hash
from vllm.v1.core.sched.async_scheduler import AsyncScheduler
from vllm.v1.kv_cache_layout import KVCacheLayout
from vllm.v1.outputs import KVConnectorOutput, ModelRunnerOutput
from vllm.v1.request import Request, RequestStatus
from vllm.v1.structured_output import StructuredOutputManager

from models import CONNECTOR, write_config

BLOCK = 16
WINDOW = 48
LAYERS = 2
HEADS = {"block_size": BLOCK, "num_kv_heads": 2, "head_size": 8, "dtype": torch.bfloat16}
FP8 = HEADS | {"head_size": 16, "dtype": torch.uint8}
LATENT = HEADS | {"num_kv_heads": 1, "head_size": 32}
STATE = {
    "block_size": BLOCK,
    "shapes": ((3, 8), (4, 8)),
    "dtypes": (torch.bfloat16, torch.float32),
    "page_size_padded": 1024,
}
# Of each kind of layer: its name in vLLM, its spec's fields, and its manager's.
KINDS = {
    "full": ("FullAttention", HEADS, {}),
    "wide": ("FullAttention", HEADS | {"block_size": 2 * BLOCK, "head_size": 4}, {}),
    "fp8": ("FullAttention", FP8, {}),
    "mla": ("FullAttention", LATENT, {}),
    "window": ("SlidingWindow", HEADS, {"sliding_window": WINDOW}),
    "local": ("ChunkedLocalAttention", HEADS, {"attention_chunk_size": 4 * BLOCK}),
    "state": ("Mamba", STATE, {"enable_prefix_caching": True}),
    "sink": ("SinkFullAttention", HEADS, {"sink_len": BLOCK}),
}


def make_group(kind, names):
    name, fields, parameters = KINDS[kind]
    if hasattr(caches, "KVCacheGroupSpec"):  # 0.33
        parameters = {"mamba_cache_mode": "align"} if kind == "state" else parameters
        make = caches.MLAAttentionSpec if kind == "mla" else getattr(caches, f"{name}Spec")
        spec = make(**fields, **parameters)
        return caches.KVCacheGroupSpec(names, spec), spec
    specs = {"state": caches.MambaSpec, "mla": caches.MLAAttentionSpec}
    spec = specs.get(kind, caches.AttentionSpec)(**fields)
    layer = getattr(managers, f"{name}Manager").layer_config(spec, **parameters)
    return caches.KVCacheGroup.from_layers(dict.fromkeys(names, layer)), spec


def make_tensor(names, spec, blocks, layout):
    """The groups lie over each other, as in vLLM."""
    strides = caches.compute_layout_strides(spec, blocks, LAYERS, layout)
    return caches.KVCacheTensor(LAYERS * blocks * spec.page_size_bytes, names, *strides[:2])


def chain(tokens, salt):
    """Each token's state, in 4 bytes."""
    seed = zlib.crc32(repr(salt).encode())
    step = lambda state, token: zlib.crc32(token.to_bytes(4, "little"), state)  # noqa: E731
    return numpy.array([*itertools.accumulate(tokens, step, initial=seed)][1:], numpy.uint32)


class Rank:
    def __init__(self, index, config, cache, specs, layout, kernel_block):
        self.index = index
        config = copy.copy(config)
        config.parallel_config = copy.copy(config.parallel_config)
        config.parallel_config.rank = index
        self.memory = torch.zeros(cache.kv_cache_tensors[0].size, dtype=torch.int8)
        self.layers, tensors = [], {}
        for spec, tensor in zip(specs, cache.kv_cache_tensors, strict=True):
            arguments = self.memory, spec, cache.num_blocks, layout, tensor
            views = caches.create_kv_cache_views(*arguments, kernel_block)
            tensors |= zip(tensor.layers, views, strict=True)
            self.layers.append([view.view(torch.int32).numpy().view("u4") for view in views])
        with set_current_vllm_config(config):
            self.connector = Factory.create_connector(config, KVConnectorRole.WORKER, cache)
        self.connector.register_kv_caches(tensors)
        self.unstarted = collections.deque()

    def start_copies(self, step, late):
        self.unstarted.append(pickle.loads(pickle.dumps(step)))
        while self.unstarted and not late:
            self.connector.bind_connector_metadata(self.unstarted.popleft())

    def results(self):
        done = self.connector.get_transfer_results(set())
        return KVConnectorOutput(
            finished_recving=done.finished_recving,
            failed_recving=done.failed_recving,
            kv_connector_worker_meta=self.connector.build_connector_worker_meta(),
            kv_connector_stats=self.connector.get_kv_connector_stats(),
        )


class Simulation:
    def __init__(self, folder, kinds=("full",), *, blocks=200, ranks=1, layout="LBNHC", **more):
        """`more` has `kernel_block`, `replicas`, `lateness`, `drafts`, `engine` arguments, settings
        and `inside`, which has the fields of a MultiConnector around kvstow."""
        self.kinds, self.lateness = kinds, more.pop("lateness", 0)
        self.drafts, outer = more.pop("drafts", 0), more.pop("inside", None)
        self.replicas, kernel_block = more.pop("replicas", 1), more.pop("kernel_block", None)
        config = self._config(folder, ranks, more.pop("engine", {}), {"ram": "64MiB"} | more, outer)
        if self.drafts:
            config.speculative_config = SpeculativeConfig(
                method="ngram", num_speculative_tokens=self.drafts, prompt_lookup_max=2
            )
        config.cache_config.num_gpu_blocks, config.cache_config.kv_cache_layout = blocks, layout
        names = [[f"{kind}.{layer}" for layer in range(LAYERS)] for kind in kinds]
        groups, self.specs = zip(*map(make_group, kinds, names), strict=True)
        layout = KVCacheLayout[layout]
        tensors = [
            make_tensor(n, s, blocks, layout) for n, s in zip(names, self.specs, strict=True)
        ]
        cache = caches.KVCacheConfig(blocks, tensors, list(groups), 0)
        cache.kv_tp_replicas = self.replicas
        self.page = math.lcm(*(spec.block_size for spec in self.specs))
        self.ranks = [
            Rank(i, config, cache, self.specs, layout, kernel_block) for i in range(ranks)
        ]
        # As in vLLM, a lone worker is in the scheduler's process.
        nearby = self.ranks[0].connector if ranks == 1 else None
        with mock.patch.object(kv_transfer_state, "_KV_CONNECTOR_AGENT", nearby):
            self.scheduler = AsyncScheduler(
                config, cache, StructuredOutputManager(config), self.page, BLOCK
            )
        self.aggregator = KVOutputAggregator(ranks)
        self.in_flight = collections.deque()
        self.random, self.ids = random.Random(1), itertools.count()
        self.tokens, self.computed = {}, collections.Counter()
        self.figures = collections.Counter()
        init_none_hash(sha256)

    @staticmethod
    def _config(folder, ranks, engine, settings, outer):
        role = settings.pop("kv_role", "kv_both")
        connector = CONNECTOR | {"kv_role": role, "kv_connector_extra_config": settings}
        if outer is not None:
            inner = {"kv_connector_extra_config": {"connectors": [connector]}}
            connector = {"kv_connector": "MultiConnector", "kv_role": role} | inner | outer
        arguments = {
            "model": str(write_config(folder / "model")),
            "load_format": "dummy",
            "skip_tokenizer_init": True,
            "enforce_eager": True,
            "enable_prefix_caching": True,
            "block_size": BLOCK,
            "max_model_len": 2048,
            "max_num_batched_tokens": 20 * BLOCK,
            "max_num_seqs": 8,
            "tensor_parallel_size": ranks,
            "kv_transfer_config": KVTransferConfig(**connector),
        }
        config = EngineArgs(**arguments | engine).create_engine_config()
        config.scheduler_config.async_scheduling = True
        if hasattr(config.cache_config, "mamba_cache_mode"):
            config.cache_config.mamba_cache_mode = "align"
        return config

    def add(self, prompt, reply=4, parameters=None, **fields):
        sampling = SamplingParams(max_tokens=reply, ignore_eos=True, **parameters or {})
        hasher = get_request_block_hasher(BLOCK, sha256)
        request = Request(
            str(next(self.ids)), prompt, sampling, None, block_hasher=hasher, **fields
        )
        self.tokens[request.request_id] = list(prompt)
        self.scheduler.add_request(request)
        return request

    def abort(self, request):
        self.scheduler.finish_requests(request.request_id, RequestStatus.FINISHED_ABORTED)

    def step(self):
        if self.scheduler.has_requests():
            scheduled = self.scheduler.schedule()
            self.in_flight.append((scheduled, self._execute(scheduled)))
            if not scheduled.total_num_scheduled_tokens:
                time.sleep(0.0005)
        if len(self.in_flight) > self.scheduler.has_requests():
            self.scheduler.update_from_output(*self.in_flight.popleft())

    def run(self, until=lambda: False):
        deadline = time.monotonic() + 120
        while (self.scheduler.has_requests() or self.in_flight) and not until():
            assert time.monotonic() < deadline, "the engine is stuck"
            self.step()

    def loaded(self, prompt, reply=4, **fields):
        """Answers a prompt with nothing on the GPU, and gives the tokens that were loaded."""
        self.clear()
        request = self.add(prompt, reply, **fields)
        self.run()
        assert request.num_output_tokens == reply
        return len(prompt) + reply - 1 - self.computed[request.request_id]

    def clear(self):
        """vLLM refuses this while any block is in use."""
        assert self.scheduler.reset_prefix_cache()
        for rank in self.ranks:
            rank.memory.zero_()

    def stores(self):
        connectors = (getattr(r.connector, "_connectors", [r.connector])[0] for r in self.ranks)
        return [connector._worker._store for connector in connectors]

    def close(self):
        for rank in self.ranks:
            rank.connector.shutdown()

    def _execute(self, scheduled):
        for rank in self.ranks:
            rank.start_copies(scheduled.kv_connector_metadata, self.random.random() < self.lateness)
        ids = list(scheduled.num_scheduled_tokens)
        drafted = scheduled.scheduled_spec_decode_tokens
        sampled = [
            self._forward(id, count, len(drafted.get(id, ())))
            for id, count in scheduled.num_scheduled_tokens.items()
        ]
        output = ModelRunnerOutput(req_ids=ids, sampled_token_ids=sampled, **self._indexes(ids))
        outputs = [copy.copy(output) for _ in self.ranks]
        for rank, output in zip(self.ranks, outputs, strict=True):
            output.kv_connector_output = rank.results()
        output = self.aggregator.aggregate(outputs)
        if stats := output.kv_connector_output.kv_connector_stats:
            self.figures.update(stats.data.get("KvstowConnector", stats).data)
        return output

    @staticmethod
    def _indexes(ids):
        if "req_id_to_index" not in ModelRunnerOutput.__annotations__:
            return {}
        return {"req_id_to_index": {id: index for index, id in enumerate(ids)}}

    def _forward(self, id, count, drafts):
        request, tokens = self.scheduler.requests[id], self.tokens[id]
        # The scheduler has yet to learn which drafts the last step has rejected.
        start = min(request.num_computed_tokens - count, len(tokens) - 1)
        self.computed[id] += count
        accepted = self.random.randint(0, drafts) if drafts else 0
        known, end = len(tokens), start + count - drafts + accepted
        tokens += self.random.choices(range(1000), k=accepted)
        states = chain(tokens[:end] + [1000] * (drafts - accepted), request.cache_salt)
        tables = self.scheduler.kv_cache_manager.get_block_ids(id)
        for rank, group in itertools.product(self.ranks, range(len(self.kinds))):
            for index, layer in enumerate(rank.layers[group]):
                own = states + (rank.index // self.replicas * 100 + group * 10 + index)
                self._attend(group, layer, numpy.array(tables[group]), own, start)
        if end == len(tokens):
            tokens.append(int(states[end - 1]) % 1000)
        return tokens[known:]

    def _attend(self, group, layer, table, states, start):
        """`layer` is [the kernel's blocks, heads, tokens, words]."""
        kind, block = self.kinds[group], self.specs[group].block_size
        if kind == "state":
            assert not start or (layer[table[(start - 1) // block]] == states[start - 1]).all()
            layer[table[(len(states) - 1) // block]] = states[-1]
            return
        first = {"window": max(0, start - WINDOW + 1), "local": start - start % (4 * BLOCK)}
        positions = numpy.arange(first.get(kind, 0), len(states))
        slots = table[positions // block] * block + positions % block
        blocks, rows = divmod(slots, layer.shape[2])
        new = positions >= start
        layer[blocks[new], :, rows[new]] = states[start:, None, None]
        assert (layer[blocks, :, rows] == states[positions, None, None]).all()
