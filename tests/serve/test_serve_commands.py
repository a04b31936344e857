"""The command line around a real server: doctor, export, and the port that serve picks."""

import json
import shutil
import subprocess

import pytest

from chats import Client, opening
from servers import (
    LLAMA_SERVER,
    PATIENCE_S,
    PROGRAM,
    Server,
    is_newer,
    reserved_port,
    server_command,
    wait_for,
)

pytestmark = pytest.mark.core


def kvstow(*words):
    command = [PROGRAM, *map(str, words)]
    return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_S)


def test_an_exported_hybrid_conversation_goes_on_with_its_next_turn(serve, judge, tmp_path):
    store, file = tmp_path / "store", tmp_path / "chat.kvstow"
    client = Client(serve("hybrid"), judge("hybrid"))
    second = client.turn(opening("a"), "a2")
    assert client.front.stop() == 0
    listing = json.loads(kvstow("ls", "--dir", store, "--json").stdout)
    longest = max(listing, key=lambda conversation: conversation["tokens"])
    assert kvstow("export", "--dir", store, longest["id"], file).returncode == 0
    shutil.rmtree(store)
    assert kvstow("import", "--dir", store, file).returncode == 0
    client.front = serve("hybrid")
    client.chat(second)
    assert client.front.stats()["disk_hits"] == 1


def test_doctor_describes_what_would_be_cached(model):
    command = server_command(model("hybrid"), ("-np", 2, "--rope-freq-base", 5000))
    report = json.loads(kvstow("doctor", "--json", "--", *command).stdout)
    assert (report["cached"], report["problem"]) == (True, None)
    assert (report["model"]["kind"], report["model"]["slots"]) == ("hybrid", 2)
    assert {"name": "--rope-freq-base", "value": "5000"} in report["model"]["identity"]
    result = kvstow("doctor", "--", *command)
    assert (result.returncode, result.stderr) == (0, "")
    assert result.stdout.startswith("cached: yes, a hybrid model in 2 slots")


def test_doctor_says_why_a_command_would_not_be_cached(model, tmp_path):
    result = kvstow("doctor", "--", *server_command(model("plain"), ("--embeddings",)))
    assert result.returncode == 3
    assert result.stdout.startswith("cached: no, a server for embeddings")
    result = kvstow("doctor", "--", *server_command(tmp_path / "missing.gguf", ()))
    assert result.returncode == 3
    assert "before it was ready" in result.stdout
    assert "missing.gguf" in result.stderr


def test_doctor_tells_whether_this_build_caches_with_a_projector(model):
    command = server_command(model("swa"), ("--mmproj", model("mmproj")))
    report = json.loads(kvstow("doctor", "--json", "--", *command).stdout)
    assert report["model"]["media"] if is_newer() else "501" in report["problem"]


@pytest.fixture
def port():
    with reserved_port() as number:
        yield number


def test_without_a_port_serve_listens_on_the_one_in_the_servers_help(model, port, tmp_path):
    """The real default may be in use, so a wrapper puts another number into the real help."""
    wrapper = tmp_path / "server"
    wrapper.write_text(
        f'#!/bin/sh\n[ "$1" = --help ] || exec "{LLAMA_SERVER}" "$@"\n'
        f"\"{LLAMA_SERVER}\" --help | sed -E '/^--port /s/[0-9]+/{port}/'\n"
    )
    wrapper.chmod(0o755)
    command = [PROGRAM, "serve", "--dir", tmp_path / "store", "--", wrapper, "-m", model("plain")]
    front = Server([*command, "-c", 512, "-t", 1], tmp_path / "log")
    front.port = port
    try:
        wait_for(front.is_healthy, "kvstow")
    finally:
        assert front.stop() == 0
