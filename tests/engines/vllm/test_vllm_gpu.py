"""What needs a GPU: copies on streams of their own, full CUDA graphs, MLA, drafts and sleep."""

import pytest

from models import write_eagle, write_model
from test_vllm_engine import HAS_GPU, Engine, text

pytestmark = pytest.mark.skipif(not HAS_GPU, reason="there is no GPU")

DRAFTERS = {
    "ngram": lambda folder: {"prompt_lookup_max": 2},
    "draft_model": lambda folder: {"model": write_model(folder, "llama", seed=1)},
    "eagle": lambda folder: {"model": write_eagle(folder)},
}


def check_that_a_load_equals_a_hit(tmp_path, kind, **arguments):
    model, prompt = write_model(tmp_path / "model", kind), text(650)
    folder = {"dir": str(tmp_path / "store")}
    with Engine(model, folder, **arguments) as first:
        assert first.ask(prompt).cached == 0
        hit = first.ask(prompt)
        assert hit.cached > len(prompt) * 0.75
        assert first.ask_afresh(prompt) == hit
    with Engine(model, folder, **arguments) as restarted:
        assert restarted.ask(prompt) == hit


@pytest.mark.parametrize(
    ("kind", "arguments"),
    [
        *(pytest.param(kind, {}, id=kind) for kind in ("llama", "window", "hybrid")),
        pytest.param("llama", {"kv_cache_dtype": "fp8"}, id="fp8"),
        pytest.param("mla", {"attention_backend": "TRITON_MLA"}, id="mla"),
    ],
)
def test_a_load_equals_a_hit_on_the_gpu(tmp_path, kind, arguments):
    check_that_a_load_equals_a_hit(tmp_path, kind, **arguments)


@pytest.mark.parametrize("method", DRAFTERS)
def test_a_load_equals_a_hit_with_drafts(tmp_path, method):
    drafts = {"method": method, "num_speculative_tokens": 3} | DRAFTERS[method](tmp_path / "draft")
    check_that_a_load_equals_a_hit(tmp_path, "llama", speculative_config=drafts)


def test_an_engine_parks_and_loads_again_after_a_sleep(tmp_path):
    """A sleep unmaps the blocks, and the engine may wake with other weights."""
    with Engine(write_model(tmp_path / "model", "llama"), {}, enable_sleep_mode=True) as engine:
        computed, hit = engine.ask(text(650)), engine.ask(text(650))
        engine.clear()
        engine.llm.sleep()
        engine.llm.wake_up()
        assert engine.ask(text(650)) == computed
        assert engine.ask_afresh(text(650)) == hit
