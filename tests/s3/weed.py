"""A SeaweedFS on loopback, and a client that signs its own requests, to look behind kvstow.

Run as a program, it serves until it is interrupted and prints the variables that lead to it.
"""

import contextlib
import hashlib
import hmac
import http.client
import json
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path
from urllib.parse import quote

WEED = os.environ.get("KVSTOW_WEED") or shutil.which("weed")
BUCKET = "kvstow-test"
RIGHTS = {
    "admin": ["Admin", "Read", "List", "Write"],
    "node": ["Read", "List", "Write"],
    "reader": ["Read", "List"],
    "blind": ["Read", "Write"],
}
PARTS = ["master", "volume", "filer", "s3"]
PORTS = [f"{part}.port{kind}" for part in PARTS for kind in ("", ".grpc")]


def secret_of(user):
    return hashlib.sha256(user.encode()).hexdigest()[:20] + "/Zq+"


def free_ports(count):
    with contextlib.ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in held]


def signature(secret, method, path, query, headers, region="us-east-1"):
    """Of a request whose signed headers, in lower case, are `headers`."""
    names = sorted(headers)
    lines = [f"{name}:{headers[name]}" for name in names]
    request = [method, path, query, *lines, "", ";".join(names), headers["x-amz-content-sha256"]]
    scope = [headers["x-amz-date"][:8], region, "s3", "aws4_request"]
    digest = hashlib.sha256("\n".join(request).encode()).hexdigest()
    statement = "\n".join(["AWS4-HMAC-SHA256", headers["x-amz-date"], "/".join(scope), digest])
    key = b"AWS4" + secret.encode()
    for link in [*scope, statement]:
        key = hmac.digest(key, link.encode(), "sha256")
    return key.hex()


class Weed:
    def __init__(self, folder):
        self.folder = Path(folder)
        identities = [
            {
                "name": user,
                "credentials": [{"accessKey": user, "secretKey": secret_of(user)}],
                "actions": actions,
            }
            for user, actions in RIGHTS.items()
        ]
        (self.folder / "s3.json").write_text(json.dumps({"identities": identities}))
        self.process = None
        # Another program may take a port between its choice and its use.
        for _ in range(3):
            if self._start():
                return
        raise RuntimeError("SeaweedFS did not start:\n" + self.log()[-3000:])

    def _start(self):
        self.ports = ports = dict(zip(PORTS, free_ports(len(PORTS)), strict=True))
        self.port = ports["s3.port"]
        self.endpoint = f"http://127.0.0.1:{self.port}"
        flags = {
            **ports,
            "dir": tempfile.mkdtemp(dir=self.folder),
            "ip": "127.0.0.1",
            "ip.bind": "127.0.0.1",
            "master.peers": "none",
            "master.telemetry": "false",
            "master.volumeSizeLimitMB": 4096,
            "volume.max": 32,
            "volume.minFreeSpace": 0,
            "filer.localSocket": "filer.sock",
            "s3": "true",
            "s3.config": "s3.json",
            "s3.localSocket": "s3.sock",
            "s3.port.iceberg": 0,
        }
        command = [
            os.path.abspath(WEED),
            "-logtostderr",
            "server",
            *(f"-{k}={v}" for k, v in flags.items()),
        ]
        # It ends with the tests, even if they are killed.
        command = ["setpriv", "--pdeathsig=KILL", *command]
        env = {"HOME": str(self.folder)}
        with (self.folder / "weed.log").open("w") as log:
            self.process = subprocess.Popen(
                command, cwd=self.folder, env=env, stdout=log, stderr=log
            )
        deadline = time.monotonic() + 90
        while self.process.poll() is None and time.monotonic() < deadline:
            with contextlib.suppress(OSError, http.client.HTTPException):
                if self.listening() and self._takes_objects():
                    return True
            time.sleep(0.1)
        self.stop()
        return False

    def _takes_objects(self):
        """A new master takes one object, and then holds the next until it is 15 seconds old."""
        self.request("PUT", None)
        return all(self.request("PUT", "ready", b"ready" * 1000)[0] == 200 for _ in range(3))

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
        pairs = sorted((name.replace("_", "-"), value) for name, value in parameters.items())
        query = "&".join(f"{name}={quote(str(value), safe='')}" for name, value in pairs)
        headers = {
            "host": f"127.0.0.1:{self.port}",
            "x-amz-content-sha256": hashlib.sha256(body).hexdigest(),
            "x-amz-date": time.strftime("%Y%m%dT%H%M%SZ", time.gmtime()),
        }
        headers["authorization"] = (
            f"AWS4-HMAC-SHA256 Credential=admin/{headers['x-amz-date'][:8]}/us-east-1/s3/"
            f"aws4_request, SignedHeaders={';'.join(headers)}, "
            f"Signature={signature(secret_of('admin'), method, path, query, headers)}"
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
        return (self.folder / "weed.log").read_text(errors="replace")

    def stop(self):
        self.process.kill()
        self.process.wait()
        for part in PARTS:
            port = self.ports[f"{part}.port.grpc"]
            with contextlib.suppress(OSError):
                os.unlink(f"/tmp/seaweedfs-{part}-grpc-{port}.sock")


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with tempfile.TemporaryDirectory() as scratch, contextlib.suppress(KeyboardInterrupt):
        server = Weed(scratch)
        try:
            settings = " ".join(f"{name}={value}" for name, value in server.variables().items())
            print(f"export {settings}  # s3://{BUCKET}", flush=True)
            server.process.wait()
        finally:
            server.stop()
