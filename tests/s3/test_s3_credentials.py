"""Where keys come from, and their renewal. Every service here is a mock on loopback."""

import itertools
import json
import os
import shlex
import subprocess
import threading
from datetime import datetime, timedelta, timezone
from pathlib import Path
from urllib.parse import parse_qsl

import pytest

from fault_proxy import Answer, Proxy, error
from minio_server import Minio
from s3_server import secret_of, wait_for
from s3_table import BUILD, CANCELLED, INVALID, IO_ERROR, UNAVAILABLE, Failure, Table, message_of

ONE_SERVER = True
ROLE = "arn:aws:iam::123456789012:role/kv+stow"
ROLES = "/latest/meta-data/iam/security-credentials/"
IDENTITY = "eyJhbGciOi.k9+Xq/k9+Xq=.signature"
SERVICES = ["web", "container", "instance"]


def key(user="node", seconds=3600):
    expires = datetime.now(timezone.utc) + timedelta(seconds=seconds)
    return {
        "AccessKeyId": user,
        "SecretAccessKey": secret_of(user),
        "Expiration": expires.isoformat(),
    }


def key_lines(user):
    return f"aws_access_key_id = {user}\naws_secret_access_key = {secret_of(user)}\n"


def printing(value):
    return f"echo {shlex.quote(json.dumps({'Version': 1, **value}))}"


def works(table):
    try:
        table.remove("a")
    except Failure:
        return False
    return True


def signer(request):
    return request.headers["authorization"].partition("Credential=")[2].partition("/")[0]


class Services(Proxy):
    """STS, a container's agent and the metadata service. `issue` gives each key or Answer."""

    def __init__(self, token_file):
        super().__init__(None)
        self.token_file, self.issue, self.issued = token_file, key, 0
        token_file.write_text(IDENTITY + "\n")

    def forward(self, request):
        if request.path == "/latest/api/token":
            asks = "x-aws-ec2-metadata-token-ttl-seconds" in request.headers
            return Answer(200, b"session") if asks and request.method == "PUT" else Answer(400)
        if request.path.startswith(ROLES):
            if request.headers.get("x-aws-ec2-metadata-token") != "session":
                return Answer(401)
            if request.path != ROLES + "a-role":
                return Answer(200, b"a-role") if request.path == ROLES else Answer(404)
        self.issued += 1
        issued = self.issue()
        if not isinstance(issued, dict):
            return issued
        if request.method == "GET":
            return Answer(200, json.dumps(issued).encode())
        parts = "".join(f"<{name}>{value}</{name}>" for name, value in issued.items())
        parts = parts.replace("Token>", "SessionToken>")
        call = "AssumeRoleWithWebIdentity"
        body = f"<{call}Result><Credentials>{parts}</Credentials></{call}Result>"
        return Answer(200, f"<{call}Response>{body}</{call}Response>".encode())

    def variables(self, service):
        return {
            "web": {"AWS_WEB_IDENTITY_TOKEN_FILE": str(self.token_file), "AWS_ROLE_ARN": ROLE},
            "container": {
                "AWS_CONTAINER_CREDENTIALS_FULL_URI": f"{self.endpoint}/v1/credentials",
                "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE": str(self.token_file),
            },
            "instance": {"KVSTOW_S3_INSTANCE_ROLE": "1"},
        }[service]


@pytest.fixture(autouse=True)
def services(bucket, monkeypatch, tmp_path):
    mock = Services(tmp_path / "token")
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    monkeypatch.setenv("AWS_ENDPOINT_URL_STS", mock.endpoint)
    monkeypatch.setenv("AWS_EC2_METADATA_SERVICE_ENDPOINT", mock.endpoint + "/")
    yield mock
    mock.close()


