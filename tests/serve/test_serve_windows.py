"""kvstow.exe with llama-server.exe, under Wine: `make test-windows-serve`."""

import os
import shutil
import signal
from pathlib import Path

import pytest

from chats import Client, message, opening, tokens_read_by
from servers import PATIENCE_S, WINDOWS_PROGRAM, WINDOWS_SERVER, Server, wait_for

pytestmark = pytest.mark.windows


def windows_path(path):
    return "Z:" + str(path).replace("/", "\\")


def servers_under(front):
    """Wine's processes have no parent, so the server is known by its scratch folder."""
    found = {}
    for process in Path("/proc").glob("[0-9]*"):
        try:
            line = (process / "cmdline").read_bytes().decode(errors="replace")
        except OSError:
            continue
        words = line.rstrip("\0").split("\0")
        if words[0].endswith("llama-server.exe") and front.scratch.parent.name in words[-1]:
            found[int(process.name)] = words
    return found


def behind(front):
    """The server itself, as another program on the machine would reach it."""
    (words,) = servers_under(front).values()
    server = Server.__new__(Server)
    server.port = int(words[words.index("--port") + 1])
    return server, words


def switch_and_restart(start, judge):
    client, read = Client(start(), judge), []

    def turn(messages, seed):
        messages = client.turn(messages, seed)
        client.front.settle()
        read.append(client.read)
        return messages

    first = turn(opening("a", system="shared"), "a2")
    other = turn(opening("b"), "b2")
    second = turn(first, "a3")
    turn([*first[:-1], message("user", "edited")], "e")
    assert client.front.stop() == 0
    client.front = start()
    turn(second, "a4")
    turn(other, "b3")
    turn(opening("sibling", system="shared"), "s")
    stats = client.front.stats()
    assert (stats["faults"], stats["server_restarts"]) == (0, 0) and stats["disk_hits"] >= 2
    return read


@pytest.mark.parametrize("kind", ["plain", "hybrid"])
def test_a_switch_and_a_restart_read_what_they_read_on_linux(serve, judge, tmp_path, kind):
    (tmp_path / "linux").mkdir()
    on_linux = switch_and_restart(
        lambda: serve(kind, "-np", 1, folder=tmp_path / "linux", windows=False), judge(kind)
    )
    assert switch_and_restart(lambda: serve(kind, "-np", 1), judge(kind)) == on_linux
    print(kind, on_linux)


@pytest.mark.parametrize("keys", [(), ("--api-key", "secret")], ids=str)
def test_only_kvstow_has_the_key_to_the_servers_port(serve, keys):
    front = serve("plain", *keys)
    front.key = "secret"
    assert tokens_read_by(front, opening("a")) > 400
    server, words = behind(front)
    assert words[words.index("--host") + 1] == "127.0.0.1"
    assert "--api-key" not in words
    for server.key in (None, "secret"):
        assert server.request("GET", "/slots")[0].status == 401


@pytest.fixture
def configuration():
    path = Path(os.environ["WINEPREFIX"]) / "drive_c/ProgramData/llama.cpp/config.ini"
    path.parent.mkdir(parents=True, exist_ok=True)
    yield path
    path.unlink(missing_ok=True)


@pytest.mark.parametrize("hider", ["wrapper", "config.ini"])
def test_a_key_that_kvstow_does_not_see_still_keeps_clients_out(
    launch, tmp_path, configuration, hider
):
    script = tmp_path / "start.bat"
    script.write_text(f'@"{windows_path(WINDOWS_SERVER)}" --api-key hidden %*\r\n')
    if hider == "config.ini":
        configuration.write_text("[*]\napi-key = hidden\n")
    front = launch("plain", server=script if hider == "wrapper" else None).ready()
    wait_for(lambda: "not caching" in front.log(), "the verdict")
    wait_for(front.is_healthy, "the second start")
    assert "with a random one" not in front.log()
    assert front.request("GET", "/props")[0].status == 401
    assert front.request("GET", "/props", headers={"X-Api-Key": "hidden"})[0].status == 200


