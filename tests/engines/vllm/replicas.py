"""Data-parallel replicas. They meet at ports that PyTorch opens on every interface, so
`make test-vllm` runs this file by name, in a network namespace that has only loopback."""

import json
import time

import pytest
import torch

from test_vllm_server import chat, metric, pytestmark, served  # noqa: F401


@pytest.mark.skipif(torch.cuda.device_count() == 1, reason="each replica needs a GPU of its own")
@pytest.mark.parametrize("experts", [0, 2])
def test_a_chat_moves_between_replicas_through_the_folder(tmp_path, monkeypatch, experts):
    """The number alone makes vLLM step the replicas together, as for a mixture of experts."""
    monkeypatch.delenv("VLLM_ENABLE_V1_MULTIPROCESSING")
    monkeypatch.setenv("VLLM_CPU_SIM_MULTI_NUMA", "1")
    monkeypatch.setenv("VLLM_CPU_OMP_THREADS_BIND", "auto")
    monkeypatch.setenv("VLLM_CPU_NUM_OF_RESERVED_CPU", "0")
    overrides = f"--hf-overrides={json.dumps({'num_experts': experts})}"
    with served(tmp_path, "--data-parallel-size=2", "--api-server-count=1", overrides) as ask:
        _, hit = chat(ask), chat(ask)
        while not any(tmp_path.glob("objects/*.segment")) or any(tmp_path.glob("work/*.reserve")):
            time.sleep(0.1)
        assert hit[0] == 256
        assert chat(ask, replica=1) == hit
        assert metric(ask, "kvstow_resumes_total") == [0, 1]
        assert metric(ask, "kvstow_ram_budget_bytes") == [128 << 20] * 2
