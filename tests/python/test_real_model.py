"""Real weights on the CPU, and the programs in examples/."""

import json

import torch
import transformers

from child import ROOT, run
from kvstow.transformers import PromptCache
from small_models import read

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def test_real_weights_give_bit_equal_logits(store):
    model = transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
    text = " ".join(f"Crate {number} holds {number * 7 % 31} apples." for number in range(30))
    ids = transformers.AutoTokenizer.from_pretrained(MODEL)(text, return_tensors="pt").input_ids
    prompts = PromptCache(store, model)
    _, cache = read(model, ids[:, :-9])
    assert prompts.park(ids, cache) == ids.shape[1] - 9 > 256
    resumed, tokens = prompts.resume(ids)
    rest = ids[:, tokens:]
    assert torch.equal(read(model, rest, resumed)[0], read(model, rest, cache)[0])


def printed_by(example, *arguments):
    finished = run(ROOT / "examples" / example, *arguments)
    assert finished.returncode == 0, finished.stderr
    return finished.stdout


def test_the_minimal_example_resumes():
    assert printed_by("minimal.py") == "resumed 1000 of 1003 tokens exactly\n"


def test_the_demo_reuses_every_earlier_turn_in_a_new_process_too():
    lines = printed_by("demo.py", "--days", 3, "--reply-tokens", 2).splitlines()
    for topic in ("orchard", "harbour"):
        rows = [line.split() for line in lines if line.startswith(topic)]
        prompt, reused = ([int(row[column]) for row in rows] for column in (2, 3))
        assert len(rows) == 4
        assert all(now >= before - 1 for before, now in zip(prompt[:-1], reused[1:], strict=True))
        assert {row[-1] for row in rows} == {"same"}


def test_the_benchmark_verifies_both_models():
    results = json.loads(printed_by("transformers_bench.py", "--quick", "--json"))
    assert [(each["model"], each["bit_equal"]) for each in results] == [
        ("llama", True),
        ("qwen3_next", True),
    ]
