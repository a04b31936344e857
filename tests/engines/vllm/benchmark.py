"""Times vLLM with kvstow, with its peers and with no connector, and checks what each answers.

Run it in an environment that has vLLM, kvstow and, for that contender, LMCache. Each contender gets
fresh engines with the same RAM budget. Several are up at once, and are timed in turn while the
others idle. docs/vllm.md describes the cases.
"""

import argparse
import contextlib
import json
import math
import multiprocessing
import os
import socket
import statistics
import subprocess
import sys
import tempfile
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from pathlib import Path

import models

# RAM, as a share of the chats' mean state. The first holds all to the end, with some to spare.
ROOMY, TIGHT = 1.4, 0.8
# Peers evict by LRU, or by ARC if their name says so.
PEERS = ("offloading-arc", "lmcache-arc", "offloading", "lmcache")
RUNS = [
    *((name, ROOMY) for name in ("offloading", "lmcache", "kvstow", "none", "kvstow-raw")),
    *((name, TIGHT) for name in ("kvstow-raw", "kvstow", *PEERS)),
]
FIRST_TOKEN_ROUNDS = 5
LLAMA_8B = {
    "hidden_size": 4096,
    "intermediate_size": 14336,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "head_dim": 128,
    "num_hidden_layers": 32,
    "vocab_size": 128256,
    "max_position_embeddings": 32768,
}
SIZES = {
    "gpu": {"long": 16129, "clients": 64, "first": 1536, "question": 64, "reply": 64, "turns": 5},
    "cpu": {"long": 1025, "clients": 12, "first": 384, "question": 120, "reply": 8, "turns": 3},
}
QUIET = {
    "VLLM_NO_USAGE_STATS": "1",
    "DO_NOT_TRACK": "1",
    "LMCACHE_TRACK_USAGE": "false",
    "VLLM_HOST_IP": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo",
}


@contextlib.contextmanager
def reserved_port():
    """A server may listen on it meanwhile, but the system gives it to nobody who asks for any."""
    with socket.socket() as keeper:
        keeper.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        keeper.bind(("127.0.0.1", 0))
        yield keeper.getsockname()[1]


@contextlib.contextmanager
def lmcache_server(ram, policy, port, http_port, log):
    flags = {
        "host": "127.0.0.1",
        "port": port,
        "http-host": "127.0.0.1",
        "http-port": http_port,
        "l1-size-gb": f"{ram / 2**30:.2f}",
        "l1-init-size-gb": math.floor(ram / 2**30) or 1,
        "eviction-policy": policy.upper(),
        "max-cpu-workers": 4,
    }
    if policy == "arc":
        # By default it keeps only 0.6 to 0.8 of its RAM full, to have room for a burst.
        flags |= {"eviction-trigger-watermark": 0.95, "eviction-ratio": 0.05}
    command = [sys.executable, "-m", "lmcache.cli.main", "server", "--disable-observability"]
    command += [f"--{name}={value}" for name, value in flags.items()]
    with subprocess.Popen(command, stdout=log, stderr=log) as server:
        try:
            yield  # The engine waits for it.
        finally:
            server.kill()


@contextlib.contextmanager
def connector(contender, ram, log):
    def of(name, settings, **more):
        return {
            "kv_connector": name,
            "kv_role": "kv_both",
            "kv_connector_extra_config": settings,
        } | more

    policy = "arc" if contender.endswith("-arc") else "lru"
    if contender == "none":
        yield None
    elif contender.startswith("offloading"):
        # The largest block that loses no token of the chats' hits.
        settings = {"cpu_bytes_to_use": ram, "block_size": 64, "eviction_policy": policy}
        yield of("OffloadingConnector", settings)
    elif contender.startswith("lmcache"):
        with (
            reserved_port() as port,
            reserved_port() as http_port,
            lmcache_server(ram, policy, port, http_port, log),
        ):
            settings = {"host": "tcp://127.0.0.1", "port": port, "eager_prefetch": True}
            settings = {f"lmcache.mp.{name}": value for name, value in settings.items()}
            module = "lmcache.integration.vllm.lmcache_mp_connector"
            yield of("LMCacheMPConnector", settings, kv_connector_module_path=module)
    else:
        yield of("", {"ram": ram, "compression": contender == "kvstow"}) | models.CONNECTOR


def send_output_to(path):
    with open(path, "a") as log:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)


def call_in_engine(function, *arguments):
    import benchmark_engine

    return getattr(benchmark_engine, function)(*arguments)


class Engine:
    """benchmark_engine.py in a process of its own. After a failure, it gives no more figures."""

    def __init__(self, contender, room, job, folder, stack):
        self.run, self.figures = (contender, room), {}
        self.log = folder / f"{contender}-{room}.log"
        log = stack.enter_context(self.log.open("a"))
        transfer = stack.enter_context(connector(contender, int(room * job["state_bytes"]), log))
        spawn = multiprocessing.get_context("spawn")
        self.process = stack.enter_context(
            ProcessPoolExecutor(1, spawn, send_output_to, [self.log])
        )
        self.last = self.process.submit(call_in_engine, "start", job | {"connector": transfer})

    def call(self, *call):
        if not self.last.exception():
            self.last = self.process.submit(call_in_engine, *call)
        return None if self.last.exception() else self.last.result()

    def stop(self):
        with contextlib.suppress(BrokenExecutor):
            self.process.submit(call_in_engine, "stop")


