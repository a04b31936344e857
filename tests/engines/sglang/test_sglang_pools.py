"""The back end on SGLang's own host pools, without a server: for the layouts, models and faults
that its CPU mode cannot run."""

import hashlib
import importlib.metadata
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from sglang.srt.mem_cache import device_pool_info as info
from sglang.srt.mem_cache.hicache_storage import HiCacheStorageConfig, PoolHitPolicy, PoolTransfer
from sglang.srt.mem_cache.pool_host import mamba, mha, mla
from sglang.srt.runtime_context import get_context

import kvstow
from kvstow.sglang import KvstowStorage
from kvstow.sglang._release import check_release, release

PAGE, LAYERS, TOKENS = 16, 3, 256
CAPACITY = {"device_capacity_tokens": TOKENS, "start_layer": 0, "end_layer": LAYERS}
CPU = torch.device("cpu")
KEYS = [hashlib.sha256(bytes([page])).hexdigest() for page in range(20)]


def addresses(layers):
    return torch.tensor([layer.data_ptr() for layer in layers], dtype=torch.uint64)


def heads(layout="page_first", dtype=torch.bfloat16, kind=mha.MHATokenToKVPoolHost):
    k, v = (tuple(torch.zeros(LAYERS, TOKENS, 32, 64, dtype=dtype)) for _ in "kv")
    shape = {"page_size": PAGE, "head_num": 32, "head_dim": 64, "v_head_dim": 64}
    tables = {"k_data_ptrs": addresses(k), "v_data_ptrs": addresses(v)}
    buffers = info.KVBuffers(k=k, v=v, layout=info.KVBufferLayout.NHD, **tables)
    described = info.MHABufferInfo(buffers=buffers, dtype=dtype, device=CPU, **shape)
    return kind(described, 2, 0, PAGE, layout, pin_memory=False, **CAPACITY)


def latent(layout="page_first"):
    layers = tuple(torch.zeros(LAYERS, TOKENS, 1, 576, dtype=torch.bfloat16))
    described = info.MLABufferInfo(
        buffers=layers,
        data_ptrs=addresses(layers),
        layer_indices=tuple(range(LAYERS)),
        device_layer_num=LAYERS,
        page_size=PAGE,
        kv_lora_rank=512,
        qk_rope_head_dim=64,
        kv_cache_dim=576,
        dtype=torch.bfloat16,
        device=CPU,
    )
    more = {"pin_memory": False, "target_layer_num": LAYERS, **CAPACITY}
    return mla.MLATokenToKVPoolHost(described, 2, 0, PAGE, layout, **more)


def recurrent():
    conv = torch.zeros(LAYERS, 16, 32, 3, dtype=torch.bfloat16)
    described = info.MambaStateBufferInfo(temporal=torch.zeros(LAYERS, 16, 4, 64, 64), conv=(conv,))
    more = {"device_capacity": 16, "pin_memory": False, "layout": "page_first"}
    return mamba.MambaPoolHost(described, 2, 0, **more)


@pytest.fixture
def attach(tmp_path):
    """Makes a back end as SGLang does. `arguments` are the server's, and `settings` kvstow's."""
    (tmp_path / "model.safetensors").write_bytes(b"weights")
    opened = []

    def attach(pool, *, rank=(0, 1), arguments=(), **settings):
        given = {"model_path": str(tmp_path), **dict(arguments)}
        config = HiCacheStorageConfig(
            *(*rank, 0, 1, 0, 1),
            is_mla_model=isinstance(pool, mla.MLATokenToKVPoolHost),
            enable_storage_metrics=False,
            is_page_first_layout=True,
            model_name="model",
            extra_config={"ram": "16MiB", "dir": str(tmp_path / "store"), **settings},
        )
        with get_context().override_server_args():
            get_context().override("test", **given)
            opened.append(KvstowStorage(config, {}))
        opened[-1].register_mem_pool_host(pool)
        opened[-1].config = config
        return opened[-1]

    yield attach
    for storage in opened:
        storage.close()


def slots(pool, pages):
    return torch.cat([torch.arange(pool.page_size) + page * pool.page_size for page in pages])


