"""The real server with kvstow behind it. A start is slow, so each test covers several cases.

A hit from kvstow must give the tokens and the log-probabilities of a hit in SGLang's own cache.
"""

import shutil

import huggingface_hub
import pytest
import safetensors.torch
import torch
import transformers

from kvstow.sglang._release import release
from sglang_server import PAGE, Server, wait_for

PAGES = 6
HIT = PAGES * PAGE
HEAD = 2 * PAGE


@pytest.fixture
def model(tmp_path):
    """SmolLM2 in a folder whose files can be replaced."""
    folder = tmp_path / "model"
    folder.mkdir()
    for name in "config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors":
        found = huggingface_hub.hf_hub_download("HuggingFaceTB/SmolLM2-135M-Instruct", name)
        (folder / name).symlink_to(found)
    return folder


def prompt_about(model, animal):
    text = f"The secret word is {animal}. " + "Grass is green and the sky is blue. " * 12
    encode = transformers.AutoTokenizer.from_pretrained(model).encode
    return encode(text)[:HIT] + encode(" The secret word is")


def own_hit(server, prompt):
    """Reads the prompt, and gives the answer of the hit that follows in SGLang's own cache."""
    assert server.ask(prompt).cached == (0, 0)
    answer = server.ask(prompt)
    assert answer.cached == (HIT, 0)
    return answer


def check_whole_hit(server, prompt, expected):
    server.flush()
    answer = server.ask(prompt)
    assert (answer.cached, answer.output) == ((0, HIT), expected.output)


def check_partial_hit(server, prompt, expected):
    """SGLang has the head itself, and leaves those pages out of the look-up's `prefix_keys`."""
    server.flush()
    assert server.ask([*prompt[:HEAD], 7]).cached == (0, HEAD)
    answer = server.ask(prompt)
    assert (answer.cached, answer.output) == ((HEAD, HIT - HEAD), expected.output)


def stored_pages(folder, count):
    """Waits for the writes behind the engine, and gives the pages' files."""
    wait_for(lambda: len(list(folder.glob("objects/*.segment"))) == count)
    return set(folder.glob("objects/*.segment"))


