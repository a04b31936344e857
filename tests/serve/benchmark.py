"""Times kvstow serve against a stock llama-server, in alternating order within one run.

usage: benchmark.py CASE... [--model NAME-OR-FILE] [OPTIONS] [-- SERVER FLAGS]

restart   the first token of a conversation's next turn after both servers were restarted
resident  the first token and the speed of generation as a conversation goes on
saving    how soon a finished turn is durable, and a request that arrives during that save
crowd     memory, descriptors and threads under eight clients; give a small --ram, so that it fills

A NAME is one of tiny_models.py, or smol: random weights in the shape of SmolLM2-135M. The servers
are found as in the tests, by KVSTOW_LLAMA_SERVER and KVSTOW_PROGRAM.
"""

import argparse
import json
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

import tiny_models
from chats import message, text
from crowd import Crowd, footprint
from servers import Front, Stock, wait_for


def ask(server, messages, max_tokens):
    """Returns the seconds to the first token, tokens a second after it, and tokens read."""
    body = {"messages": messages, "temperature": 0, "max_tokens": max_tokens, "stream": True}
    body["ignore_eos"] = True
    before = server.tokens_read()
    start = time.perf_counter()
    connection, response = server.send("POST", "/v1/chat/completions", body)
    assert response.status == 200, response.read()
    times = []
    for line in response:
        if line.startswith(b"data: {"):
            delta = json.loads(line[6:])["choices"][0]["delta"]
            if delta.get("reasoning_content") or delta.get("content"):
                times.append(time.perf_counter())
    connection.close()
    speed = (len(times) - 1) / (times[-1] - times[0]) if len(times) > 1 else 0
    return times[0] - start, speed, server.tokens_read() - before


class Bench:
    def __init__(self, options, folder):
        self.options, self.folder = options, folder
        self.model = Path(options.model)
        if not self.model.exists():
            self.model = folder / "model.gguf"
            tiny_models.MODELS[options.model]().write(self.model)
        self.servers = {}
        self.messages = []

    def start(self, *names):
        room = self.options.tokens + 3 * self.options.turns * (self.options.turn_letters + 40)
        flags = ("-c", room + 256, *self.options.flags)
        own = ("--ram", self.options.ram, "--scratch", self.options.scratch)
        for name in names:
            if name == "stock":
                self.servers[name] = Stock(self.folder, self.model, *flags)
            else:
                self.servers[name] = Front(self.folder, self.model, *flags, options=own).ready()

    def stop(self):
        while self.servers:
            self.servers.popitem()[1].stop()

    def count(self, messages):
        server = self.servers["kvstow"]
        prompt = server.post("/apply-template", {"messages": messages})["prompt"]
        return len(server.post("/tokenize", {"content": prompt})["tokens"])

    def begin(self):
        system = message("system", "system", min(1000, self.options.tokens - 200))
        self.messages = [system, message("user", "first", 200)]
        while self.count(self.messages) < self.options.tokens:
            self.extend(text(len(self.messages), 200), 300)
        last = self.messages[-1]
        while last["content"] and self.count(self.messages) > self.options.tokens:
            last["content"] = last["content"][:-10]
        print(f"conversation: {self.count(self.messages)} tokens")
        ask(self.servers["kvstow"], self.messages, 1)
        start = time.perf_counter()
        self.servers["kvstow"].settle()
        seconds, stats = time.perf_counter() - start, self.servers["kvstow"].stats()
        print(f"first turn: {stats['parked_bytes'] / 1e9:.3f} GB, durable after {seconds:.2f} s")

    def extend(self, said, length=None):
        question = message("user", len(self.messages), length or self.options.turn_letters)
        self.messages += [{"role": "assistant", "content": said[:200]}, question]

    def ask_both(self, turn, max_tokens):
        names = ("stock", "kvstow") if turn % 2 else ("kvstow", "stock")
        results = {}
        for name in names:
            results[name] = ask(self.servers[name], self.messages, max_tokens)
            self.servers["kvstow"].settle()
        return results


