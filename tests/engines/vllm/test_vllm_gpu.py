"""What needs a GPU: copies on streams of their own, beside full CUDA graphs."""

import pytest

from models import KINDS, write_model
from test_vllm_engine import HAS_GPU, Engine, text

pytestmark = pytest.mark.skipif(not HAS_GPU, reason="there is no GPU")

DRAFTS = {"method": "ngram", "num_speculative_tokens": 3, "prompt_lookup_max": 2}


@pytest.mark.parametrize(
    ("kind", "arguments"),
    [
        *(pytest.param(kind, {}, id=kind) for kind in KINDS),
        pytest.param("llama", {"kv_cache_dtype": "fp8"}, id="fp8"),
        pytest.param("llama", {"speculative_config": DRAFTS}, id="drafts"),
    ],
)
def test_a_load_equals_a_hit_on_the_gpu(tmp_path, kind, arguments):
    model, prompt = write_model(tmp_path / "model", kind), text(650)
    folder = {"dir": str(tmp_path / "store")}
    with Engine(model, folder, **arguments) as first:
        assert first.ask(prompt).cached == 0
        hit = first.ask(prompt)
        assert hit.cached > len(prompt) * 0.75
        assert first.ask_afresh(prompt) == hit
    with Engine(model, folder, **arguments) as restarted:
        assert restarted.ask(prompt) == hit
