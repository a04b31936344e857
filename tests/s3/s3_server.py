"""An S3 server on loopback, and a client that signs its own requests, to look behind kvstow.

Each server has the users admin, node (who may do all that kvstow does), reader and blind (who may
not list).
"""

import contextlib
import hashlib
import hmac
import http.client
import os
import shutil
import socket
import subprocess
import time
from pathlib import Path
from urllib.parse import quote

BUCKET = "kvstow-test"


def find_program(name):
    path = os.environ.get(f"KVSTOW_{name.upper()}") or shutil.which(name)
    return path and os.path.abspath(path)


def secret_of(user):
    return hashlib.sha256(user.encode()).hexdigest()[:20] + "/Zq+"


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def free_ports(count):
    with contextlib.ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in held]


def signature(secret, method, path, query, headers, region="us-east-1", service="s3"):
    """Of a request whose signed headers, in lower case, are `headers`."""
    names = sorted(headers)
    lines = [f"{name}:{headers[name]}" for name in names]
    request = [method, path, query, *lines, "", ";".join(names), headers["x-amz-content-sha256"]]
    scope = [headers["x-amz-date"][:8], region, service, "aws4_request"]
    digest = hashlib.sha256("\n".join(request).encode()).hexdigest()
    statement = "\n".join(["AWS4-HMAC-SHA256", headers["x-amz-date"], "/".join(scope), digest])
    key = b"AWS4" + secret.encode()
    for link in [*scope, statement]:
        key = hmac.digest(key, link.encode(), "sha256")
    return key.hex()


class Server:
    """A kind of server has a `name` and a `program`. Its `_command` chooses `port` and gives the
    arguments and variables, and its `_set_up` makes the bucket and says whether all is ready."""

    def __init__(self, folder):
        self.folder = Path(folder)
        # Another program may take a port between its choice and its use.
        for _ in range(3):
            if self._start():
                return
        raise RuntimeError(f"{self.name} did not start:\n" + self.log()[-3000:])

    def _start(self):
        arguments, variables = self._command()
        self.endpoint = f"http://127.0.0.1:{self.port}"
        # It ends with the tests, even if they are killed.
        command = ["setpriv", "--pdeathsig=KILL", self.program, *arguments]
        env = {"HOME": str(self.folder), **variables}
        with (self.folder / "server.log").open("w") as log:
            self.process = subprocess.Popen(
                command, cwd=self.folder, env=env, stdout=log, stderr=log
            )
        deadline = time.monotonic() + 90
        while self.process.poll() is None and time.monotonic() < deadline:
            with contextlib.suppress(OSError, http.client.HTTPException):
                if self.listening() and self._set_up():
                    return True
            time.sleep(0.1)
        self.stop()
        return False

    def sockets(self):
        """The process's TCP and UDP sockets: (local address, remote address, state), in hex."""
        own = set()
        for path in Path(f"/proc/{self.process.pid}/fd").iterdir():
            with contextlib.suppress(OSError):
                own.add(os.readlink(path))
        tables = [Path("/proc/net", name) for name in ("tcp", "tcp6", "udp", "udp6")]
        rows = [row.split() for t in tables if t.exists() for row in t.read_text().splitlines()[1:]]
        return [tuple(row[1:4]) for row in rows if f"socket:[{row[9]}]" in own]

    def listening(self):
        return (f"0100007F:{self.port:04X}", "00000000:0000", "0A") in self.sockets()

    def request(self, method, key, body=b"", **parameters):
        """The status and the body. A key of None is the bucket itself."""
        path = quote(f"/{BUCKET}" + ("" if key is None else f"/{key}"))
        return self.request_path(method, path, body, **parameters)

    def request_path(self, method, path, body=b"", service="s3", **parameters):
        pairs = sorted((name.replace("_", "-"), value) for name, value in parameters.items())
        query = "&".join(f"{name}={quote(str(value), safe='')}" for name, value in pairs)
        headers = {
            "host": f"127.0.0.1:{self.port}",
            "x-amz-content-sha256": hashlib.sha256(body).hexdigest(),
            "x-amz-date": time.strftime("%Y%m%dT%H%M%SZ", time.gmtime()),
        }
        if service == "sts":
            headers = {"content-type": "application/x-www-form-urlencoded", **headers}
        signed = signature(secret_of("admin"), method, path, query, headers, service=service)
        headers["authorization"] = (
            f"AWS4-HMAC-SHA256 Credential=admin/{headers['x-amz-date'][:8]}/us-east-1/"
            f"{service}/aws4_request, SignedHeaders={';'.join(headers)}, "
            f"Signature={signed}"
        )
        with contextlib.closing(
            http.client.HTTPConnection("127.0.0.1", self.port, timeout=30)
        ) as link:
            link.request(method, f"{path}?{query}" if query else path, body, headers)
            answer = link.getresponse()
            return answer.status, answer.read()

    def variables(self, user="node"):
        return {
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_ACCESS_KEY_ID": user,
            "AWS_SECRET_ACCESS_KEY": secret_of(user),
        }

    def log(self):
        return (self.folder / "server.log").read_text(errors="replace")

    def stop(self):
        self.process.kill()
        self.process.wait()
