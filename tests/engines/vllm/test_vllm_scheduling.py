"""The connector under vLLM's real scheduler, with a model that checks every byte of its state."""

import importlib
import random
import shutil
import time
from pathlib import Path
from unittest import mock

import pytest
import torch
import vllm
from vllm.config import KVEventsConfig, SpeculativeConfig
from vllm.distributed.kv_events import BlockRemoved, BlockStored
from vllm.distributed.kv_transfer.kv_connector.v1.base import KVConnectorTransferResults
from vllm.engine.arg_utils import EngineArgs
from vllm.lora.request import LoRARequest
from vllm.multimodal.inputs import MultiModalFeatureSpec, PlaceholderRange
from vllm.v1.engine.utils import _apply_dp_identity_suffix
from vllm.v1.request import RequestStatus
from vllm.v1.worker.gpu_worker import Worker

import kvstow
from bucket import bucket, proxy  # noqa: F401
from kvstow.vllm import KvstowConnector, _identity, _loads, _pages, _prefixes
from kvstow.vllm._groups import Group
from models import write_adapter
from simulation import BLOCK, Simulation, make_group

MODELS = {
    "full": {},
    "window": {"kinds": ("window", "full")},
    "local": {"kinds": ("full", "local")},
    "hybrid": {"kinds": ("state", "full")},
    "recurrent": {"kinds": ("state",)},
    "two block sizes": {"kinds": ("wide", "window")},
}
SPECULATIVE = {f"{name}, drafts": MODELS[name] | {"drafts": 3} for name in ("full", "window")}
LAYOUTS = {
    **{name: {"layout": name} for name in ("LBHNC", "LHBNC", "BLHNC", "BLNHC", "BHLNC")},
    "split blocks": {"kernel_block": BLOCK // 2},
    "fp8": {"kinds": ("fp8",), "engine": {"kv_cache_dtype": "fp8"}},
    "mla": {"kinds": ("mla",), "ranks": 2, "replicas": 2},
}


def text(length, seed=0):
    return random.Random(seed).choices(range(1000), k=length)


def of_each(cases):
    return pytest.mark.parametrize("model", cases.values(), ids=cases)


@pytest.fixture
def start(tmp_path):
    """Each engine must end with no block in use and no hit held."""
    engines = []

    def started(**options):
        engines.append(Simulation(tmp_path, **options))
        return engines[-1]

    yield started
    try:
        for engine in engines:
            engine.lateness = 0
            engine.add([1])
            engine.run()
            engine.clear()
            assert [store.stats().open_hits for store in engine.stores()] == [0] * len(engine.ranks)
    finally:
        for engine in engines:
            engine.close()


def flush(engine):
    for store in engine.stores():
        store.flush()


@of_each(MODELS | LAYOUTS)
def test_a_prompt_is_loaded_from_ram_and_after_a_restart(start, tmp_path, model):
    first = start(**model, dir=tmp_path / "store")
    assert first.loaded(text(710)) == 0
    assert first.loaded(text(710)) == 704
    flush(first)
    assert start(**model, dir=tmp_path / "store").loaded(text(710)) == 704


@of_each(MODELS)
def test_the_next_turn_loads_the_last_reply(start, model):
    engine = start(**model, ranks=2, lateness=0.5)
    turn = engine.add(text(100), reply=301)
    engine.run()
    history = [*turn.all_token_ids, *text(50, seed=1)]
    # 0.33 keeps no recurrent state from the reply.
    keeps_reply = "state" not in engine.kinds or hasattr(turn, "skip_reading_external_kv")
    assert engine.loaded(history) == (400 // engine.page * engine.page if keeps_reply else 96)


@of_each(SPECULATIVE)
def test_the_state_of_rejected_drafts_is_never_loaded(start, model):
    engine = start(**model)
    turns = [engine.add(text(100 + seed, seed), reply=450) for seed in range(8)]
    engine.run()
    for turn in turns:
        assert engine.computed[turn.request_id] > turn.num_tokens + 100
        whole_blocks = (turn.num_tokens - 1) // BLOCK * BLOCK
        assert engine.loaded([*turn.all_token_ids, 1, 2], reply=1) == whole_blocks


@of_each({name: MODELS[name] for name in ("full", "window", "local")})
def test_a_branch_loads_what_it_shares_beyond_the_gpus_own_hit(start, model):
    engine = start(**model)
    engine.loaded(text(900))
    assert engine.loaded(text(330)) == 320
    copied = engine.figures["resumed_bytes"]
    branch = engine.add(text(645) + text(55, seed=1), reply=1)
    engine.run()
    assert engine.computed[branch.request_id] == 700 - 640
    assert engine.figures["resumed_bytes"] <= 2 * copied


@of_each(MODELS | SPECULATIVE)
@pytest.mark.parametrize("ram", ["64MiB", "600KiB"])
def test_chats_go_on_rightly_under_preemption_and_aborts(start, model, ram):
    engine = start(
        **model, blocks=16 if model is MODELS["recurrent"] else 64, ranks=2, lateness=0.6, ram=ram
    )
    choose = random.Random(2)
    chats = [engine.add(text(40) + text(30, seed), reply=60) for seed in range(1, 11)]
    turns, preemptions, aborted = 0, 0, set()
    while turns < 60:
        engine.step()
        for index, turn in enumerate(chats):
            loading = turn.status == RequestStatus.WAITING_FOR_REMOTE_KVS
            if not turn.is_finished() and choose.random() < (0.05 if loading else 0.002):
                aborted.add(turn.status)
                engine.abort(turn)
            if turn.is_finished():
                assert turn.status == RequestStatus.FINISHED_ABORTED or turn.num_output_tokens == 60
                turns, preemptions = turns + 1, preemptions + turn.num_preemptions
                history = list(turn.all_token_ids)[: 40 if turn.num_tokens > 300 else None]
                chats[index] = engine.add(history + text(20, turns + 100), reply=60)
    engine.run()
    assert engine.figures["resumes"]
    assert len(aborted) > 1
    assert preemptions or "full" not in engine.kinds


def test_a_preempted_request_loads_what_it_had_computed(start):
    engine = start(blocks=80)
    first, second = engine.add(text(300), reply=900), engine.add(text(300, seed=1), reply=500)
    engine.run()
    assert (first.num_preemptions, second.num_preemptions) == (0, 1)
    assert engine.computed[second.request_id] <= 800 + 256


@pytest.mark.parametrize("steps", range(8))
def test_an_abort_at_any_step_of_a_load_leaves_right_state(start, steps):
    engine = start(ranks=2, lateness=0.5)
    engine.loaded(text(300))
    engine.clear()
    request = engine.add(text(400), reply=20)
    for _ in range(steps):
        engine.step()
    engine.abort(request)
    engine.run()
    assert engine.loaded(text(410)) >= 288


@of_each({name: MODELS[name] for name in ("full", "hybrid")})
def test_ranks_agree_on_what_both_have(start, model):
    engine = start(**model, ranks=2)
    engine.loaded(text(330))
    worker = engine.ranks[1].connector._worker
    park, worker._pool.park = worker._pool.park, lambda tag, prompt, _, **__: park(tag, [], _)
    engine.loaded(text(650))
    assert engine.loaded(text(650)) == 320


@of_each({name: MODELS[name] for name in ("full", "window", "hybrid")})
def test_a_load_that_fails_on_one_rank_is_computed(start, model):
    engine = start(**model, ranks=2)
    engine.loaded(text(330))
    engine.clear()
    request = engine.add(text(330))
    engine.run(until=lambda: not engine.scheduler.connector._loads._unanswered)
    engine.stores()[1].purge(engine.ranks[1].connector._worker._pool.layout)
    engine.run()
    assert engine.figures["resumes_failed"] == 1
    assert engine.computed[request.request_id] == 333
    assert engine.loaded(text(330)) == 320


def test_a_bucket_that_is_too_slow_is_not_waited_for(start, bucket, proxy):  # noqa: F811
    first = start(shared=bucket.url)
    first.loaded(text(330))
    flush(first)
    second = start(shared=bucket.url, remote_timeout=600, load_timeout=0.2)
    proxy.fault("stall")
    assert second.loaded(text(330)) == 0
    proxy.heal()
    assert start(shared=bucket.url).loaded(text(330)) == 320


def test_a_deep_queue_holds_few_hits_and_is_served_in_order(start, monkeypatch):
    monkeypatch.setattr(_loads, "_MOST_LOOKUPS", 3)
    engine = start(engine={"max_num_seqs": 1})
    for seed in range(12):
        engine.loaded(text(40, seed))
    engine.clear()
    requests = [engine.add(text(40, seed), reply=1) for seed in range(6)]
    for seed in range(6, 12):
        for _ in range(3):
            engine.step()
            assert (
                engine.stores()[0].stats().open_hits <= 2 * 3
            )  # Those waiting, and those loading.
        requests.append(engine.add(text(40, seed), reply=1))
    engine.run()
    assert [*engine.computed.items()][-12:] == [(request.request_id, 8) for request in requests]


@of_each({name: MODELS[name] for name in ("full", "hybrid")})
def test_a_request_loads_what_was_parked_while_it_waited(start, model):
    engine = start(**model, blocks=30, engine={"max_num_seqs": 1})
    *_, last = [engine.add(text(330, seed), reply=1) for seed in (0, 1, 2, 0)]
    engine.run()
    assert engine.computed[last.request_id] == 10


def test_a_lone_worker_answers_a_look_up_without_a_step(start):
    engine = start()
    engine.loaded(text(330))
    engine.clear()
    hit, miss = engine.add(text(330)), engine.add(text(100, seed=1))
    engine.step()
    assert (hit.status, miss.status) == (
        RequestStatus.WAITING_FOR_REMOTE_KVS,
        RequestStatus.RUNNING,
    )


def test_a_lone_worker_reports_a_load_without_a_step(start):
    engine = start()
    engine.loaded(text(330))
    engine.clear()
    request = engine.add(text(330))
    worker, resumes = engine.ranks[0].connector, engine.stores()[0].stats().resumes
    with mock.patch.object(
        worker, "get_transfer_results", lambda ids: KVConnectorTransferResults()
    ):
        engine.run(until=request.is_finished)
    assert engine.computed[request.request_id] == 333 - 320
    assert engine.stores()[0].stats().resumes == resumes + 1


@of_each(SPECULATIVE)
def test_with_eagle_a_load_ends_where_a_hit_on_the_gpu_does(start, monkeypatch, model):
    """0.33 gives up the last block, since the draft layer's state in it rests on the next token."""
    monkeypatch.setattr(SpeculativeConfig, "use_eagle_block_drop", lambda self: True, raising=False)
    engine = start(**model)
    engine.loaded(text(330), reply=1)
    again = engine.add(text(330), reply=1)
    engine.run()
    hit = 330 - engine.computed[again.request_id]
    assert hit == (304 if vllm.__version__ < "0.35" else 320)
    assert engine.loaded(text(330), reply=1) == hit


def test_the_last_park_keeps_only_its_new_blocks_from_other_requests(start):
    engine = start()
    blocks = engine.scheduler.kv_cache_manager.block_pool
    free, request = blocks.get_num_free_blocks(), engine.add(text(512), reply=250)
    parks = engine.scheduler.connector._parks
    engine.run(until=lambda: request.num_output_tokens and not parks.is_busy())
    engine.run(until=request.is_finished)
    assert free - blocks.get_num_free_blocks() == 15
    engine.run()
    assert engine.loaded([*request.all_token_ids]) == 752


def test_salts_keep_state_apart(start):
    engine = start()
    assert [engine.loaded(text(330), cache_salt=salt) for salt in ("a", "b", None)] == [0] * 3
    assert engine.loaded(text(330), cache_salt="a") == 320


def test_a_hit_ends_before_a_picture_that_was_not_there(start):
    engine = start()
    engine.loaded(text(330))
    engine.clear()
    picture = MultiModalFeatureSpec(None, "image", "a cat", PlaceholderRange(100, 20))
    request = engine.add(text(330), mm_features=[picture])
    engine.run(until=lambda: request.num_computed_tokens)
    assert request.num_computed_tokens == 96
    engine.abort(request)


def test_an_adapter_is_known_by_its_content(start, tmp_path, monkeypatch):
    monkeypatch.setattr(_prefixes, "SETTLING_NS", -10_000_000)

    def loaded(engine):
        time.sleep(0.02)
        tokens = engine.loaded(text(330), lora_request=LoRARequest("a", 1, str(tmp_path / "a")))
        flush(engine)
        return tokens

    write_adapter(tmp_path / "a", seed=1)
    first, idle = start(dir=tmp_path / "store"), start(dir=tmp_path / "store")
    assert [loaded(first), loaded(start(dir=tmp_path / "store"))] == [0, 320]
    write_adapter(tmp_path / "a", seed=2)
    # These two may have read either version, so they share with nobody.
    assert [loaded(first), loaded(first), loaded(idle)] == [0, 320, 0]
    assert loaded(start(dir=tmp_path / "store")) == 0


def test_an_id_that_has_named_two_adapters_shares_nothing(start, tmp_path, monkeypatch):
    """vLLM goes on with the first one's weights."""
    monkeypatch.setattr(_prefixes, "SETTLING_NS", -10_000_000)
    one, two = (LoRARequest(f"{n}", 1, write_adapter(tmp_path / f"{n}", n)) for n in (1, 2))
    first = start(dir=tmp_path / "store")
    first.loaded(text(5), lora_request=one)
    first.loaded(text(330), lora_request=two)
    flush(first)
    assert start(dir=tmp_path / "store").loaded(text(330), lora_request=two) == 0


@pytest.mark.parametrize(
    "other",
    [
        {"generation": 1},
        {"layout": "LBHNC"},
        {"kernel_block": BLOCK // 2},
        {"ranks": 2},
        {"environment": "VLLM_ROCM_SHUFFLE_KV_CACHE_LAYOUT"},
        {"engine": {"seed": 5}},
        {"engine": {"hf_overrides": {"rms_norm_eps": 0.1}}},
    ],
    ids=str,
)
def test_an_engine_that_computes_other_bytes_misses(start, tmp_path, monkeypatch, other):
    first = start(dir=tmp_path / "store")
    first.loaded(text(330))
    flush(first)
    if "environment" in other:
        monkeypatch.setenv(other.pop("environment"), "1")
    assert start(dir=tmp_path / "store", **other).loaded(text(330)) == 0


@pytest.fixture
def same_everywhere(monkeypatch):
    """Takes the machine, and the defaults that transformers fills in, out of the identity."""
    monkeypatch.setenv("VLLM_SSM_CONV_STATE_LAYOUT", "SD")
    monkeypatch.setattr("platform.machine", lambda: "golden")
    monkeypatch.setattr("torch.cpu._is_amx_tile_supported", lambda: False)
    monkeypatch.setattr(_identity, "current_platform", mock.Mock(is_cpu=lambda: True))
    model = _identity._model
    monkeypatch.setattr(_identity, "_model", lambda *given: model(*given) | {"configuration": {}})


@of_each({name: MODELS[name] for name in ("full", "window", "hybrid")})
def test_what_release_0_2_stored_still_hits(start, tmp_path, same_everywhere, model):
    golden = Path(__file__).with_name("golden") / vllm.__version__
    engine = start(**model, dir=shutil.copytree(golden, tmp_path / "store"))
    assert engine.loaded(list(range(40))) == 32


def test_ranks_with_the_same_state_store_it_once(start, tmp_path):
    engine = start(**LAYOUTS["mla"], dir=tmp_path / "store")
    engine.loaded(text(330))
    flush(engine)
    assert len(engine.stores()[0].folder.list().conversations) == 1


def test_an_encrypted_folder_hits_after_a_restart(start, tmp_path):
    (tmp_path / "secret").write_bytes(bytes(range(32)))
    settings = {"dir": tmp_path / "store", "secret_file": tmp_path / "secret", "encrypt": True}
    first = start(**settings)
    first.loaded(text(330))
    flush(first)
    assert start(**settings).loaded(text(330)) == 320


def test_after_a_reset_nothing_is_shared_with_the_old_weights(start, tmp_path):
    engine = start(dir=tmp_path / "store", ranks=2)
    engine.loaded(text(330))
    engine.clear()
    waiting = engine.add(text(330))
    engine.step()
    assert engine.scheduler.reset_prefix_cache(reset_connector=True)
    engine.run()
    assert engine.computed[waiting.request_id] == 333
    assert [engine.loaded(text(330, seed=1)) for _ in range(2)] == [0, 320]
    flush(engine)
    assert start(dir=tmp_path / "store", ranks=2).loaded(text(330, seed=1)) == 0


def replace_weights():
    Worker.reload_weights(mock.MagicMock(), is_checkpoint_format=False)


def zero_weights():
    Worker.reset_weights(
        mock.Mock(**{"model_runner.get_model.return_value": torch.nn.Linear(1, 1)})
    )


@pytest.mark.parametrize("change", [replace_weights, zero_weights])
def test_weights_that_are_replaced_without_a_reset_neither_load_nor_park(start, tmp_path, change):
    engine = start(dir=tmp_path / "store")
    engine.loaded(text(330))
    engine.clear()
    found = engine.add(text(330))
    engine.run(until=lambda: not engine.scheduler.connector._loads._unanswered)
    change()
    engine.run()
    assert engine.computed[found.request_id] == 333
    assert [engine.loaded(text(330, seed)) for seed in (0, 1, 1)] == [0, 0, 0]
    flush(engine)
    later = start(dir=tmp_path / "store")
    assert [later.loaded(text(330, seed)) for seed in (0, 1)] == [320, 0]


def test_a_reset_just_before_new_weights_keeps_the_cache_on(start):
    engine = start()
    for _ in range(2):
        assert engine.scheduler.reset_prefix_cache(reset_connector=True)
        replace_weights()
        assert [engine.loaded(text(330)) for _ in range(2)] == [0, 320]
    replace_weights()
    assert engine.loaded(text(330)) == 0


def test_weights_that_are_written_during_the_start_are_refused(start, tmp_path, monkeypatch):
    def register_late(connector, tensors):
        time.sleep(0.02)
        weights.write_bytes(b"others")
        register(connector, tensors)

    (tmp_path / "model").mkdir()
    (weights := tmp_path / "model/model.safetensors").write_bytes(b"weights")
    start(engine={"load_format": "auto"})
    register = KvstowConnector.register_kv_caches
    monkeypatch.setattr(KvstowConnector, "register_kv_caches", register_late)
    with pytest.raises(kvstow.InvalidError, match=r"model\.safetensors was written while"):
        start(engine={"load_format": "auto"})


@of_each({name: MODELS[name] for name in ("full", "hybrid")})
def test_it_works_inside_a_multi_connector(start, monkeypatch, model):
    engine = start(**model, inside={"kv_load_failure_policy": "recompute"})
    assert [engine.loaded(text(330)) for _ in range(2)] == [0, 320]

    # As if another connector were sending a request's blocks, which vLLM then keeps for it.
    offers = {"ended": [(0, 1, BLOCK)]}
    monkeypatch.setattr(
        engine.scheduler.kv_cache_manager, "take_boundary_state_offloads", lambda: offers
    )
    assert engine.loaded(text(330)) == 320


def test_nothing_is_parked_beside_a_connector_that_loads_synchronously(start, monkeypatch):
    def with_a_load(scheduled):
        scheduled.has_sync_kv_loads = True
        return build(scheduled)

    engine = start()
    engine.loaded(text(330))
    build = engine.scheduler.connector.build_connector_meta
    monkeypatch.setattr(engine.scheduler.connector, "build_connector_meta", with_a_load)
    assert [engine.loaded(text(650)) for _ in range(2)] == [320, 320]


def test_replicas_of_a_dense_model_start_under_ray_and_divide_the_budget(
    start, tmp_path, monkeypatch
):
    def as_a_replica(*arguments, create=EngineArgs.create_engine_config):
        config = create(*arguments)
        _apply_dp_identity_suffix(config, 1)
        config.parallel_config.reconfigure_for_independent_dp_rank()
        return config

    monkeypatch.setattr(EngineArgs, "create_engine_config", as_a_replica)
    (tmp_path / "model").mkdir()
    (tmp_path / "model/model.safetensors").write_bytes(b"weights")
    engine = start(ranks=2, ram="96MiB", engine={"data_parallel_size": 3, "load_format": "auto"})
    assert [store.stats().ram_budget_bytes for store in engine.stores()] == [16 << 20] * 2


def test_a_request_for_the_prompts_log_probabilities_is_computed(start):
    engine = start()
    engine.loaded(text(330))
    assert engine.loaded(text(330), parameters={"prompt_logprobs": 1}) == 0


def test_a_producer_only_parks_and_a_consumer_only_loads(start, tmp_path):
    producer = start(dir=tmp_path / "store", kv_role="kv_producer")
    assert [producer.loaded(text(330)) for _ in range(2)] == [0, 0]
    flush(producer)
    consumer = start(dir=tmp_path / "store", kv_role="kv_consumer")
    assert [consumer.loaded(text(650)) for _ in range(2)] == [320, 320]


def test_events_tell_what_ram_has(start):
    published = []
    events = KVEventsConfig(enable_kv_cache_events=True, publisher="null")
    engine = start(ram="600KiB", ranks=2, engine={"kv_events_config": events})
    engine.scheduler.kv_event_publisher.publish = lambda batch: published.extend(batch.events)
    for seed in range(8):
        engine.loaded(text(330, seed), cache_salt="tenant")

    known = {"GPU": {}, "CPU": {}}
    for event in published:
        if isinstance(event, BlockStored):
            parents = [event.parent_block_hash, *event.block_hashes]
            for index, key in enumerate(event.block_hashes):
                tokens = event.token_ids[index * BLOCK : (index + 1) * BLOCK]
                known[event.medium][key] = parents[index], tokens, event.extra_keys[index]
        elif isinstance(event, BlockRemoved) and event.medium == "CPU":
            for key in event.block_hashes:
                del known["CPU"][key]
    assert known["CPU"].items() < known["GPU"].items()
    block_bytes = 2 * engine.specs[0].page_size_bytes
    assert len(known["CPU"]) * block_bytes == engine.stores()[0].stats().ram_raw_bytes > 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kinds": ("sink",)}, r"sink\.0.*SinkFullAttentionManager"),
        ({"kinds": ("state", "window")}, "recurrent layers beside sliding windows"),
        ({"engine": {"enable_prefix_caching": False}}, "--enable-prefix-caching"),
        ({"engine": {"load_format": "tensorizer"}}, 'tensorizer.*"weights"'),
        ({"inside": {}}, 'MultiConnector.*"kv_load_failure_policy": "recompute"'),
        ({"rma": "1GiB"}, "no setting 'rma'"),
        ({"ram": "much"}, "ram: .*much"),
        ({"load_timeout": "soon"}, "load_timeout"),
    ],
)
def test_the_start_refuses_by_name(start, options, message):
    with pytest.raises(kvstow.Error, match=message):
        start(**options)


def test_an_unknown_layout_is_refused_by_name():
    _, spec = make_group("full", ["layer.7"])
    halved = torch.zeros(4, 2, BLOCK, 16, dtype=torch.bfloat16)[..., :8]
    with pytest.raises(kvstow.UnsupportedError, match=r"layout of layer\.7"):
        _pages.describe("layer.7", Group({"layer.7": spec}, BLOCK), halved, 1024, "auto")


def test_an_unknown_release_is_refused_by_name(monkeypatch):
    monkeypatch.setattr("vllm.__version__", "0.34.1")
    with pytest.raises(kvstow.UnsupportedError, match=r"0\.33, 0\.35, 0\.36.*0\.34\.1"):
        importlib.reload(kvstow.vllm)