@pytest.fixture
def use(services, monkeypatch, tmp_path):
    """Sets up a service, or else makes its argument the profile's credential_process."""

    def set_up(source):
        if source not in SERVICES:
            (tmp_path / "config").write_text(f"[default]\ncredential_process = {source}\n")
            return
        for name, value in services.variables(source).items():
            monkeypatch.setenv(name, value)

    return set_up


def doctor(bucket):
    words = [BUILD / "kvstow", "doctor", "--pin=0", "--shared", bucket.url]
    return subprocess.check_output(words, text=True)


def test_the_sources_come_in_their_order_and_doctor_names_each(bucket, use, monkeypatch, tmp_path):
    def check(source):
        assert f"\n  credentials: {source}" in doctor(bucket)

    for service, name in [
        ("instance", "the instance role"),
        ("container", "the container's agent"),
        ("web", f"the web identity for {ROLE}"),
    ]:
        use(service)
        check(name)
    config = tmp_path / "config"
    lines = "[default]\n"
    for more, name in [
        (key_lines("node"), f'profile "default" of {config}'),
        (f"credential_process = {printing(key())}\n", 'credential_process in profile "default"'),
        ("role_arn = own\nweb_identity_token_file = ~/token\n", "the web identity for own"),
    ]:
        lines += more
        config.write_text(lines)
        check(name)
    (tmp_path / "credentials").write_text("[default]\n" + key_lines("node"))
    check(f'profile "default" of {tmp_path}/credentials')
    for name, value in bucket.server.variables().items():
        monkeypatch.setenv(name, value)
    check("the environment")


@pytest.mark.parametrize(
    "variables",
    [
        {},
        {"KVSTOW_S3_INSTANCE_ROLE": "0"},
        {"AWS_EC2_METADATA_DISABLED": "false"},
        {"KVSTOW_S3_INSTANCE_ROLE": "1", "AWS_EC2_METADATA_DISABLED": "true"},
    ],
)
def test_the_instance_is_not_asked_unless_it_is_turned_on(
    services, open_table, monkeypatch, variables
):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert "no S3 credentials" in message_of(INVALID, open_table)
    assert services.connections == []


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        ("[other]\n", "check AWS_PROFILE"),
        ("[profile work]\naws_access_key_id = node\n", "aws_secret_access_key is not"),
        ("[profile work]\nsso_session = firm\n", "export-credentials --profile work"),
        ("[profile work]\nrole_arn = r\n" + key_lines("node"), "role_arn in profile"),
        ("[profile work]\nweb_identity_token_file = t\n", "role_arn"),
    ],
)
def test_a_profile_that_cannot_serve_does_not_lead_to_another_identity(
    services, use, open_table, monkeypatch, tmp_path, lines, words
):
    use("container")
    (tmp_path / "config").write_text(lines)
    monkeypatch.setenv("AWS_PROFILE", "work")
    assert words in message_of(INVALID, open_table)
    assert services.connections == []


@pytest.mark.parametrize("service", SERVICES)
def test_one_fetch_signs_every_request(services, use, proxy, open_table, service):
    use(service)
    services.issue = lambda: key() | {"Token": "a/session+token="}
    proxy.fault(Answer(204))
    table = open_table()
    for name in "abc":
        table.remove(name)
    assert services.issued == 1
    sent = {(signer(each), each.headers["x-amz-security-token"]) for each in proxy.requests}
    assert sent == {("node", "a/session+token=")}


def test_sts_gets_the_role_and_the_token_as_they_are(services, use, open_table, monkeypatch):
    use("web")
    monkeypatch.setenv("AWS_ROLE_SESSION_NAME", "a&b=c")
    open_table().put("a", b"x")
    (request,) = services.requests
    assert (request.method, request.target) == ("POST", "/")
    assert dict(parse_qsl(request.body.decode())) == {
        "Action": "AssumeRoleWithWebIdentity",
        "Version": "2011-06-15",
        "RoleArn": ROLE,
        "RoleSessionName": "a&b=c",
        "WebIdentityToken": IDENTITY,
    }


