"""The whole engine. A load must give what a hit in vLLM's own prefix cache gives."""

import contextlib
import gc
import random
import time
from typing import NamedTuple

import pytest
import torch
import vllm
from vllm import LLM, SamplingParams
from vllm.distributed import cleanup_dist_env_and_memory
from vllm.lora.request import LoRARequest

import kvstow
from benchmark_engine import WorkerCalls
from bucket import bucket, proxy  # noqa: F401
from kvstow._model_files import SETTLING_NS
from models import CONNECTOR, TRAINED, write_adapter, write_model

HAS_GPU = torch.cuda.is_available()
# Full CUDA graphs, and the CPU's size of block.
ON_GPU = {
    "enforce_eager": False,
    "compilation_config": {"mode": 0, "cudagraph_mode": "FULL_DECODE_ONLY"},
    "block_size": 128,
    "additional_config": {"gdn_prefill_backend": "triton"},
}

pytestmark = pytest.mark.skipif(
    not (HAS_GPU or torch.cpu._is_avx512_supported()), reason="the CPU kernels need AVX-512"
)
long = pytest.mark.long


@pytest.fixture(autouse=True)
def no_full_collections(monkeypatch):
    """vLLM makes so many that they would be most of a small engine's start."""
    monkeypatch.setattr(gc, "collect", lambda generation=2: 0)


class Answer(NamedTuple):
    cached: int
    tokens: list
    log_probabilities: list


def text(length, seed=0):
    return random.Random(seed).choices(range(10, 1000), k=length)


def flush_and_count(worker):
    from vllm.distributed.kv_transfer import get_kv_transfer_group

    store = get_kv_transfer_group()._worker._store
    with contextlib.suppress(kvstow.UnavailableError):
        store.flush()
    return store.stats()


class Engine:
    def __init__(self, model, settings, **arguments):
        defaults = {
            "skip_tokenizer_init": model != TRAINED,
            "enforce_eager": True,
            "enable_prefix_caching": True,
            "max_model_len": 1024,
            "max_num_batched_tokens": 384,
            "max_num_seqs": 4,
            "kv_cache_memory_bytes": 64 << 20,
            "gpu_memory_utilization": 0.05,
        } | (ON_GPU if HAS_GPU else {})
        settings = {"ram": "256MiB", "write_timeout": 5} | settings
        connector = CONNECTOR | {"kv_connector_extra_config": settings}
        self.llm = LLM(model, kv_transfer_config=connector, **defaults | arguments)
        self.core = self.llm.llm_engine.engine_core.engine_core

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        try:
            if not failure:
                self.clear()
                assert not any(stats.open_hits for stats in self.stats())
        finally:
            self.core.shutdown()
            del self.llm, self.core
            cleanup_dist_env_and_memory()

    def ask(self, prompt, lora=None, **fields):
        sampling = SamplingParams(temperature=0, max_tokens=6, ignore_eos=True, logprobs=0)
        request = {"prompt_token_ids": prompt, **fields}
        (done,) = self.llm.generate(request, sampling, use_tqdm=False, lora_request=lora)
        return answer_of(done)

    def clear(self):
        """vLLM refuses this while any block is in use."""
        while self.core.scheduler.has_requests():
            self.llm.llm_engine.step()
        assert self.llm.reset_prefix_cache()
        self.llm.collective_rpc(WorkerCalls.wipe_blocks)

    def stats(self):
        return self.llm.collective_rpc(flush_and_count)

    def ask_afresh(self, prompt, **fields):
        self.clear()
        return self.ask(prompt, **fields)


def answer_of(done):
    (output,) = done.outputs
    chosen = [
        each[token].logprob for token, each in zip(output.token_ids, output.logprobs, strict=True)
    ]
    return Answer(done.num_cached_tokens, list(output.token_ids), chosen)


