"""URLs, variables, the credentials file, TLS, and what messages may show."""

import ssl
import subprocess

import pytest

from fault_proxy import Answer, Proxy, error
from s3_table import BUILD, INVALID, IO_ERROR, UNAVAILABLE, Failure
from weed import secret_of, signature

SECRET = secret_of("node")
TOKEN = "FwoGZXIvYXdzEBYaDH/" + "k9+Xq" * 200


def message_of(status, call, *arguments, **how):
    with pytest.raises(Failure) as caught:
        call(*arguments, **how)
    assert caught.value.status == status, caught.value.message
    message = caught.value.message
    assert message.isprintable() and SECRET[:8] not in message and "k9+Xq" not in message
    return message


@pytest.mark.parametrize(
    ("url", "words"),
    [
        ("", "s3://bucket/prefix"),
        ("bucket/prefix", "s3://bucket/prefix"),
        ("http://127.0.0.1/bucket", "AWS_ENDPOINT_URL"),
        ("s3://", "names no bucket"),
        ("s3://../x", "names no bucket"),
        ("s3://127.0.0.1:9000/bucket", "AWS_ENDPOINT_URL"),
        (f"s3://node:{SECRET}@bucket/x", "not shown"),
        ("s3://b/a//c", "empty"),
        ("s3://b/a/..", '".."'),
        ("s3://b/a\nb", "control character"),
        ("s3://b/\udcff", "UTF-8"),
        ("s3://b/\udce7\udcbc", "UTF-8"),
        ("s3://b/" + "x" * 601, "600 bytes"),
    ],
)
def test_a_bad_url_is_refused(open_table, url, words):
    assert words in message_of(INVALID, open_table, url)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("AWS_ENDPOINT_URL", "127.0.0.1:9000"),
        ("AWS_ENDPOINT_URL", "ftp://127.0.0.1"),
        ("AWS_ENDPOINT_URL", "http://127.0.0.1:99999"),
        ("AWS_ENDPOINT_URL_S3", f"http://node:{SECRET}@127.0.0.1"),
        ("AWS_REGION", "us/east"),
        ("AWS_DEFAULT_REGION", "a b"),
        ("AWS_ACCESS_KEY_ID", ""),
        ("AWS_ACCESS_KEY_ID", "node\r\nx-extra: 1"),
        ("AWS_ACCESS_KEY_ID", SECRET),
        ("AWS_SECRET_ACCESS_KEY", ""),
        ("AWS_SECRET_ACCESS_KEY", SECRET + "\n"),
        pytest.param("AWS_SESSION_TOKEN", TOKEN * 10, id="long token"),
        ("AWS_CA_BUNDLE", "/no/such/file"),
    ],
)
def test_a_bad_variable_is_named(open_table, monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    assert name in message_of(INVALID, open_table)


def test_open_sends_nothing(table, proxy):
    assert proxy.connections == []


def test_the_specific_variables_win(proxy, open_table, monkeypatch, weed):
    monkeypatch.setenv("AWS_ENDPOINT_URL", weed.endpoint)
    monkeypatch.setenv("AWS_ENDPOINT_URL_S3", proxy.endpoint + "/")
    monkeypatch.setenv("AWS_DEFAULT_REGION", "far-1")
    monkeypatch.setenv("AWS_REGION", "near-1")
    open_table().put("a", b"x")
    assert "/near-1/s3/" in proxy.requests[0].headers["authorization"]


def test_proxy_variables_and_netrc_are_not_used(proxy, open_table, monkeypatch, weed, tmp_path):
    (tmp_path / ".netrc").write_text("machine 127.0.0.1 login other password other\n")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("AWS_ENDPOINT_URL", weed.endpoint)
    for name in ("http_proxy", "ALL_PROXY"):
        monkeypatch.setenv(name, proxy.endpoint)
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    open_table().put("a", b"x")
    assert proxy.connections == []


def test_a_session_token_is_sent_and_signed(proxy, open_table, monkeypatch):
    monkeypatch.setenv("AWS_SESSION_TOKEN", TOKEN)
    proxy.fault(Answer(204))
    open_table().remove("a")
    (request,) = proxy.requests
    names = ["host", "x-amz-content-sha256", "x-amz-date", "x-amz-security-token"]
    signed = {name: request.headers[name] for name in names}
    assert signed["x-amz-security-token"] == TOKEN
    assert request.headers["authorization"].endswith(
        signature(SECRET, "DELETE", request.target, "", signed)
    )


@pytest.mark.parametrize("echo", [SECRET, TOKEN[:60], TOKEN[-30:]])
def test_a_secret_that_the_store_repeats_is_not_shown(proxy, open_table, monkeypatch, echo):
    monkeypatch.setenv("AWS_SESSION_TOKEN", TOKEN)
    table = open_table()
    for status, answer in [
        (IO_ERROR, error(400, "InvalidToken", f"The token {echo} is bad")),
        (IO_ERROR, error(400, echo)),
        (IO_ERROR, error(301, "PermanentRedirect", headers={"x-amz-bucket-region": echo})),
        (UNAVAILABLE, error(500, "InternalError", echo)),
    ]:
        proxy.heal()
        proxy.fault(answer)
        message_of(status, table.get, "a", **{"total_ms": 100} if status == UNAVAILABLE else {})


@pytest.fixture
def credentials(monkeypatch, tmp_path):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    return tmp_path / "credentials"


def profile(name, user):
    return f"[{name}]\naws_access_key_id = {user}\naws_secret_access_key={secret_of(user)}\n"


def test_the_credentials_file_is_read_as_people_write_it(credentials, open_table, monkeypatch):
    text = (
        f"\ufeff[ work ] # ours\n# aws_access_key_id = old\n  AWS_Access_Key_ID: node ; new\n\n"
        f"region = x\naws_secret_access_key\t= {SECRET} \n{profile('default', 'reader')}"
    )
    credentials.write_bytes(text.replace("\n", "\r\n").encode())
    assert 'profile "default"' in message_of(IO_ERROR, open_table().put, "a", b"x")
    monkeypatch.setenv("AWS_PROFILE", "work")
    open_table().put("a", b"x")


def test_the_default_credentials_file_is_in_the_home(credentials, open_table, monkeypatch):
    monkeypatch.delenv("AWS_SHARED_CREDENTIALS_FILE")
    monkeypatch.setenv("HOME", str(credentials.parent))
    assert "/.aws/credentials: No such file" in message_of(INVALID, open_table)
    (credentials.parent / ".aws").mkdir()
    (credentials.parent / ".aws/credentials").write_text(profile("default", "node"))
    open_table().put("a", b"x")


def test_a_missing_profile_is_named(credentials, open_table, monkeypatch):
    credentials.write_text(profile("default", "node"))
    monkeypatch.setenv("AWS_PROFILE", "other")
    assert 'profile "other"' in message_of(INVALID, open_table)


def test_a_rotated_key_is_picked_up(credentials, open_table, monkeypatch):
    credentials.write_text(profile("default", "retired"))
    monkeypatch.chdir(credentials.parent)
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", credentials.name)
    table = open_table()
    monkeypatch.chdir("/")
    assert "does not know the access key" in message_of(IO_ERROR, table.put, "a", b"x")
    credentials.write_text(profile("default", "node"))
    table.put("a", b"x")
    credentials.write_text("[default]\naws_access_key_id = half")
    table.put("b", b"x")
    credentials.unlink()
    table.put("c", b"x")


def certificate(folder, name, address):
    crt, key = folder / f"{name}.crt", folder / f"{name}.key"
    command = "openssl req -x509 -nodes -days 2 -newkey ec -pkeyopt ec_paramgen_curve:P-256"
    naming = ["-subj", f"/CN={name}", "-addext", f"subjectAltName=IP:{address}"]
    files = ["-out", crt, "-keyout", key]
    subprocess.run([*command.split(), *naming, *files], check=True, capture_output=True)
    return crt, key


@pytest.mark.parametrize(
    ("bears", "trusted", "works"),
    [
        ("127.0.0.1", "own", True),
        ("127.0.0.1", None, False),
        ("127.0.0.1", "other", False),
        ("127.0.0.2", "own", False),
    ],
)
def test_tls_is_verified(open_table, weed, monkeypatch, tmp_path, request, bears, trusted, works):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*certificate(tmp_path, "own", bears))
    certificate(tmp_path, "other", bears)
    front = Proxy(weed.port, tls=context)
    request.addfinalizer(front.close)
    monkeypatch.setenv("AWS_ENDPOINT_URL", front.endpoint)
    if trusted:
        monkeypatch.setenv("AWS_CA_BUNDLE", str(tmp_path / f"{trusted}.crt"))
    table = open_table()
    if works:
        table.put("a", b"x" * 300_000)
        assert table.get("a")[0] == b"x" * 300_000
        assert len(front.connections) == 1
    else:
        assert "AWS_CA_BUNDLE" in message_of(IO_ERROR, table.put, "a", b"x")
        assert front.requests == []


def test_each_library_keeps_to_its_own_dependencies():
    def needs(name):
        return subprocess.check_output(["readelf", "-d", BUILD / name], text=True)

    assert "libcurl" in needs("libkvstow-s3.so") and "libkvstow.so" not in needs("libkvstow-s3.so")
    assert "libcurl" not in needs("libkvstow.so")