def report(rounds):
    medians = {}
    for name in ("stock", "kvstow"):
        first, speed, read = ([one[name][i] for one in rounds] for i in range(3))
        medians[name] = statistics.median(first), statistics.median(speed)
        print(
            f"{name:7} first token {1000 * medians[name][0]:.1f} ms "
            f"({1000 * min(first):.1f} to {1000 * max(first):.1f}), "
            f"{medians[name][1]:.1f} tokens/s, read {min(read)} to {max(read)} tokens"
        )
    (stock_first, stock_speed), (first, speed) = medians.values()
    print(f"first token: {1000 * (first - stock_first):+.1f} ms, {stock_first / first:.2f}x sooner")
    if stock_speed:
        print(f"generation: {speed / stock_speed:.3f} of stock")


def restart(bench):
    rounds = []
    for turn in range(bench.options.restarts):
        bench.stop()
        bench.start("kvstow", "stock")
        bench.extend("Yes.")
        rounds.append(bench.ask_both(turn, 1))
    report(rounds)


def resident(bench):
    if "stock" not in bench.servers:
        bench.start("stock")
        ask(bench.servers["stock"], bench.messages, 1)
    rounds = []
    for turn in range(bench.options.turns):
        bench.extend("Yes.")
        rounds.append(bench.ask_both(turn, bench.options.reply_tokens))
    report(rounds)


def saving(bench):
    front = bench.servers["kvstow"]

    def next_turn():
        bench.extend("Yes.")
        return ask(front, bench.messages, 1)[0]

    def settle():
        start = time.perf_counter()
        front.settle()
        return time.perf_counter() - start

    def is_saving():
        folders = (Path(bench.options.scratch), bench.folder / "store" / "serve")
        return any(any(folder.glob("kvstow-scratch-*/*")) for folder in folders)

    calm, during, durable = [], [], []
    for _ in range(bench.options.turns):
        calm.append(next_turn())
        wait_for(is_saving, "a save")
        during.append(next_turn())
        durable.append(settle())
    print(f"durable {statistics.median(durable):.2f} s after a later turn")
    for name, times in (("with no save under way", calm), ("as a save begins", during)):
        print(f"first token {name}: {1000 * statistics.median(times):.1f} ms")


def crowd(bench):
    front = bench.servers["kvstow"]
    for seed in range(bench.options.turns):
        clients = Crowd(front, seed)
        for _ in range(4):
            clients.round()
        resident_kib, descriptors, threads = footprint(front)
        print(
            f"{front.stats()['requests']} requests: {resident_kib / 1024:.1f} MiB resident, "
            f"{descriptors} descriptors, {threads} threads"
        )


def main():
    cases = {case.__name__: case for case in (restart, resident, saving, crowd)}
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("cases", nargs="+", choices=cases)
    parser.add_argument("--model", default="smol")
    parser.add_argument("--tokens", type=int, default=8000, help="of the conversation")
    parser.add_argument("--turns", type=int, default=5)
    parser.add_argument("--restarts", type=int, default=1)
    parser.add_argument("--folder", type=Path, help="keeps the store between runs")
    parser.add_argument("--turn-letters", type=int, default=80, help="of each new question")
    parser.add_argument("--reply-tokens", type=int, default=64)
    parser.add_argument("--ram", default="8G")
    parser.add_argument("--scratch", default="/dev/shm")
    split = sys.argv.index("--") if "--" in sys.argv else len(sys.argv)
    options = parser.parse_args(sys.argv[1:split])
    options.flags = sys.argv[split + 1 :]
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(options, options.folder or Path(folder))
        try:
            bench.start("kvstow")
            bench.begin()
            for case in options.cases:
                print(f"{case}, at a load of {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores")
                cases[case](bench)
        finally:
            bench.stop()


if __name__ == "__main__":
    main()
