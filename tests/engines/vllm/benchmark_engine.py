"""One engine of benchmark.py, which calls `start`, the cases and `stop` in this process."""

import random
import statistics
import time

import torch
from vllm import LLM, SamplingParams

UNIQUE_ROUNDS = 4

llm, job = None, None


class WorkerCalls:
    """vLLM adds these to its workers."""

    @torch.no_grad()
    def draw_weights(self):
        """vLLM's own random weights are so small that the output hardly depends on the state."""
        torch.manual_seed(0)
        for name, weight in self.get_model().named_parameters():
            if weight.dim() == 1:
                weight.fill_(1)
            else:
                weight.normal_(0, 1 if "embed" in name else weight.shape[1] ** -0.5)

    def wipe_blocks(self):
        """Or a load that did nothing could find the old state still in place."""
        for tensor in self.model_runner.kv_caches:
            tensor.zero_()
        if not tensor.is_cpu:
            torch.accelerator.synchronize()


def text(length, seed):
    return random.Random(str(seed)).choices(range(10, 1000), k=length)


def sampling(tokens):
    return SamplingParams(
        temperature=0, max_tokens=tokens, ignore_eos=True, logprobs=20, detokenize=False
    )


def first_choices(output):
    return {token: each.logprob for token, each in output.outputs[0].logprobs[0].items()}


def clear():
    """Some connectors store only while the engine has work."""
    for _ in range(100):
        llm.generate({"prompt_token_ids": [5, 6]}, sampling(2), use_tqdm=False)
        time.sleep(0.1)
        if llm.reset_prefix_cache():
            llm.collective_rpc("wipe_blocks")
            return
    raise RuntimeError("the connector does not let go of its blocks")


def compression():
    levels = {metric.name: getattr(metric, "value", 0) for metric in llm.get_metrics()}
    stored = levels.get("vllm:kvstow_ram_stored_bytes")
    return {"compression": levels["vllm:kvstow_ram_raw_bytes"] / stored} if stored else {}


def first_token(length, seed):
    """A load is right only if it gives exactly what a hit in the GPU's own cache gives."""

    def ask(prompt):
        began = time.perf_counter()
        (output,) = llm.generate({"prompt_token_ids": prompt}, sampling(1), use_tqdm=False)
        return (time.perf_counter() - began) * 1000, (
            output.num_cached_tokens,
            first_choices(output),
        )

    prompt = text(length, ("long", seed))
    miss, hit = ask(prompt), ask(prompt)
    clear()
    again = ask(prompt)
    clear()
    wrong = again[1] != (hit if job["connector"] else miss)[1]
    return {
        "ms": again[0],
        "miss ms": miss[0],
        "GPU hit ms": hit[0],
        "wrong": wrong,
    } | compression()


def converse(prompts, reply):
    """`prompts` has a list for each turn. A client sends its next when its last is answered."""
    engine, sent, waits, cached = llm.llm_engine, {}, [], 0
    answers = [[None] * len(turn) for turn in prompts]

    def send(turn, client):
        sent[f"{turn} {client}"] = time.perf_counter()
        prompt = {"prompt_token_ids": prompts[turn][client]}
        engine.add_request(f"{turn} {client}", prompt, sampling(reply))

    began = time.perf_counter()
    for client in range(len(prompts[0])):
        send(0, client)
    while engine.has_unfinished_requests():
        for output in engine.step():
            turn, client = map(int, output.request_id.split())
            if output.outputs[0].token_ids and answers[turn][client] is None:
                waits.append(time.perf_counter() - sent[output.request_id])
                answers[turn][client] = first_choices(output)
                cached += output.num_cached_tokens
            if output.finished and turn + 1 < len(prompts):
                send(turn + 1, client)
    figures = {
        "turns/s": len(waits) / (time.perf_counter() - began),
        "p99 first token ms": 1000 * statistics.quantiles(waits, n=100, method="inclusive")[-1],
        "cached": cached / sum(len(prompt) for turn in prompts for prompt in turn),
        "answers": answers,
    }
    clear()
    return figures | compression()


def chats():
    """The histories have scripted replies, so that every contender gets the same prompts."""
    histories = [text(job["first"], ("first", client)) for client in range(job["clients"])]
    prompts = []
    for turn in range(job["turns"]):
        prompts.append([history + text(job["question"], turn) for history in histories])
        histories = [prompt + text(job["reply"], ("reply", turn)) for prompt in prompts[-1]]
    return converse(prompts, job["reply"])


def unique():
    prompts = [
        [text(job["first"], ("unique", turn, client)) for client in range(job["clients"])]
        for turn in range(UNIQUE_ROUNDS)
    ]
    return converse(prompts, job["reply"])


def start(given):
    global llm, job
    job = given
    llm = LLM(
        job["model"],
        load_format="dummy" if job["random"] else "auto",
        skip_tokenizer_init=True,
        enforce_eager=not torch.accelerator.is_available(),
        max_model_len=job["long"] + 127,
        # With fewer, vLLM would make no CUDA graphs for the steps in which a turn begins.
        max_num_seqs=256,
        kv_cache_memory_bytes=job["state_bytes"] // 3,
        gpu_memory_utilization=0.1,
        disable_log_stats=False,
        worker_extension_cls="benchmark_engine.WorkerCalls",
        kv_transfer_config=job["connector"],
    )
    if job["random"]:
        llm.collective_rpc("draw_weights")
    # Kernels are loaded or compiled on first use.
    converse([[text(job["question"], ("warm", each)) for each in range(job["clients"])]], 8)
    first_token(job["first"], "warm")


def stop():
    if llm:
        llm.llm_engine.engine_core.shutdown()
