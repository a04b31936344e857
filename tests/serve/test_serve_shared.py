"""Nodes with folders of their own, which share a bucket."""

import shutil

import pytest

from bucket import bucket, proxy  # noqa: F401
from chats import Client, message, opening, tokens_read_by
from servers import Front, wait_for

WIDE = ("-ctk", "f32", "-ctv", "f32", "-fa", "off")


@pytest.fixture
def node(model, bucket, proxy, tmp_path):  # noqa: F811
    """Each has its own copy of the model. The deadline is long unless a test is about it."""
    nodes = []

    def start(kind, *flags, timeout_ms=60000, options=(), **how):
        folder = tmp_path / f"node {len(nodes)}"
        folder.mkdir()
        weights = shutil.copy(model(kind), folder / f"copy-{len(nodes)}.gguf")
        options = ("--shared", bucket.url, "--remote-timeout", timeout_ms, *options)
        nodes.append(Front(folder, weights, *flags, options=options, **how))
        return nodes[-1].ready()

    yield start
    for front, status in [(front, front.stop()) for front in nodes]:
        assert status == 0, front.log()[-4000:]
        assert bucket.server.variables()["AWS_SECRET_ACCESS_KEY"] not in front.log()


def await_upload(front):
    front.settle()
    wait_for(lambda: front.stats()["queued_uploads"] == 0, "the upload")
    assert front.stats()["uploads_failed"] == 0


@pytest.mark.parametrize(
    ("kind", "state"),
    [("plain", ()), ("hybrid", ()), ("recurrent", ()), ("wide-hybrid", WIDE)],
    ids=str,
)
def test_a_conversation_moves_each_turn_and_only_the_new_one_is_read(node, judge, kind, state):
    elsewhere = {"LLAMA_SERVICE_HOST": "127.0.0.1", "LLAMA_ARG_THREADS_BATCH": "1"}
    nodes = [
        node(kind, "-np", 1, *state),
        node(kind, "-np", 2, "-c", 4096, *state, environment=elsewhere),
    ]
    # A node times its saves of over 8 MiB, and after one that stalled it would rather read a turn
    # than fetch it. So the wide state outgrows that only on the second node.
    messages = [message("user", "a", 200)] if state else opening("a")
    client = Client(None, judge(kind, *state))
    for turn in range(3):
        client.front = nodes[turn % 2]
        messages = client.turn(messages, turn)
        assert turn == 0 or "tokens from the bucket" in client.front.lines()[-1]
        if turn < 2:
            await_upload(client.front)
    assert [(n.stats()["remote_hits"], n.stats()["faults"]) for n in nodes] == [(1, 0), (1, 0)]
    metrics = client.front.request("GET", "/kvstow/metrics")[1].decode()
    assert "\nkvstow_remote_hits_total 1\n" in metrics


@pytest.mark.parametrize("kind", ["plain", "hybrid"])
def test_a_resident_conversation_does_not_wait_for_the_bucket(node, judge, proxy, kind):  # noqa: F811
    client = Client(node(kind, timeout_ms=10**9), judge(kind))
    first = client.turn(opening("a"), "a2")
    proxy.fault("stall")
    second = client.turn(first, "a3")
    client.chat(second)
    client.chat(second)
    client.front.settle()
    stats = client.front.stats()
    assert stats["queued_uploads"] > 0
    assert stats["remote_outages"] == 0
    proxy.heal()


def test_an_outage_fails_nothing_and_the_uploads_follow_it(node, judge, proxy):  # noqa: F811
    proxy.fault("stall")
    client = Client(node("hybrid", "-np", 1, timeout_ms=1000), judge("hybrid"))
    second = client.turn(opening("a"), "a2")
    client.chat(opening("b"))
    client.chat(second)
    client.front.settle()
    stats = client.front.stats()
    assert (stats["remote_down"], stats["remote_outages"], stats["faults"]) == (1, 1, 0)
    assert min(stats["queued_uploads"], stats["disk_used_bytes"]) > 0
    proxy.heal()
    await_upload(client.front)
    first, client.front = client.front, node("hybrid")
    client.chat(second)

    proxy.fault("stop")
    tokens_read_by(first, opening("c"))
    assert first.stop() == 0
    assert "all is on disk, but not in the bucket" in first.log()
    proxy.heal()


def test_a_download_that_stalls_leaves_what_the_node_has(node, judge, proxy):  # noqa: F811
    client = Client(node("hybrid", "-np", 1, timeout_ms=1000), judge("hybrid"))
    second = client.turn(opening("a"), "a2")
    client.chat(opening("b"))
    other = node("hybrid")
    third = [*second, message("assistant", "reply"), message("user", "a3")]
    tokens_read_by(other, third)
    await_upload(other)
    proxy.fault("stall-body", when="get")
    client.chat(third)
    assert client.front.stats()["remote_hits"] == 0
    proxy.heal()


def test_another_salt_model_or_secret_is_a_miss(node, tmp_path):
    def with_secret(secret):
        (tmp_path / secret).write_text(secret)
        return {"options": ("--secret-file", tmp_path / secret)}

    first = node("plain", **with_secret("ours"))
    tokens_read_by(first, opening("a"))
    assert first.stop() == 0
    assert tokens_read_by(node("plain-other", **with_secret("ours")), opening("a")) > 420
    assert tokens_read_by(node("plain", **with_secret("theirs")), opening("a")) > 420
    second = node("plain", **with_secret("ours"))
    assert tokens_read_by(second, opening("a"), cache_salt="other") > 420
    assert tokens_read_by(second, opening("a")) <= 32