def fill(pool):
    """With numbers that are like a model's, in fp8 where SGLang has plain bytes."""
    for buffer in getattr(pool, "get_hybrid_pool_buffer", lambda: [pool.kv_buffer])():
        typed = buffer.view(torch.float8_e4m3fn) if buffer.dtype == torch.uint8 else buffer
        typed.copy_(torch.randn(buffer.shape))
    return pool


def page_bytes(pool, pages):
    """By SGLang's copying call, which the back end does not use."""
    found = (pool.get_data_page(page * pool.page_size) for page in pages)
    return [each.view(torch.uint8).numpy().tobytes() for each in found]


@pytest.mark.parametrize(
    "make",
    [
        *(lambda layout=layout: heads(layout) for layout in ("layer_first", "page_first")),
        *(lambda layout=layout: heads(layout) for layout in ("page_first_direct", "page_head")),
        lambda: heads(dtype=torch.uint8),
        lambda: latent("layer_first"),
        latent,
        recurrent,
    ],
)
def test_pages_come_back_compressed_into_other_slots_and_touch_no_more(attach, make):
    source, destination = fill(make()), fill(make())
    before = page_bytes(destination, range(12))
    first = attach(source)
    assert first.batch_set_v1(KEYS[:3], slots(source, [5, 0, 9])) == [True] * 3
    first.store.flush()
    stats = first.store.stats()
    assert stats.disk_written_bytes < stats.parked_bytes

    second = attach(destination)
    assert second.batch_exists(KEYS) == 3
    assert second.batch_get_v1(KEYS[:4], slots(destination, [2, 11, 3, 7])) == [*[True] * 3, False]
    before[2], before[11], before[3] = page_bytes(source, [5, 0, 9])
    assert page_bytes(destination, range(12)) == before


def numbered(pool):
    values = torch.arange(pool.kv_buffer.numel()) % 251
    pool.kv_buffer.copy_(values.view(pool.kv_buffer.shape))
    return pool


def test_what_release_0_2_stored_still_hits(attach, tmp_path):
    """It wrote the folders in golden/, from the first page of a numbered pool."""
    shutil.copytree(Path(__file__).with_name("golden") / release(), tmp_path / "store")
    storage = attach(pool := latent())
    assert storage.batch_get_v1(KEYS[:1], slots(pool, [4])) == [True]
    assert page_bytes(pool, [4]) == page_bytes(numbered(latent()), [0])


def test_a_look_up_counts_up_to_the_first_gap_and_may_begin_anywhere(attach):
    storage = attach(pool := heads())
    stored = KEYS[:18] + KEYS[19:]
    assert all(storage.batch_set_v1(stored, slots(pool, range(19))))
    assert [storage.batch_exists(KEYS[first:]) for first in (0, 1, 17, 18, 19)] == [18, 17, 1, 0, 1]
    assert storage.batch_exists([]) == 0


def test_a_full_store_keeps_the_head_of_a_batch(attach):
    storage = attach(pool := heads(), ram="4MiB", dir=None)
    assert all(storage.batch_set_v1(KEYS, slots(pool, range(20))))
    assert 4 <= storage.batch_exists(KEYS) < 20


def test_a_hybrid_ends_only_where_its_states_and_windows_are(attach):
    storage = attach(pool := heads())
    storage.register_mem_host_pool_v2(states := fill(recurrent()), "mamba")
    storage.register_mem_host_pool_v2(window := heads(), "swa")
    storage.register_mem_host_pool_v2(draft := heads(), "draft")

    def transfer(name, of, pages):
        return PoolTransfer(name, slots(of, pages), keys=[KEYS[page] for page in pages])

    def ends(name, trailing=0):
        policy = PoolHitPolicy.TRAILING_PAGES if trailing else PoolHitPolicy.ALL_PAGES
        return PoolTransfer(name, keys=["placeholder"] * trailing, hit_policy=policy)

    def look_up(*transfers):
        found = storage.batch_exists_v2(KEYS, list(transfers))
        assert found.kv_hit_pages == max(found.restorable_prefix_pages, default=0)
        return found.restorable_prefix_pages

    storage.batch_set_v1(KEYS[:10], slots(pool, range(10)))
    assert look_up(ends("mamba", 1)) == []
    done = storage.batch_set_v2(
        [
            transfer("mamba", states, [3, 7, 11]),
            transfer("swa", window, [0, 1, 2, 3, 6, 7, 8]),
            transfer("draft", draft, [0, 1, 2, 3, 4, 6]),
        ]
    )
    assert done == {"mamba": [True] * 3, "swa": [True] * 7, "draft": [True] * 6}
    assert look_up(ends("mamba", 1)) == [4, 8]
    assert look_up(ends("swa", 3)) == [1, 2, 3, 4, 9]
    assert look_up(ends("draft")) == [1, 2, 3, 4, 5]
    assert look_up(ends("mamba", 1), ends("swa", 3)) == [4]

    wanted = PoolTransfer("mamba", slots(states, [0]), keys=[KEYS[7]])
    assert storage.batch_get_v2([wanted]) == {"mamba": [True]}
    assert page_bytes(states, [0]) == page_bytes(states, [7])


