"""Measures PromptCache against .cpu() and .cuda(), on random-weight models in bfloat16.

Each figure is a median from call to completion, the check of the weights included. Every park is
of new tokens, so that none is skipped as stored already, into a store that is warm.
"""

import argparse
import functools
import json
import statistics
import time
from collections.abc import Callable
from typing import Any

import torch
import transformers

import kvstow

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
READ_AT_ONCE = 8192
NEXT_TOKENS = 8
# Llama 3.1 8B, and the layers of Qwen3-Next 80B with 16 of its 512 experts.
MODELS: dict[str, tuple[int, dict[str, Any]]] = {
    "llama": (8192, {"vocab_size": 128256, "intermediate_size": 14336, "num_key_value_heads": 8}),
    "qwen3_next": (40960, {"num_experts": 16, "num_experts_per_tok": 2}),
}
QUICK = {"vocab_size": 512, "hidden_size": 256, "intermediate_size": 256, "num_hidden_layers": 4}
QUICK_TOKENS = 256


def synchronize() -> None:
    if DEVICE == "cuda":
        torch.cuda.synchronize()


def timed(work: Callable[[], Any]) -> tuple[Any, float]:
    """The result, and the milliseconds until the device has finished too."""
    synchronize()
    start = time.perf_counter()
    result = work()
    synchronize()
    return result, 1000 * (time.perf_counter() - start)


def tensors_of(cache: Any) -> list[torch.Tensor]:
    found = []
    for layer in cache.layers:
        found += [getattr(layer, "keys", None), getattr(layer, "values", None)]
        for table in ("conv_states", "recurrent_states"):
            found += getattr(layer, table, {}).values()
    return [tensor for tensor in found if tensor is not None]


def copies(tensors: list[torch.Tensor], device: str) -> list[torch.Tensor]:
    """.cpu() and .cuda(), which copy on a machine without a GPU too."""
    return [tensor.to(device, copy=True) for tensor in tensors]


def measure_round(prompts: Any, ids: torch.Tensor, cache: Any) -> dict[str, float]:
    parked, park = timed(lambda: prompts.park(ids, cache))
    (resumed, tokens), resume = timed(lambda: prompts.resume(ids))
    pairs = zip(tensors_of(cache), tensors_of(resumed), strict=True)
    if parked != tokens or not all(torch.equal(*pair) for pair in pairs):
        raise SystemExit("the resumed state differs")
    for tensor in tensors_of(resumed):  # The next round gets this memory.
        tensor.fill_(torch.nan)
    on_host, to_host = timed(lambda: copies(tensors_of(cache), "cpu"))
    _, to_device = timed(lambda: copies(on_host, DEVICE))
    _, check = timed(lambda: prompts.layout)
    return {"park": park, "resume": resume, "cpu": to_host, "cuda": to_device, "check": check}


def measure(name: str, *, quick: bool, rounds: int) -> dict[str, Any]:
    tokens, settings = (QUICK_TOKENS, MODELS[name][1] | QUICK) if quick else MODELS[name]
    config = transformers.AutoConfig.for_model(name, max_position_embeddings=65536, **settings)
    with torch.device(DEVICE):
        model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval()
        ids = torch.randint(rounds + 1, config.vocab_size, (1, tokens + NEXT_TOKENS))
    cache = transformers.DynamicCache(config=config)
    for piece in ids[:, :tokens].split(READ_AT_ONCE, dim=1):
        model(piece, past_key_values=cache, logits_to_keep=1)
    state_bytes = sum(tensor.nbytes for tensor in tensors_of(cache))

    budget_bytes = 2 * state_bytes + (64 << 20)
    with kvstow.Store(ram=budget_bytes) as store:
        prompts, start_ms = timed(lambda: kvstow.transformers.PromptCache(store, model))
        store.warm(budget_bytes)
        times = []
        for number in range(rounds + 1):
            other_ids = ids.clone()
            other_ids[0, 0] = number
            times.append(measure_round(prompts, other_ids, cache))
            store.purge(prompts.layout)
        prompts.park(ids, cache)
        resumed, _ = prompts.resume(ids)
    read_on = functools.partial(model, ids[:, tokens:])
    logits = [read_on(past_key_values=each).logits for each in (cache, resumed)]
    ms = {key: statistics.median(each[key] for each in times[1:]) for key in times[0]}
    return {
        "model": name,
        "device": torch.cuda.get_device_name() if DEVICE == "cuda" else "cpu",
        "tokens": tokens,
        "state_gb": state_bytes / 1e9,
        "weights_gb": sum(each.nbytes for each in model.parameters()) / 1e9,
        "start_ms": start_ms,
        **{f"{key}_ms": value for key, value in ms.items()},
        "park_speedup": ms["cpu"] / ms["park"],
        "resume_speedup": ms["cuda"] / ms["resume"],
        "bit_equal": torch.equal(*logits),
    }


REPORT = """{model} on {device}: {tokens} tokens, {state_gb:.2f} GB of state
  park   {park_ms:8.1f} ms   .cpu()  {cpu_ms:8.1f} ms   {park_speedup:.1f} times as fast
  resume {resume_ms:8.1f} ms   .cuda() {cuda_ms:8.1f} ms   {resume_speedup:.1f} times as fast
  identity of {weights_gb:.2f} GB of weights: {start_ms:.0f} ms at start, {check_ms:.1f} ms a call
  logits bit-equal: {bit_equal}"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="small models; the default on a CPU")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    quick, results = options.quick or DEVICE == "cpu", []
    for name in MODELS:
        with torch.no_grad():
            results.append(measure(name, quick=quick, rounds=2 if quick else 5))
        if not options.json:
            print(REPORT.format(**results[-1]), flush=True)
    if options.json:
        print(json.dumps(results, indent=2))
    if not all(result["bit_equal"] for result in results):
        raise SystemExit("the logits differ")


if __name__ == "__main__":
    main()
