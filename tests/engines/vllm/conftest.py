"""Runs vLLM in the tests' process, on a GPU if there is one, and keeps it from calling anyone."""

import os

import pytest
import torch

from benchmark import QUIET

os.environ.update(QUIET, VLLM_ENABLE_V1_MULTIPROCESSING="0")
if not torch.cuda.is_available():
    os.environ.update(VLLM_TARGET_DEVICE="cpu", VLLM_CPU_OMP_THREADS_BIND="nobind")


def pytest_configure(config):
    config.addinivalue_line("markers", "long: left out of the short form, which CI runs")


@pytest.fixture(autouse=True)
def own_cache(tmp_path_factory, monkeypatch):
    """For kvstow's digests and vLLM's notes. Downloaded models stay where they are."""
    from huggingface_hub import constants

    monkeypatch.setenv("HF_HOME", constants.HF_HOME)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "cache"))


@pytest.fixture(autouse=True, scope="session")
def imported_models():
    """Or vLLM would start a process to look at each, which takes longer than the tests."""
    from vllm import ModelRegistry

    for name in ("LlamaForCausalLM", "Gemma3ForCausalLM", "Qwen3_5ForCausalLM"):
        ModelRegistry.register_model(name, ModelRegistry.models[name].load_model_cls())