def measure(runs, job, folder):
    """Gives each run's figures, or None if it failed."""
    with contextlib.ExitStack() as stack:
        engines = [Engine(*run, job, folder, stack) for run in runs]
        for engine in engines:
            stack.callback(engine.stop)
        started = [engine for engine in engines if not engine.last.exception()]
        roomy = [engine for engine in started if engine.run[1] == ROOMY]
        for engine in started:
            engine.figures["chats"] = engine.call("chats")
        seeds = range(FIRST_TOKEN_ROUNDS + 1)
        rounds = [[each.call("first_token", job["long"], seed) for each in roomy] for seed in seeds]
        for engine, own in zip(roomy, zip(*rounds, strict=True), strict=True):
            engine.figures["first_token"] = summary(own) if all(own) else None
            engine.figures["unique"] = engine.call("unique")
    for engine in engines:
        if failure := engine.last.exception():
            print(f"{engine.run} failed: {failure}\nSee {engine.log}", file=sys.stderr)
        engine.log.with_suffix(".json").write_text(json.dumps(engine.figures))
    return {each.run: None if each.last.exception() else each.figures for each in engines}


def summary(rounds):
    """The first round only warms up."""
    medians = {name: statistics.median(each[name] for each in rounds[1:]) for name in rounds[0]}
    return medians | {"wrong": sum(each["wrong"] for each in rounds)}


def distance(one, other):
    """Between two answers' likeliest first tokens, which are log-probabilities by token."""
    floor = min(*one.values(), *other.values())
    return sum((one.get(key, floor) - other.get(key, floor)) ** 2 for key in one.keys() | other)


def wrong_answers(turns, reference):
    """Batching changes the last bits. But in a turn all clients ask the same question, so an answer
    must be nearer to the reference's for its own history than to that for any other."""
    return sum(
        min(range(len(right)), key=lambda other: distance(answer, right[other])) != client
        for answers, right in zip(turns, reference, strict=True)
        for client, answer in enumerate(answers)
    )


def print_table(title, rows, ratio_of, against, better):
    """`rows` are figures by contender, and each is compared with the best of those `against`."""
    print(f"\n{title}\n")
    rivals = [rows[name][ratio_of] for name in against if name in rows and not rows[name]["wrong"]]
    for name, figures in rows.items():
        shown = ", ".join(f"{key} {value:.4g}" for key, value in figures.items())
        ratio = f"{figures[ratio_of] / better(rivals):.2f}" if rivals else "   -"
        print(f"  {name:<14} {ratio}  {shown}")
    return sum(figures["wrong"] for figures in rows.values())


def report(results):
    """Gives the number of wrong answers."""

    def case(name, room):
        rows = {who: dict(each[name]) for (who, at), each in results.items() if at == room and each}
        reference = results["none", ROOMY][name].get("answers")
        for figures in rows.values() if reference else ():
            figures["wrong"] = wrong_answers(figures.pop("answers"), reference)
        return rows

    title = "First token from RAM; the ratio is to the faster peer"
    wrong = print_table(title, case("first_token", ROOMY), "ms", PEERS, min)
    for room in ROOMY, TIGHT:
        title = f"Chats, with RAM for {room} of their state; the ratio is to the better peer"
        wrong += print_table(title, case("chats", room), "turns/s", PEERS, max)
    title = "Prompts that never repeat; the ratio is to no connector"
    return wrong + print_table(title, case("unique", ROOMY), "turns/s", ["none"], max)


def plan(arguments, folder):
    import transformers

    size = SIZES[arguments.size] | ({"first": arguments.history} if arguments.history else {})
    if not (model := arguments.model):
        shape = LLAMA_8B if arguments.size == "gpu" else {}
        model = str(models.write_config(folder / "model", **shape))
    config = transformers.AutoConfig.from_pretrained(model)
    token_bytes = 4 * config.num_hidden_layers * config.num_key_value_heads * config.head_dim
    # A chat grows. Against its final size, RAM would be short only in the last turns.
    turn_tokens = size["question"] + size["reply"]
    mean_tokens = size["first"] + turn_tokens * (size["turns"] + 1) // 2
    state_bytes = size["clients"] * mean_tokens * token_bytes
    return size | {"model": model, "random": not arguments.model, "state_bytes": state_bytes}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    known = [*dict.fromkeys(name for name, _ in RUNS if name != "none")]
    parser.add_argument("contenders", nargs="*", help=f"of {', '.join(known)}; default: all")
    parser.add_argument("--model", help="with full attention; default: a Llama with random weights")
    parser.add_argument("--size", choices=SIZES, default="gpu", help="cpu only tries the script")
    parser.add_argument("--history", type=int, help="the tokens that each chat begins with")
    parser.add_argument("--out", type=Path, help="a folder for the logs and the raw figures")
    parser.add_argument("--at-once", type=int, default=3, help="engines; each takes 24 GiB of GPU")
    arguments = parser.parse_args()
    if unknown := set(arguments.contenders) - set(known):
        parser.error(f"there is no contender {min(unknown)}")
    os.environ.update(QUIET)
    folder = arguments.out or Path(tempfile.mkdtemp(prefix="kvstow-vllm-"))
    folder.mkdir(parents=True, exist_ok=True)
    job = plan(arguments, folder)
    runs = [run for run in RUNS if run[0] in ("none", *(arguments.contenders or known))]
    results = {}
    for first in range(0, len(runs), arguments.at_once):
        together = runs[first : first + arguments.at_once]
        print(*together, "...", file=sys.stderr, flush=True)
        results |= measure(together, job, folder)
    if not results["none", ROOMY]:
        return 1
    return int(report(results) > 0 or not all(results.values()))


if __name__ == "__main__":
    sys.exit(main())