@pytest.mark.parametrize(
    ("kind", "arguments"),
    [
        pytest.param("trained", {}, id="trained"),
        pytest.param("window", {}, id="window"),
        pytest.param("hybrid", {}, id="hybrid"),
        pytest.param("llama", {"kv_cache_dtype": "fp8"}, id="fp8", marks=long),
        pytest.param("llama", {"tensor_parallel_size": 2}, id="tensor-parallel", marks=long),
    ],
)
def test_a_load_equals_a_hit_in_the_prefix_cache(tmp_path, bucket, kind, arguments):  # noqa: F811
    model = TRAINED if kind == "trained" else write_model(tmp_path / "model", kind)
    folder, prompt = {"dir": str(tmp_path / "store")}, text(650)
    with Engine(model, folder | {"shared": bucket.url}, **arguments) as first:
        if kind == "trained":
            filler = "Grass is green and the sky is blue. " * 30
            story = f"The secret word is walrus. {filler}The secret word is"
            prompt = first.llm.get_tokenizer().encode(story)
        assert first.ask(prompt).cached == 0
        hit = first.ask(prompt)
        assert hit.cached > len(prompt) * 0.75
        assert kind != "trained" or "walrus" in first.llm.get_tokenizer().decode(hit.tokens)
        assert first.ask_afresh(prompt) == hit
    with Engine(model, folder, **arguments) as restarted:
        assert restarted.ask(prompt) == hit
    with Engine(model, {"shared": bucket.url}, **arguments) as second:
        assert second.ask(prompt) == hit


@long
@pytest.mark.skipif(vllm.__version__ < "0.35", reason="its eager CPU runner cannot run a pipeline")
def test_a_load_equals_a_hit_with_pipeline_stages_that_each_lack_a_group(tmp_path):
    with Engine(write_model(tmp_path / "model", "window"), {}, pipeline_parallel_size=2) as engine:
        _, hit = engine.ask(text(650)), engine.ask(text(650))
        assert hit.cached == 640
        assert engine.ask_afresh(text(650)) == hit


@pytest.mark.parametrize(
    "kind", ["llama", *(pytest.param(k, marks=long) for k in ("window", "hybrid"))]
)
def test_a_load_that_is_skipped_would_be_noticed(tmp_path, monkeypatch, kind):
    def nearly_nothing(pool, tag, pages, *, first_token, end_token):
        resume(pool, tag, pages, first_token=end_token, end_token=end_token)

    resume = kvstow.Pool.resume
    monkeypatch.setattr(kvstow.Pool, "resume", nearly_nothing)
    with Engine(write_model(tmp_path / "model", kind), {}) as engine:
        engine.ask(text(650))
        hit, skipped = engine.ask(text(650)), engine.ask_afresh(text(650))
    assert skipped.cached == hit.cached
    assert skipped.log_probabilities != hit.log_probabilities


def test_other_weights_adapters_and_salts_miss(tmp_path):
    model, prompt = write_model(tmp_path / "model", "llama"), text(300)
    folder, options = {"dir": str(tmp_path / "store")}, {"enable_lora": True, "max_lora_rank": 8}
    one, two = (LoRARequest(f"{n}", n, write_adapter(tmp_path / f"{n}", n)) for n in (1, 2))
    variants = [{}, {"lora": one}, {"lora": two}, {"cache_salt": "a"}, {"cache_salt": "b"}]
    time.sleep(SETTLING_NS / 1e9)
    with Engine(model, folder, **options) as engine:
        assert [engine.ask_afresh(prompt, **each).cached for each in variants] == [0] * 5
        hits = [engine.ask_afresh(prompt, **each) for each in variants]
        assert [hit.cached for hit in hits] == [256] * 5
        assert len({tuple(hit.log_probabilities) for hit in hits}) == 3
    write_adapter(tmp_path / "2", seed=3)
    with Engine(model, folder, **options) as engine:
        assert engine.ask(prompt, lora=one) == hits[1]
        assert engine.ask(prompt, lora=two).cached == 0
    write_model(tmp_path / "model", "llama", seed=1)
    with Engine(model, folder, **options) as engine:
        assert engine.ask(prompt).cached == 0