def damage(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


def test_a_flush_a_partial_hit_a_restart_and_a_damaged_page(model, tmp_path):
    folder, walrus, otter = (
        tmp_path / "store",
        *(prompt_about(model, a) for a in ("walrus", "otter")),
    )
    with Server(model, tmp_path, ram="64MiB", dir=str(folder)) as server:
        of_walrus = own_hit(server, walrus)
        check_whole_hit(server, walrus, of_walrus)
        check_partial_hit(server, walrus, of_walrus)
        wait_for(lambda: server.metric("prefetch_pgs_sum") == 2 * PAGES)
        sound = stored_pages(folder, PAGES)
        assert all(path.stat().st_size < 0.8 * PAGE * 23_040 for path in sound)
        of_otter = own_hit(server, otter)
        server.flush()
        broken = min(stored_pages(folder, 2 * PAGES) - sound)
    damage(broken)

    with Server(model, tmp_path, ram="64MiB", dir=str(folder)) as server:
        check_partial_hit(server, walrus, of_walrus)
        answer = server.ask(otter)
        assert answer.cached[1] < HIT and answer.tokens == of_otter.tokens
        assert answer.log_probabilities == pytest.approx(of_otter.log_probabilities, abs=0.2)
        check_whole_hit(server, otter, server.ask(otter))
        assert server.ask(walrus, cache_salt="another tenant").cached == (0, 0)

        assert server.post("/update_weights_from_disk", model_path=str(model)).ok
        server.flush()
        assert server.ask(walrus).cached == (0, 0)
        assert "kvstow is off" in server.log.read_text()


@pytest.mark.long
def test_other_weights_under_the_same_path_miss_and_clear_leaves_the_first(model, tmp_path):
    prompt, file = prompt_about(model, "walrus"), model / "model.safetensors"
    folder = tmp_path / "store"
    with Server(model, tmp_path, dir=str(folder)) as server:
        first = own_hit(server, prompt)
        of_first = stored_pages(folder, PAGES)
    weights = safetensors.torch.load_file(file)
    weights["model.layers.3.self_attn.k_proj.weight"][5] *= 2
    file.unlink()
    safetensors.torch.save_file(weights, file, {"format": "pt"})

    with Server(model, tmp_path, dir=str(folder)) as server:
        second = own_hit(server, prompt)
        assert second.output != first.output
        check_whole_hit(server, prompt, second)
        server.flush()
        assert server.post("/hicache/storage-backend/clear").ok
        assert stored_pages(folder, PAGES) == of_first
        assert server.ask(prompt).cached == (0, 0)


@pytest.mark.long
def test_a_second_engine_hits_through_a_bucket_and_goes_on_without_it(
    model, tmp_path, bucket, proxy
):
    prompt = prompt_about(model, "walrus")
    with Server(model, tmp_path, shared=bucket.url) as server:
        expected = own_hit(server, prompt)
        wait_for(lambda: sum(size > 100_000 for size in bucket.sizes().values()) == PAGES)
    elsewhere = shutil.copytree(model, tmp_path / "elsewhere", symlinks=True)
    with Server(elsewhere, tmp_path, shared=bucket.url, remote_timeout=60) as server:
        check_partial_hit(server, prompt, expected)
        proxy.close()
        other = prompt_about(model, "otter")
        check_whole_hit(server, other, own_hit(server, other))


def tiny_model(folder, config_class, **more):
    torch.manual_seed(0)
    sizes = {"hidden_size": 128, "intermediate_size": 128, "vocab_size": 512, "head_dim": 64}
    heads = {"num_hidden_layers": 4, "num_attention_heads": 2, "num_key_value_heads": 2}
    config = config_class(**sizes, **heads, initializer_range=0.1, **more)
    transformers.AutoModelForCausalLM.from_config(config).bfloat16().save_pretrained(folder)
    return folder


NUMBERS = list(range(10, 14 + HIT))


@pytest.mark.skipif(release() == "0.5.23", reason="it keeps Gemma 2's layers in one pool")
def test_a_sliding_window_model_loads_only_its_window(tmp_path):
    layers = ["sliding_attention", "full_attention"] * 2
    window = {"sliding_window": 2 * PAGE, "layer_types": layers}
    for_the_cpu = {"hidden_act": "gelu_pytorch_tanh", "final_logit_softcapping": None}
    model = tiny_model(tmp_path / "model", transformers.Gemma2Config, **window, **for_the_cpu)
    with Server(model, tmp_path, "--skip-tokenizer-init", ram="64MiB") as server:
        expected = own_hit(server, NUMBERS)
        check_whole_hit(server, NUMBERS, expected)
        wait_for(lambda: server.metric("prefetch_pgs_sum") == PAGES + 2)
        # SGLang had freed the window of the head before it stored anything.
        server.flush()
        assert server.ask([*NUMBERS[:HEAD], 7]).cached == (0, 0)
        assert server.ask(NUMBERS).cached == (HEAD, HIT - HEAD)


@pytest.mark.long
def test_two_tensor_parallel_ranks_hit_only_what_both_have(tmp_path, monkeypatch):
    monkeypatch.setenv("SGLANG_CPU_OMP_THREADS_BIND", "0|0")
    model, folder = tiny_model(tmp_path / "model", transformers.LlamaConfig), tmp_path / "store"
    arguments = "--skip-tokenizer-init", "--tp-size=2", "--disable-custom-all-reduce"
    with Server(model, tmp_path, *arguments, ram="64MiB", dir=str(folder)) as server:
        expected = own_hit(server, NUMBERS)
        check_whole_hit(server, NUMBERS, expected)
        files = stored_pages(folder, 2 * PAGES)
    with Server(model, tmp_path, *arguments, ram="64MiB", dir=str(folder)) as server:
        check_partial_hit(server, NUMBERS, expected)
    damage(min(files))
    with Server(model, tmp_path, *arguments, ram="64MiB", dir=str(folder)) as server:
        answer = server.ask(NUMBERS)
        assert answer.cached[1] < HIT
        assert answer.log_probabilities == pytest.approx(expected.log_probabilities, abs=0.2)