def test_behind_a_wrapper_the_port_gets_a_key_until_the_wrapper_sets_its_own(launch, tmp_path):
    script, command = tmp_path / "start.bat", f'@"{windows_path(WINDOWS_SERVER)}"'
    script.write_text(f"{command} %*\r\n")
    front = launch("plain", server=script).ready()
    assert tokens_read_by(front, opening("a")) > 400
    assert behind(front)[0].request("GET", "/slots")[0].status == 401

    (process,) = servers_under(front)
    script.write_text(f"{command} --api-key hidden %*\r\n")
    os.kill(process, signal.SIGKILL)
    keyed = {"X-Api-Key": "hidden"}
    wait_for(lambda: "starting it again in" in front.log(), "the death")
    wait_for(lambda: front.request("GET", "/props", headers=keyed)[0].status == 200, "the restart")
    assert front.request("GET", "/props")[0].status in (401, 503)


def test_a_wrapper_that_drops_the_key_is_named(launch, tmp_path):
    script = tmp_path / "start.bat"
    script.write_text(f'@set LLAMA_API_KEY=\r\n@"{windows_path(WINDOWS_SERVER)}" %*\r\n')
    assert "did not get the variable" in launch("plain", server=script).ready().log()


def test_paths_and_words_in_any_script_reach_the_server(serve, judge, model, tmp_path):
    folder = tmp_path / "Zoë 東京"
    folder.mkdir()
    weights = Path(shutil.copy(model("hybrid"), folder / "модель.gguf"))
    name = 'a "b\\" 東京 \\'
    client = Client(serve(weights, "-np", 1, "--alias", name, folder=folder), judge("hybrid"))
    assert client.front.get("/v1/models")["data"][0]["id"] == name
    second = client.turn(opening("a"), "a2")
    client.chat(opening("b"))
    client.chat(second)
    assert client.front.stats()["faults"] == 0


def test_a_changed_dll_beside_the_server_is_a_miss_and_an_unread_variable_is_none(serve, tmp_path):
    server = Path(shutil.copy(WINDOWS_SERVER, tmp_path))

    def read_with(library, **environment):
        (tmp_path / "llama.dll").write_text(library)
        front = serve("plain", server=server.with_suffix(""), environment=environment)
        read = tokens_read_by(front, opening("a"))
        assert front.stop() == 0
        return read

    assert read_with("one") > 400
    assert read_with("one", LLAMA_CLOUD_API_KEY="x") <= 32
    assert read_with("one", llama_attn_rot_disable="1") > 400
    assert read_with("two") > 400


def test_a_closed_console_parks_the_slots(serve):
    closer = Path(WINDOWS_PROGRAM).with_name("close_console.exe")
    front = serve("plain", "-np", 1, "-c", 32768, starter=(closer, "--"))
    body = {"messages": opening("a"), "stream": True, "temperature": 0}
    connection, response = front.send("POST", "/v1/chat/completions", body)
    response.readline()
    front.process.stdin.close()
    front.process.wait(PATIENCE_S)
    connection.close()
    wait_for(lambda: not servers_under(front), "the server to end")
    assert tokens_read_by(serve("plain"), opening("a")) <= 32


def test_a_killed_kvstow_leaves_no_server_and_its_files_go_at_the_next_start(serve, tmp_path):
    slots = tmp_path / "slots"
    slots.mkdir()
    (slots / "mine").write_text("state")
    front = serve("plain", "--slot-save-path", slots)
    assert servers_under(front)
    front.stop(signal.SIGKILL)
    wait_for(lambda: not servers_under(front), "the server to end")
    (left,) = slots.glob("kvstow-scratch-*")
    (left / "kvstow-scratch-file").write_text("state")
    os.link(left / "kvstow-scratch-file", slots / "kvstow-scratch-file")
    assert serve("plain", "--slot-save-path", slots).stop() == 0
    assert [path.name for path in slots.iterdir()] == ["mine"]


def test_a_server_that_dies_is_started_again_on_another_port(serve, judge):
    client = Client(serve("plain"), judge("plain"))
    second = client.turn(opening("a"), "a2")
    client.front.settle()
    (process,) = servers_under(client.front)
    os.kill(process, signal.SIGKILL)
    wait_for(lambda: client.front.stats()["server_restarts"] == 1, "the restart")
    client.chat(second)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (("--host", "a.sock"), "TCP only"),
        (("--ssl-key-file", "key", "--ssl-cert-file", "certificate"), "cannot serve TLS"),
    ],
)
def test_what_windows_lacks_is_refused_with_the_cause(launch, flags, cause):
    front = launch("plain", *flags)
    assert front.process.wait(PATIENCE_S) == 3
    assert cause in front.lines()[-1]