@long
def test_reloaded_weights_neither_load_nor_spoil_the_state_of_the_first(tmp_path):
    model, folder = write_model(tmp_path / "model", "llama"), {"dir": str(tmp_path / "store")}
    other = write_model(tmp_path / "other", "llama", seed=1)
    with Engine(model, folder) as engine:
        first = engine.ask(text(300))
        engine.clear()
        engine.llm.collective_rpc("reload_weights", kwargs={"weights_path": other})
        second = engine.ask_afresh(text(300))
        assert second.cached == 0 and second != first
        engine.ask(text(300, seed=1))
    with Engine(model, folder) as engine:
        assert [engine.ask(text(300, seed)).cached for seed in (0, 1)] == [256, 0]


@long
def test_damage_and_a_bucket_that_is_down_cost_only_time(tmp_path, bucket, proxy):  # noqa: F811
    model, folder = write_model(tmp_path / "model", "llama"), tmp_path / "store"
    with Engine(model, {"dir": str(folder), "shared": bucket.url}) as engine:
        computed = engine.ask(text(650))
    for file in folder.rglob("*"):
        if file.is_file() and (size := file.stat().st_size) > 80_000 and "index" not in file.name:
            with file.open("r+b") as damaged:
                damaged.seek(size // 2)
                damaged.write(b"damage")
    with Engine(model, {"dir": str(folder)}) as engine:
        assert engine.ask(text(650)) == computed
        assert engine.stats()[0].damaged_objects
        assert engine.ask_afresh(text(650)).cached == 640
    for fault in ("stop", "garble"):
        proxy.fault(fault, when=lambda request: "list-type" not in request.query)
        with Engine(model, {"shared": bucket.url}) as engine:
            assert engine.ask(text(650)) == computed
            assert engine.ask_afresh(text(650)).cached == 640
        proxy.heal()


@long
@pytest.mark.parametrize("kind", ["llama", "window", "hybrid"])
def test_requests_are_answered_rightly_under_preemption_and_aborts(tmp_path, kind):
    """Batching changes the last bits, so each answer is scored again alone, with no cache."""
    model, reply = write_model(tmp_path / "model", kind), 40
    prompts = [text(128) + text(240, seed) for seed in range(1, 5)]
    blocks = {"llama": 7, "window": 14, "hybrid": 10}[kind]
    with Engine(model, {}, num_gpu_blocks_override=blocks, max_model_len=512) as engine:
        served, answers = engine.llm.llm_engine, {}
        sampling = SamplingParams(max_tokens=reply, ignore_eos=True, logprobs=0)
        for index in range(12):
            served.add_request(str(index), {"prompt_token_ids": prompts[index % 4]}, sampling)
        requests, doomed = list(engine.core.scheduler.requests.values()), {2: 20, 5: 0, 9: 3}
        while served.has_unfinished_requests():
            answers |= {int(done.request_id): done for done in served.step() if done.finished}
            for index, tokens in [*doomed.items()]:
                if (
                    requests[index].num_computed_tokens
                    and requests[index].num_output_tokens >= tokens
                ):
                    served.abort_request([str(index)])
                    del doomed[index]
        assert len(answers) == 9
        assert any(request.num_preemptions for request in requests)
        assert engine.stats()[0].resumes

        scoring = SamplingParams(max_tokens=1, prompt_logprobs=0)
        for index, done in answers.items():
            _, tokens, chosen = answer_of(done)
            whole = {"prompt_token_ids": prompts[index % 4] + tokens}
            (scored,) = engine.llm.generate(whole, scoring, use_tqdm=False)
            alone = [next(iter(each.values())).logprob for each in scored.prompt_logprobs[-reply:]]
            assert (torch.tensor(chosen) - torch.tensor(alone)).abs().mean() < 0.05