def test_the_agent_gets_the_token_of_the_file_or_the_variable(
    services, use, open_table, monkeypatch
):
    use("container")
    monkeypatch.setenv("AWS_CONTAINER_AUTHORIZATION_TOKEN", "Basic abc")
    open_table().put("a", b"x")
    monkeypatch.delenv("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE")
    open_table().put("a", b"x")
    monkeypatch.setenv("AWS_CONTAINER_AUTHORIZATION_TOKEN", "a\r\nx-extra: 1")
    assert "line break" in message_of(IO_ERROR, open_table().put, "a", b"x")
    assert [each.headers["authorization"] for each in services.requests] == [IDENTITY, "Basic abc"]


@pytest.mark.parametrize(("service", "passed"), [("web", 1), ("container", 0), ("instance", 0)])
def test_of_the_services_only_sts_is_behind_the_proxy(
    services, use, open_table, monkeypatch, request, service, passed
):
    between = Proxy(None)
    request.addfinalizer(between.close)
    between.fault(services.answer, when="post")
    between.fault(Answer(204))
    use(service)
    monkeypatch.setenv("KVSTOW_S3_PROXY", between.endpoint)
    open_table().remove("a")
    assert (between.count("delete"), between.count()) == (1, 1 + passed)


def test_a_key_is_renewed_ahead_and_no_call_waits_for_that(services, use, proxy, open_table):
    use("container")
    may_answer = threading.Event()

    def issue():
        if services.issued == 1:
            services.token_file.write_text("rotated")
            return key("node", 10)
        return Answer(500) if services.issued == 2 else may_answer.wait() and key("admin")

    services.issue = issue
    table = open_table()
    wait_for(lambda: services.issued == 3)
    table.remove("a")
    assert signer(proxy.requests[-1]) == "node"
    may_answer.set()
    wait_for(lambda: table.remove("a") or signer(proxy.requests[-1]) == "admin")
    assert services.issued == 3
    assert services.requests[-1].headers["authorization"] == "rotated"


def test_a_key_that_the_store_calls_expired_is_replaced_once(services, use, proxy, open_table):
    use("container")
    numbers = itertools.count()
    services.issue = lambda: key() | {"Token": f"token-{next(numbers)}"}
    proxy.fault(error(400, "ExpiredToken"), times=3)
    proxy.fault(Answer(204))
    table = open_table()
    assert "the container's agent" in message_of(IO_ERROR, table.remove, "a")
    table.remove("a")
    tokens = [each.headers["x-amz-security-token"] for each in proxy.requests]
    assert tokens == ["token-0", "token-1", "token-1", "token-2"]


@pytest.mark.parametrize("service", SERVICES)
def test_a_silent_service_holds_up_neither_the_open_nor_the_close(services, use, bucket, service):
    use(service)
    services.fault("stall")
    table = Table(bucket.url)
    assert "no key has come yet" in message_of(UNAVAILABLE, table.remove, "a", total_ms=50)
    message_of(CANCELLED, table.remove, "a", cancelled=lambda: len(services.requests))
    table.close()
    assert len(services.requests) == 1


def test_a_busy_service_is_tried_again_within_the_call(services, use, open_table):
    use("web")
    services.fault("503", times=1)
    services.fault("reset", times=1)
    open_table().put("a", b"x")


def sts_refusal(words):
    said = f"<Error><Code>InvalidIdentityToken</Code><Message>{words}</Message></Error>"
    return Answer(400, f"<ErrorResponse>{said}</ErrorResponse>".encode())


