"""kvstow doctor and kvstow bench with --shared."""

import email.utils
import json
import os
import signal
import subprocess
import time

import pytest

from fault_proxy import Answer, error
from s3_server import secret_of
from s3_table import BUILD

PROGRAM = os.environ.get("KVSTOW_PROGRAM", BUILD / "kvstow")
USAGE, FAILURE = 2, 3
BENCH = ["bench", "--quick", "--backend=host", "--case=shared"]


def run(*words, code=0, **variables):
    env = {**os.environ, **variables}
    done = subprocess.run([PROGRAM, *words], capture_output=True, text=True, env=env)
    shown = done.stdout + done.stderr
    assert done.returncode == code, shown
    assert secret_of("node")[:8] not in shown
    return done


def problems(url, **variables):
    done = run("doctor", "--pin=0", "--json", "--shared", url, code=FAILURE, **variables)
    shared = json.loads(done.stdout)["shared"]
    assert not shared["usable"]
    return {check["name"]: check["problem"] for check in shared["checks"] if check["problem"]}


def test_doctor_tries_every_call_and_leaves_nothing(bucket, proxy):
    shown = run("doctor", "--pin=0", "--shared", bucket.url).stdout
    assert f"{bucket.url}: usable\n  settings: ok\n  write: ok\n" in shown
    kinds = [request.kind for request in proxy.requests]
    assert list(dict.fromkeys(kinds)) == ["put", "get", "list", "copy", "delete"]
    # Only a read is sent again when it is slow.
    assert [kinds.count(kind) for kind in ("put", "copy", "delete")] == [1, 1, 1]
    assert bucket.sizes() == {}


@pytest.mark.parametrize(
    ("variables", "check", "words"),
    [
        ({"AWS_ACCESS_KEY_ID": "nobody"}, "write", "check AWS_ACCESS_KEY_ID"),
        ({"AWS_SECRET_ACCESS_KEY": secret_of("node") + "x"}, "list", "check AWS_SECRET_ACCESS_KEY"),
        ({"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": ""}, "settings", "no S3 credentials"),
    ],
)
def test_doctor_names_a_wrong_key(bucket, variables, check, words):
    assert words in problems(bucket.url, **variables)[check]


def test_doctor_names_a_wrong_bucket():
    assert "no such bucket" in problems("s3://kvstow-tset/x")["list"]


def test_doctor_names_a_wrong_endpoint(bucket, proxy):
    proxy.fault(Answer(404, b"<html>Not Found</html>"))
    assert "AWS_ENDPOINT_URL" in problems(bucket.url)["write"]
    proxy.fault("stop")
    assert f"{proxy.endpoint} cannot be reached" in problems(bucket.url)["write"]


def test_doctor_names_a_wrong_clock(bucket, proxy):
    date = email.utils.formatdate(time.time() - 3600, usegmt=True)
    proxy.fault(error(403, "RequestTimeTooSkewed", headers={"date": date}))
    assert "this machine's clock is 36" in problems(bucket.url)["write"]


def test_doctor_names_missing_rights(bucket):
    found = problems(bucket.url, **bucket.server.variables("reader"))
    assert set(found) == {"write", "refresh", "delete"}
    assert "s3:PutObject" in found["write"] and "s3:DeleteObject" in found["delete"]
    found = problems(bucket.url, **bucket.server.variables("blind"))
    assert set(found) == {"list"} and "s3:ListBucket" in found["list"]


def test_doctor_notices_a_store_that_changes_or_hides_an_object(bucket, proxy):
    proxy.fault("garble", "get")
    proxy.fault(Answer(200, b"<ListBucketResult/>"), "list")
    found = problems(bucket.url)
    assert "came back changed" in found["read"] and "missing from the listing" in found["list"]


def test_bench_compares_with_plain_requests_and_cleans_up(bucket):
    bucket.write("v1/mine", b"stays")
    rows = json.loads(run(*BENCH, "--shared", bucket.url, "--json").stdout)
    rows = {row["case"]: row for row in rows}
    gets, resume = rows["shared-raw-get"], rows["shared-resume"]
    assert gets["verified"] and resume["verified"] and rows["shared-park"]["verified"]
    assert resume["bytes"] < gets["bytes"] < resume["bytes"] * 1.05
    assert resume["get_ratio"] == pytest.approx(resume["gb_per_s"] / gets["gb_per_s"], rel=0.06)
    puts, park = rows["shared-raw-put"], rows["shared-park"]
    assert puts["verified"] and puts["bytes"] == gets["bytes"]
    assert park["put_ratio"] == pytest.approx(park["gb_per_s"] / puts["gb_per_s"], rel=0.06)
    assert bucket.sizes() == {"v1/mine": 5}


def test_an_interrupted_bench_cleans_up(bucket, proxy):
    proxy.fault("delay", "get", seconds=0.05)
    with subprocess.Popen([PROGRAM, *BENCH, "--repeat=40", "--shared", bucket.url]) as process:
        while process.poll() is None and not (proxy.count("put") and proxy.count("get") > 5):
            time.sleep(0.01)
        process.send_signal(signal.SIGTERM)
    assert process.returncode == -signal.SIGTERM
    assert bucket.sizes() == {}


def test_bench_writes_nothing_that_it_could_not_remove(bucket, proxy):
    assert "needs --shared" in run(*BENCH, code=USAGE).stderr
    proxy.fault(error(403, "AccessDenied"), "delete")
    assert "s3:DeleteObject" in run(*BENCH, "--shared", bucket.url, code=FAILURE).stderr
    assert proxy.count("put") == 0
