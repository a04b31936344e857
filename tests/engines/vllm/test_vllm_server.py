"""`vllm serve` as the manual starts it, and the benchmark at a size for a CPU."""

import contextlib
import json
import os
import re
import shlex
import signal
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

import pytest

import benchmark
from models import TRAINED
from test_vllm_engine import long
from test_vllm_engine import pytestmark as needs_kernels

pytestmark = [needs_kernels, long, pytest.mark.timeout(1800)]
MANUAL = Path(__file__).parents[3] / "docs/vllm.md"
FOR_A_CPU = (
    "--host 127.0.0.1 --enforce-eager --max-model-len 1024 --kv-cache-memory-bytes 67108864"
    " --gpu-memory-utilization 0.05 --enable-prompt-tokens-details"
)


@contextlib.contextmanager
def served(folder, *flags):
    typed = re.search(r"^vllm serve .*?'$", MANUAL.read_text(), re.M | re.S)[0]
    typed = typed.replace("\\\n", "").replace("/var/cache/kvstow", str(folder))
    _, _, _, *options = shlex.split(typed.replace("64GiB", "256MiB"))
    command = [
        sys.executable,
        "-m",
        "vllm.entrypoints.cli.main",
        "serve",
        TRAINED,
        *options,
        *flags,
    ]

    def ask(path, body=None, replica=0):
        data = body and json.dumps(body).encode()
        headers = {"Content-Type": "application/json", "X-data-parallel-rank": str(replica)}
        request = urllib.request.Request(f"http://127.0.0.1:{port}{path}", data, headers)
        with urllib.request.urlopen(request) as answer:
            return answer.read().decode()

    with benchmark.reserved_port() as port:
        server = subprocess.Popen([*command, *FOR_A_CPU.split(), f"--port={port}"], process_group=0)
        try:
            while server.poll() is None:
                with contextlib.suppress(OSError):
                    ask("/health")
                    break
                time.sleep(0.5)
            yield ask
            server.terminate()
            server.wait(120)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(server.pid, signal.SIGKILL)
            server.wait()


def metric(ask, name):
    """Its value in each replica."""
    return [
        float(each) for each in re.findall(rf"^vllm:{name}\{{.*\}} (.+)", ask("/metrics"), re.M)
    ]


def chat(ask, replica=0):
    story = "The secret word is walrus. " + "Grass is green and the sky is blue. " * 30
    messages = [{"role": "user", "content": story + "What is the secret word?"}]
    body = {"messages": messages, "max_tokens": 8, "temperature": 0, "logprobs": True}
    answer = json.loads(ask("/v1/chat/completions", body, replica))
    return answer["usage"]["prompt_tokens_details"]["cached_tokens"], answer["choices"]


def test_a_chat_survives_a_restart_and_shows_in_the_metrics(tmp_path, monkeypatch):
    monkeypatch.delenv("VLLM_ENABLE_V1_MULTIPROCESSING")
    with served(tmp_path) as ask:
        _, hit = chat(ask), chat(ask)
    assert hit[0] == 256
    with served(tmp_path) as ask:
        assert chat(ask) == hit
        assert metric(ask, "kvstow_resumes_total") == [1]
        assert metric(ask, "kvstow_resumed_bytes_total") == [256 * 23040]
        assert metric(ask, "kvstow_ram_budget_bytes") == [256 << 20]
        assert metric(ask, "external_prefix_cache_hits_total") == [256]


def test_the_benchmark_runs_and_would_notice_a_wrong_answer(tmp_path):
    command = [sys.executable, benchmark.__file__, "kvstow", "--size=cpu", f"--out={tmp_path}"]
    subprocess.run(command, check=True)
    alone, stowed = (
        json.loads((tmp_path / f"{name}-{benchmark.ROOMY}.json").read_text())["chats"]
        for name in ("none", "kvstow")
    )
    assert stowed["cached"] > alone["cached"]
    swapped = [[turn[1], turn[0], *turn[2:]] for turn in stowed["answers"]]
    assert benchmark.wrong_answers(swapped, alone["answers"]) == 2 * len(swapped)