def test_ranks_share_latent_pages_but_neither_heads_nor_recurrent_state(attach):
    for make, shared in (latent, 1), (heads, 0):
        first, second = (attach(make(), rank=(rank, 2)) for rank in (0, 1))
        for storage in first, second:
            storage.register_mem_host_pool_v2(states := recurrent(), "mamba")
        first.batch_set_v1(KEYS[:1], torch.arange(PAGE))
        first.batch_set_v2([state := PoolTransfer("mamba", slots(states, [0]), keys=KEYS[:1])])
        first.store.flush()
        assert second.batch_exists(KEYS) == shared
        assert second.batch_get_v2([state]) == {"mamba": [False]}
        assert second.config.is_storage_writer


def test_whatever_decides_the_bytes_keeps_state_apart(attach, tmp_path, monkeypatch):
    (adapter := tmp_path / "adapter").mkdir()
    files = adapter / "adapter_model.safetensors", tmp_path / "scales.json"
    for file in files:
        file.write_text("1")
    base = {"lora_paths": [{"lora_path": str(adapter)}], "quantization_param_path": str(files[1])}

    def hits(pool=None, settings=(), **arguments):
        storage = attach(pool or heads(), arguments=base | arguments, **dict(settings))
        return storage.batch_exists(KEYS)

    first = attach(heads(), arguments=base)
    first.batch_set_v1(KEYS[:1], torch.arange(PAGE))
    first.store.flush()
    assert hits(port=1234, served_model_name="other", max_total_tokens=99, hicache_ratio=3) == 1
    assert hits(json_model_override_args='{"rope_theta": 5}') == 0
    assert hits(quantization="fp8") == hits(kv_cache_dtype="fp8_e5m2") == 0
    assert hits(speculative_draft_model_path=str(adapter)) == 0
    assert hits(heads("page_first_direct")) == hits(heads(dtype=torch.float16)) == 0
    assert hits(settings={"generation": 1}) == hits(settings={"weights": "named"}) == 0
    for file in *files, tmp_path / "model.safetensors":
        original = file.read_bytes()
        file.write_text("2")
        assert hits() == 0
        file.write_bytes(original)
        assert hits() == 1
    monkeypatch.setenv("SGLANG_AITER_KV_CACHE_LAYOUT", "vectorized_5d")
    assert hits() == 0


def test_what_is_unknown_is_refused_by_name(attach, monkeypatch):
    with pytest.raises(kvstow.InvalidError, match="no setting 'rma'"):
        attach(heads(), rma="1GiB")
    with pytest.raises(kvstow.InvalidError, match=r"load format dummy.*\"weights\""):
        attach(heads(), arguments={"load_format": "dummy"})
    with pytest.raises(kvstow.UnsupportedError, match="NewPool with the layout page_first"):
        attach(heads(kind=type("NewPool", (mha.MHATokenToKVPoolHost,), {})))
    pool = heads()
    pool.layout = "diagonal"
    with pytest.raises(kvstow.UnsupportedError, match="with the layout diagonal"):
        attach(pool)
    with pytest.raises(kvstow.UnsupportedError, match="decode context parallelism"):
        KvstowStorage(SimpleNamespace(dcp_size=2))
    for other in "0.5.22", "0.5.230", "1.1.0":
        monkeypatch.setattr(importlib.metadata, "version", lambda name, other=other: other)
        with pytest.raises(kvstow.UnsupportedError, match=f"but this is {other}"):
            check_release()
