"""Runs llama-server for tests and benchmarks, alone or behind kvstow, on loopback."""

import contextlib
import functools
import http.client
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PROGRAM = os.path.abspath(os.environ.get("KVSTOW_PROGRAM") or ROOT / "build" / "kvstow")
LLAMA_SERVER = os.environ.get("KVSTOW_LLAMA_SERVER") or shutil.which("llama-server")
# With these, kvstow and its server run under Wine. The stock servers that judge them stay Linux's.
WINDOWS_PROGRAM = os.environ.get("KVSTOW_WINDOWS_PROGRAM")
WINDOWS_SERVER = os.environ.get("KVSTOW_WINDOWS_SERVER")
TRAINED_MODEL = os.environ.get("KVSTOW_TRAINED_MODEL")
PATIENCE_S = 120


@functools.cache
def is_newer():
    """Whether the server saves media, checkpoints and draft state, unlike build 9222."""
    # The flag came in between, and `--version` gives no build number outside a Git checkout.
    return bool(LLAMA_SERVER) and b"--allow-unauthenticated-tools" in subprocess.check_output(
        [LLAMA_SERVER, "--help"], stderr=subprocess.DEVNULL
    )


def wait_for(condition, what, patience_s=PATIENCE_S):
    deadline = time.monotonic() + patience_s
    while not (result := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.02)
    return result


@contextlib.contextmanager
def reserved_port():
    """A server may listen on it meanwhile, but the system gives it to nobody who asks for any."""
    with socket.socket() as keeper:
        keeper.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        keeper.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        keeper.bind(("127.0.0.1", 0))
        yield keeper.getsockname()[1]


class UnixConnection(http.client.HTTPConnection):
    def __init__(self, path):
        super().__init__("localhost", timeout=PATIENCE_S)
        self.socket_path = str(path)

    def connect(self):
        self.sock = socket.socket(socket.AF_UNIX)
        self.sock.settimeout(self.timeout)
        self.sock.connect(self.socket_path)


class Server:
    """A process that answers HTTP, with its output in a file."""

    key = None
    prefix = ""
    port = None
    stop_signal = signal.SIGTERM

    def __init__(self, command, log_path, environment=None, stdin=None):
        self.log_path = log_path
        with open(log_path, "wb") as log:
            self.process = subprocess.Popen(
                [str(word) for word in command],
                stdin=stdin,
                stdout=log,
                stderr=log,
                env=os.environ | (environment or {}),
            )

    def log(self):
        return self.log_path.read_text(errors="replace")

    def connect(self):
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=10 * PATIENCE_S)

    def send(self, method, path, body=None, headers=None):
        """Returns the open connection and the response, whose body is still to be read."""
        if isinstance(body, dict | list):
            body = json.dumps(body)
        if headers is None:
            headers = {"Authorization": f"Bearer {self.key}"} if self.key else {}
        connection = self.connect()
        try:
            connection.request(method, self.prefix + path, body, headers)
            return connection, connection.getresponse()
        except BaseException:
            connection.close()
            raise

    def request(self, method, path, body=None, headers=None):
        connection, response = self.send(method, path, body, headers)
        try:
            return response, response.read()
        finally:
            connection.close()

    def get(self, path):
        response, body = self.request("GET", path)
        assert response.status == 200, body
        return json.loads(body)

    def post(self, path, body, headers=None):
        response, reply = self.request("POST", path, body, headers)
        assert response.status == 200, reply
        return json.loads(reply)

    def is_healthy(self):
        assert self.process.poll() is None, self.log()
        try:
            return self.request("GET", "/health")[0].status == 200
        except (OSError, http.client.HTTPException):
            return False

    def tokens_read(self):
        """Every prompt token that the model has read, for kvstow's own requests too."""
        text = self.request("GET", "/metrics")[1].decode()
        return int(float(re.search(r"^llamacpp:prompt_tokens_total (\S+)", text, re.M)[1]))

    def stop(self, number=None):
        if self.process.poll() is None:
            self.process.send_signal(number or self.stop_signal)
        try:
            return self.process.wait(PATIENCE_S)
        finally:
            self.process.kill()


def server_command(model, flags, server=LLAMA_SERVER):
    defaults = {"-t": 1, "-c": 8192}
    words = [word for pair in defaults.items() if pair[0] not in flags for word in pair]
    words += ["--metrics"]
    return [server, *(["-m", model] if model else []), *words, *flags]


class Stock(Server):
    def __init__(self, folder, model, *flags, environment=None):
        with reserved_port() as self.port:
            command = server_command(model, ("--port", self.port, *flags))
            super().__init__(command, folder / f"stock-{time.monotonic_ns()}.log", environment)
            wait_for(self.is_healthy, "the server")


class Front(Server):
    """kvstow serve. Its store, its socket and its scratch files are all in `folder`.

    `launcher` goes before the server's command, and `starter` before kvstow's.
    """

    def __init__(
        self,
        folder,
        model,
        *flags,
        options=(),
        environment=None,
        launcher=(),
        starter=(),
        server=None,
        windows=bool(WINDOWS_PROGRAM),
    ):
        self.scratch = folder / "scratch"
        self.scratch.mkdir(exist_ok=True)
        own = ["--dir", folder / "store", *options]
        own += [] if "--scratch" in options else ["--scratch", self.scratch]
        own += [] if "--ram" in options else ["--ram", "512M"]
        server = server or (WINDOWS_SERVER if windows else LLAMA_SERVER)
        child = server_command(model, ("--port", 0, *flags), server)
        program = [*starter, PROGRAM]
        if windows:
            program = ["wine", *starter, WINDOWS_PROGRAM.replace("/", "\\")]
            self.stop_signal = signal.SIGINT  # Wine makes Ctrl-C of it.
        command = [*program, "serve", *own, "--", *launcher, *child]
        log_path = folder / f"front-{time.monotonic_ns()}.log"
        super().__init__(command, log_path, environment, subprocess.PIPE if starter else None)

    def find_port(self):
        assert self.process.poll() is None, self.log()
        found = re.search(r"kvstow: listening on https?://127.0.0.1:(\d+)\s", self.log())
        return found and found[1]

    def ready(self):
        self.port = int(wait_for(self.find_port, "kvstow's port"))
        wait_for(self.is_healthy, "kvstow")
        return self

    def stats(self):
        return self.get("/kvstow/stats")

    def settle(self):
        """Waits until all that the slots hold is on disk."""

        def is_settled():
            stats = self.stats()
            return stats["unparked_slots"] == 0 and stats["queued_writes"] == 0

        wait_for(is_settled, "the slots to be parked")

    def child(self):
        listing = ["ps", "-A", "-o", "pid=,ppid="]
        pairs = map(str.split, subprocess.check_output(listing, text=True).splitlines())
        (child,) = [int(pid) for pid, parent in pairs if int(parent) == self.process.pid]
        return child

    def lines(self):
        return [line for line in self.log().splitlines() if "kvstow: " in line]
