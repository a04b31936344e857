"""Lets SGLang's GPU package run HiCache on a CPU, with PyTorch in place of its copy kernels."""

# ruff: noqa: E402
import multiprocessing
import os

os.environ.update(SGLANG_HOST_IP="127.0.0.1", GLOO_SOCKET_IFNAME="lo", DO_NOT_TRACK="1")
# Its other prefix tree is compiled against the one release of PyTorch that it pins.
os.environ["SGLANG_UNIFIED_RADIX_TREE_CORE_BACKEND"] = "python"
# With several ranks it would compile a kernel in the first request, which takes minutes.
os.environ["TORCHDYNAMO_DISABLE"] = "1"
# A forked server would wait for ever for the threads that OpenMP had started before the fork.
os.environ["OMP_NUM_THREADS"] = "1"

import torch

torch.cpu.Stream.synchronize = lambda self: None

from sglang.srt.distributed.device_communicators import pynccl
from sglang.srt.layers.rotary_embedding import base as rotary
from sglang.srt.mem_cache.pool_host import common, mha

# On a Mac it uses plain PyTorch too.
rotary._is_mps = True
pynccl.NCCLLibrary = None  # PyTorch brings it along, but the ranks must do without.
common._cuda_host_register = common._cuda_host_unregister = lambda *arguments, **named: None


def to_device(src_ptrs, dst_ptrs, src_indices, dst_indices, layer_id, page_size):
    pages, rows = src_indices // page_size, src_indices % page_size
    for host, device in zip(src_ptrs, dst_ptrs, strict=True):
        device[dst_indices] = host[pages, layer_id, rows].view(device.dtype)


def to_host(src_ptrs, dst_ptrs, src_indices, dst_indices, page_size):
    pages, rows = dst_indices // page_size, dst_indices % page_size
    for index, device in enumerate(src_ptrs):
        half, layer = divmod(index, len(src_ptrs) // 2)
        dst_ptrs[half][pages, layer, rows] = device[src_indices]


mha.transfer_kv_per_layer_direct_pf_lf = to_device
mha.transfer_kv_all_layer_direct_lf_pf = to_host


def clear_and_wipe(pool, clear=mha.MHATokenToKVPoolHost.clear):
    """A flush leaves the bytes where the next load puts them, which would hide a skipped load."""
    clear(pool)
    pool.kv_buffer.zero_()


mha.MHATokenToKVPoolHost.clear = clear_and_wipe

# Importing SGLang is most of a start. Forked, all servers and their processes share one import.
multiprocessing.set_start_method("fork", force=True)
multiprocessing.set_start_method = lambda *arguments, **named: None
