"""What needs a GPU: copies on streams of their own, beside full CUDA graphs."""

import pytest

from models import write_model
from test_vllm_engine import HAS_GPU, Engine, text

pytestmark = pytest.mark.skipif(not HAS_GPU, reason="there is no GPU")


@pytest.mark.parametrize(
    ("kind", "cache"), [("llama", "auto"), ("llama", "fp8"), ("window", "auto"), ("hybrid", "auto")]
)
def test_a_load_equals_a_hit_on_the_gpu(tmp_path, kind, cache):
    model, prompt = write_model(tmp_path / "model", kind), text(650)
    folder = {"dir": str(tmp_path / "store")}
    with Engine(model, folder, kv_cache_dtype=cache) as first:
        assert first.ask(prompt).cached == 0
        hit = first.ask(prompt)
        assert hit.cached > len(prompt) * 0.75
        assert first.ask_afresh(prompt) == hit
    with Engine(model, folder, kv_cache_dtype=cache) as restarted:
        assert restarted.ask(prompt) == hit
