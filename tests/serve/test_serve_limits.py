"""Clients that idle, stall or send too much cost others nothing, and WebSockets pass."""

import contextlib
import json
import resource
import select
import socket
import ssl
import subprocess

import pytest

import servers
from chats import GREEDY
from servers import wait_for

# Each token comes with 100 others, so the reply soon fills the buffers between the two ends.
FLOOD = {"prompt": "x", "stream": True, "temperature": 0, "n_probs": 100}


def connect(front):
    client = socket.socket()
    client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    client.settimeout(servers.PATIENCE_S)
    client.connect(("127.0.0.1", front.port))
    return client


def post_without_reading(front, body):
    client, text = connect(front), json.dumps(body)
    head = "POST /completion HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n"
    client.sendall(f"{head}Content-Length: {len(text)}\r\n\r\n{text}".encode())
    assert client.recv(12) == b"HTTP/1.1 200"
    return client


@pytest.fixture
def with_few_files(launch, monkeypatch, tmp_path):
    """Starts kvstow under a soft limit of 1,024 open files, and the given hard limit."""
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))

    def start(most):
        script = tmp_path / "limited"
        limits = f"ulimit -Sn 1024; ulimit -Hn {min(most, hard)}"
        script.write_text(f'#!/bin/sh\n{limits}; exec "{servers.PROGRAM}" "$@"\n')
        script.chmod(0o700)
        monkeypatch.setattr(servers, "PROGRAM", script)
        return launch("plain", "-np", 1).ready()

    return start


def test_a_client_that_stops_reading_frees_its_slot_and_loses_nothing(serve):
    front = serve("recurrent", "-np", 1)
    with post_without_reading(front, FLOOD | {"n_predict": 1200}) as stalled:
        assert front.post("/completion", {"prompt": "y", **GREEDY})["content"]
        reply = stalled.makefile("rb").read()
    assert len(reply) > 6 << 20
    assert reply.endswith(b"\r\n0\r\n\r\n")
    assert front.stats()["cancelled_requests"] == 0


def test_an_endless_reply_that_is_not_read_is_cancelled(serve):
    front = serve("recurrent", "-np", 1, "-c", 32768, "--timeout", 1)
    with post_without_reading(front, FLOOD):
        # Not by polling the front, which drops any request that a stall holds up for that second.
        wait_for(lambda: "/completion: cut short" in front.log(), "the request to be cancelled")
    assert front.stats()["cancelled_requests"] == 1
    assert front.post("/completion", {"prompt": "y", **GREEDY})["content"]


@pytest.mark.parametrize("most_files", [1024, 8192])
def test_a_thousand_idle_connections_keep_nobody_out(with_few_files, most_files):
    front = with_few_files(most_files)
    with contextlib.ExitStack() as stack:
        for i in range(1100):
            stack.enter_context(connect(front))
            if i % 100 == 0:
                assert front.is_healthy()
        assert front.post("/completion", {"prompt": "y", **GREEDY})["content"]
    assert front.stats()["faults"] == 0


def test_requests_beyond_the_limit_get_503_until_others_end(with_few_files):
    front = with_few_files(1024)
    unfinished = b"POST /completion HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n{"
    with contextlib.ExitStack() as stack:
        clients = [stack.enter_context(connect(front)) for _ in range(129)]
        for client in clients:
            client.sendall(unfinished)
        refused = select.select(clients, [], [], servers.PATIENCE_S)[0][0].makefile("rb").read()
    assert refused.startswith(b"HTTP/1.1 503 ")
    assert b"Too many requests" in refused
    wait_for(front.is_healthy, "room for a request")


def test_a_chunked_body_is_refused_as_it_passes_the_limit(serve):
    front = serve("plain", "-np", 1)
    chunk = b"100000\r\n" + bytes(1 << 20) + b"\r\n"
    with connect(front) as client:
        client.sendall(
            b"POST /completion HTTP/1.1\r\nHost: x\r\nTransfer-Encoding: chunked\r\n\r\n"
        )
        for _ in range(256):
            client.sendall(chunk)
        client.sendall(b"1\r\nx\r\n")
        assert client.recv(13) == b"HTTP/1.1 413 "
        with pytest.raises(ConnectionError):
            wait_for(lambda: client.sendall(chunk), "the connection to be closed")


def handshake(client, path):
    """Returns the head of the reply, and the stream that follows it."""
    key = "Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\nSec-WebSocket-Version: 13"
    upgrade = "Connection: Upgrade\r\nUpgrade: websocket"
    client.sendall(f"GET {path} HTTP/1.1\r\nHost: localhost\r\n{upgrade}\r\n{key}\r\n\r\n".encode())
    stream = client.makefile("rb")
    return b"".join(iter(stream.readline, b"\r\n")), stream


@pytest.mark.core
@pytest.mark.parametrize("path", ["/v1/realtime", "/v1/responses"])
def test_a_websocket_handshake_gets_the_servers_status(serve, stock, path):
    statuses = []
    for server in (stock("plain"), serve("plain")):
        with connect(server) as client:
            statuses.append(handshake(client, path)[0].split()[1])
    assert statuses[0] == statuses[1]
    assert server.post("/completion", {"prompt": "y", **GREEDY})["content"]


@pytest.mark.core
@pytest.mark.newer
@pytest.mark.parametrize("secure", [False, True])
def test_a_websocket_is_carried_both_ways_and_gives_the_slots_back(launch, tmp_path, secure):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    make = ["openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=localhost"]
    subprocess.run([*make, "-keyout", key, "-out", certificate], check=True, capture_output=True)
    flags = ("--ssl-key-file", key, "--ssl-cert-file", certificate) if secure else ()
    front = launch("plain", "-np", 1, *flags)
    front.port = int(wait_for(front.find_port, "kvstow's port"))
    wait_for(lambda: "kvstow: caching" in front.log(), "the cache")
    context = ssl.create_default_context(cafile=certificate)

    def attempt():
        client = connect(front)
        client = context.wrap_socket(client, server_hostname="localhost") if secure else client
        head, stream = handshake(client, "/v1/realtime")
        return head.startswith(b"HTTP/1.1 101 ") and (client, head, stream)

    # This model takes no sound, so the server says so and asks to close.
    for answers_close in (True, False):
        client, head, stream = wait_for(attempt, "the server")
        assert b"Sec-WebSocket-Accept: s3pPLMBiTxaQ9kYGzzhZRbK+xOo=" in head
        assert stream.read(2) == b"\x81\x7e"
        assert (
            "realtime"
            in json.loads(stream.read(int.from_bytes(stream.read(2), "big")))["error"]["message"]
        )
        if answers_close:
            client.sendall(b"\x88\x80" + bytes(4))
            assert stream.read().startswith(b"\x88")
    assert front.stop() == 0