@pytest.mark.parametrize(
    ("service", "answer", "words"),
    [
        ("web", sts_refusal("Wrong audience"), "HTTP 400 InvalidIdentityToken: Wrong audience"),
        ("web", sts_refusal(f"{IDENTITY} is bad"), "InvalidIdentityToken)"),
        ("web", Answer(200, b"<html/>"), "AWS_ENDPOINT_URL_STS"),
        ("container", Answer(403, secret_of("node").encode()), "HTTP 403"),
        ("container", Answer(302, headers={"location": "/elsewhere"}), "HTTP 302"),
        ("container", Answer(200, b"[1]"), "not JSON with an AccessKeyId"),
        ("container", Answer(200, b" " * 100_000), "64 KiB"),
        ("container", key(seconds=-60), "has expired"),
        ("container", key() | {"Expiration": 1700000000}, "Expiration is no time"),
        ("instance", key() | {"Token": "a\r\nx-extra: 1"}, "line break"),
        ("instance", {"AccessKeyId": "node"}, "SecretAccessKey is not"),
    ],
)
def test_a_bad_answer_is_named_and_the_table_recovers(
    services, use, open_table, service, answer, words
):
    use(service)
    services.issue = lambda: answer
    table = open_table()
    assert words in message_of(IO_ERROR, table.put, "a", b"x")
    services.issue = key
    wait_for(lambda: works(table))


def test_an_instance_without_a_role_says_so(services, use, open_table):
    use("instance")
    services.fault(Answer(404), when="get")
    assert "attach an instance profile" in message_of(IO_ERROR, open_table().remove, "a")


def test_a_missing_token_file_is_named(services, use, open_table):
    use("web")
    services.token_file.unlink()
    assert f"{services.token_file}: No such file" in message_of(IO_ERROR, open_table().remove, "a")


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("echo >&2; echo Run aws sso login >&2; exit 255", "code 255: Run aws sso login"),
        ("/no/such/program", "code 127"),
        ("kill -9 $$", "code 137"),
        ("cat", "not JSON"),
        ("yes", "more than 1 MiB"),
        (printing(key() | {"Version": 2}), "Version"),
        (printing(key())[:-3] + "'", "not JSON"),
    ],
)
def test_a_failing_process_is_named(use, open_table, command, words):
    use(command)
    message = message_of(IO_ERROR, open_table().remove, "a")
    assert words in message and 'credential_process in profile "default"' in message


def test_a_process_has_the_variables_of_the_open_and_none_of_the_hosts_files(
    use, open_table, monkeypatch, tmp_path
):
    lasting = {name: value for name, value in key().items() if name != "Expiration"}
    with open(tmp_path / "private", "w") as private:
        os.set_inheritable(private.fileno(), True)
        monkeypatch.setenv("NOTES", str(tmp_path / "the notes"))
        use(f'ls -l /proc/$$/fd >> "$NOTES" ; {printing(lasting)}')
        table = open_table()
        monkeypatch.delenv("NOTES")
        table.put("a", b"x")
        table.put("b", b"x")
    notes = (tmp_path / "the notes").read_text()
    assert notes.count("total") == 1 and "private" not in notes


def test_closing_ends_a_hung_process_and_what_it_started(use, bucket, tmp_path):
    use("sleep 600 & echo $! > ~/pid; wait")
    table = Table(bucket.url)
    pid = tmp_path / "pid"
    wait_for(lambda: pid.exists() and pid.read_text())
    table.close()
    command_line = Path(f"/proc/{pid.read_text().strip()}/cmdline")
    wait_for(lambda: subprocess.run(["cat", command_line], capture_output=True).stdout == b"")


def test_a_forked_child_can_close_a_table_whose_keys_are_fetched(use, open_table):
    use("container")
    table = open_table()
    table.put("a", b"x")
    if (child := os.fork()) == 0:
        table.close()
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0
    table.put("b", b"x")


@pytest.mark.parametrize("bucket", [Minio], indirect=True)
def test_a_temporary_key_of_a_real_sts_is_accepted(bucket, services, use, open_table):
    issued = bucket.server.assume_role().replace(b"AssumeRole", b"AssumeRoleWithWebIdentity")
    services.issue = lambda: Answer(200, issued)
    use("web")
    open_table().put("a", b"x")
    assert bucket.read("a") == b"x"
