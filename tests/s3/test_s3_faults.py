"""The table before a store that fails, or that has its own idea of S3.

No test judges a time: one that passes its limits by far is ended by the tests' own timeout.
"""

import email.utils
import os
import random
import signal
import time

import pytest

from fault_proxy import Answer, error
from s3_server import wait_for
from s3_table import CANCELLED, FOREVER, IO_ERROR, MISS, UNAVAILABLE, Failure

pytestmark = pytest.mark.timeout(120, func_only=True)

MIB = 1 << 20
CONTENT = random.Random(1).randbytes(300_000)
LARGE = random.Random(2).randbytes(6 * MIB)
CALLS = {
    "get": lambda table, **limits: table.get("a", 3, [1000, 400_000], **limits)[0] == CONTENT[3:],
    "put": lambda table, **limits: table.put("b", CONTENT, **limits) is None,
    "list": lambda table, **limits: table.list("a", **limits)[0][0][:2] == ("a", len(CONTENT)),
    "copy": lambda table, **limits: table.refresh("a", **limits) is None,
    "delete": lambda table, **limits: table.remove("b", **limits) is None,
}


@pytest.fixture(autouse=True)
def stored(bucket):
    bucket.write("a", CONTENT)


def failure_of(call, *arguments, **how):
    with pytest.raises(Failure) as caught:
        call(*arguments, **how)
    return caught.value


def page(prefix, names=(), token=None, more="", date=None, modified="2030-01-01T00:00:00.000Z"):
    entries = "".join(
        f"<Contents><Key>{prefix}/{name}</Key><LastModified>{modified}</LastModified>"
        f"<Owner><ID>1</ID></Owner><Size>7</Size></Contents>"
        for name in names
    )
    end = "false" if token is None else "true"
    next_token = f"<NextContinuationToken>{token}</NextContinuationToken>" if token else ""
    body = f"<IsTruncated>{end}</IsTruncated>{entries}{next_token}{more}"
    headers = {"date": date} if date else {}
    return Answer(200, f"<ListBucketResult>{body}</ListBucketResult>".encode(), headers)


@pytest.mark.parametrize("kind", CALLS)
@pytest.mark.parametrize(
    "how", ["503", "reset", Answer(502, b"<html>"), Answer(429), error(400, "RequestTimeout")]
)
def test_a_passing_fault_is_retried(table, proxy, bucket, kind, how):
    proxy.fault(how, times=2)
    assert CALLS[kind](table)
    assert proxy.count(kind) == proxy.count() == 3
    assert kind != "put" or bucket.read("b") == CONTENT


@pytest.mark.parametrize(
    ("kind", "how"),
    [("get", "truncate"), ("list", "truncate"), ("list", "garble"), ("copy", "garble")],
)
def test_a_spoilt_body_is_fetched_again(table, proxy, kind, how):
    proxy.fault(how, times=1)
    assert CALLS[kind](table)
    assert proxy.count() == 2


@pytest.mark.parametrize("how", ["truncate", "garble"])
def test_a_spoilt_answer_about_a_missing_object_is_fetched_again(table, proxy, how):
    proxy.fault(how, times=1)
    assert failure_of(table.get, "absent").status == MISS


def test_a_retry_never_joins_two_versions(table, proxy, bucket):
    def cut_and_replace(request):
        answer = proxy.forward(request)
        answer.cut_at = 100_000
        bucket.write("a", CONTENT[::-1])
        return answer

    proxy.fault(cut_and_replace, times=1)
    assert table.get("a")[0] == CONTENT[::-1]


def test_retries_back_off_and_end(table, proxy):
    times = []
    proxy.fault(lambda _: times.append(time.monotonic()) or error(503, "SlowDown"))
    failure = failure_of(table.get, "a", total_ms=FOREVER)
    assert failure.status == UNAVAILABLE and "503 SlowDown" in failure.message
    assert len(times) == 8
    assert times[-1] - times[-2] >= 0.45


@pytest.mark.parametrize("how", ["stop", "stall", "stall-body", "503", "truncate"])
@pytest.mark.parametrize("kind", ["get", "list"])
def test_an_outage_ends_at_the_deadline_and_heals(table, proxy, kind, how):
    assert CALLS[kind](table)
    table.entries = []
    proxy.fault(how)
    failure = failure_of(CALLS[kind], table, total_ms=100, stall_ms=FOREVER)
    assert failure.status == UNAVAILABLE and proxy.endpoint in failure.message
    assert table.entries == []
    proxy.heal()
    assert CALLS[kind](table)


@pytest.mark.parametrize("kind", CALLS)
def test_a_stall_ends_a_call_without_a_deadline(table, proxy, kind):
    proxy.fault("stall")
    failure = failure_of(CALLS[kind], table, total_ms=FOREVER, stall_ms=50)
    assert failure.status == UNAVAILABLE and "stalled for 50 ms" in failure.message
    assert proxy.count() <= (4 if kind in ("get", "list") else 1)


@pytest.mark.parametrize(
    ("kind", "how", "times"),
    [("get", "stall", 1), ("list", "stall", 2), ("get", "stall-body", 1)],
)
def test_a_slow_read_is_sent_again(table, proxy, kind, how, times):
    proxy.fault(how, times=times)
    assert CALLS[kind](table, total_ms=FOREVER, stall_ms=4000)
    assert proxy.count() > times


def test_a_slow_read_still_counts_if_its_copy_fails(table, proxy):
    def after_the_copy(request):
        wait_for(lambda: proxy.count() >= 2)
        return proxy.forward(request)

    proxy.fault(after_the_copy, times=1)
    proxy.fault("reset")
    assert CALLS["get"](table, total_ms=FOREVER, stall_ms=4000)


@pytest.mark.parametrize("how", ["stall", "stall-body", "503"])
def test_a_call_can_be_cancelled(table, proxy, how):
    proxy.fault(how)
    failure = failure_of(table.get, "a", total_ms=FOREVER, stall_ms=FOREVER, cancelled=proxy.count)
    assert failure.status == CANCELLED


def test_a_put_survives_a_connection_that_the_store_closed(table, proxy, bucket):
    table.get("a")
    proxy.fault("reset", times=1)
    table.put("b", CONTENT)
    proxy.hang_up()
    table.put("c", CONTENT)
    assert bucket.read("b") == bucket.read("c") == CONTENT


def test_a_conflict_between_writers_is_retried(table, proxy, bucket):
    proxy.fault(error(409, "ConditionalRequestConflict"), times=1)
    table.put("b", CONTENT)
    assert bucket.read("b") == CONTENT


def test_a_store_without_conditions_gets_plain_puts(table, proxy, bucket):
    proxy.fault(error(501, "NotImplemented"), lambda request: "if-none-match" in request.headers)
    table.put("b", b"one")
    table.put("c", b"two")
    assert ["if-none-match" in r.headers for r in proxy.requests] == [True, False, False]
    assert (bucket.read("b"), bucket.read("c")) == (b"one", b"two")


@pytest.mark.parametrize("chunked", [False, True])
@pytest.mark.parametrize("offset", [0, 200_001, 300_000, 400_000])
def test_a_store_may_ignore_the_range(table, proxy, offset, chunked):
    headers = {"content-length": None, "transfer-encoding": "chunked"}
    pieces = b"%x\r\n%b\r\n0\r\n\r\n" % (len(CONTENT), CONTENT)
    proxy.fault(Answer(200, pieces, headers) if chunked else Answer(200, CONTENT))
    for sizes in ([], [10, 20], [500_000]):
        assert table.get("a", offset, sizes) == (CONTENT[offset:][: sum(sizes)], len(CONTENT))


@pytest.mark.parametrize(
    "answer",
    [
        Answer(206, CONTENT[:100], {"content-range": "bytes 0-99/300000"}),
        Answer(206, CONTENT[5:55], {"content-range": "bytes 5-54/300000"}),
        Answer(206, CONTENT[5:105], {"content-range": "bytes 5-104/*"}),
        Answer(206, CONTENT[5:105]),
        Answer(204),
    ],
)
def test_a_wrong_range_is_not_taken(table, proxy, answer):
    proxy.fault(answer, times=1)
    assert table.get("a", 5, [100]) == (CONTENT[5:105], len(CONTENT))
    assert proxy.count() == 2


def test_an_error_under_status_200_is_an_error(open_table, proxy, bucket):
    table = open_table(largest_put_bytes=5 * MIB)
    late = Answer(200, b"\n \n" + error(200, "InternalError").body)
    proxy.fault(late, "copy", times=1)
    table.refresh("a")
    assert proxy.count("copy") == 2
    proxy.fault(error(200, "AccessDenied"), "copy")
    assert failure_of(table.refresh, "a").status == IO_ERROR
    proxy.fault(late, lambda request: request.kind == "post" and request.body, times=1)
    proxy.fault("503", "put", times=1)
    table.put("b", LARGE)
    assert bucket.read("b") == LARGE
    assert proxy.count("post") == 3 and proxy.count("delete") == 0


def test_a_cancelled_upload_in_parts_is_aborted(open_table, proxy, bucket):
    table = open_table(largest_put_bytes=5 * MIB)
    proxy.fault("stall", "put")
    assert (
        failure_of(table.put, "a", LARGE, cancelled=lambda: proxy.count("put")).status == CANCELLED
    )
    wait_for(lambda: proxy.count("delete"))  # The call does not wait long for the answer.
    assert ["uploadId" in r.query for r in proxy.requests if r.kind == "delete"] == [True]
    assert bucket.read("a") == CONTENT


def test_empty_pages_are_followed_and_a_short_one_is_given(table, proxy, bucket):
    proxy.fault(page(bucket.prefix, token="a/b +="), times=1)
    proxy.fault(page("other", ["x"], token="2"), times=1)
    proxy.fault(page(bucket.prefix, ["x"], token="3"), times=1)
    entries, more = table.list()
    assert ([entry[0] for entry in entries], more) == (["x"], 1)
    assert [r.query.get("continuation-token") for r in proxy.requests] == [None, "a/b +=", "2"]


def test_a_page_holds_only_what_was_asked_for(table, proxy, bucket):
    proxy.fault(page(bucket.prefix, ["b1", "a", "b4", "b3", "b2", "b3", "c", "b5"]))
    entries, more = table.list("b", "b1", 3)
    assert ([entry[0] for entry in entries], more) == (["b2", "b3", "b4"], 1)


@pytest.mark.parametrize(
    ("more", "name"), [("<EncodingType>url</EncodingType>", "a\x01 b"), ("", "a%01+b")]
)
def test_names_are_decoded_only_if_the_store_encoded_them(table, proxy, bucket, more, name):
    proxy.fault(page(bucket.prefix, ["a%01+b"], more=more))
    assert table.names() == [name]


def test_ages_go_by_the_stores_clock(table, proxy, bucket):
    for date, age in [
        ("Wed, 02 Jan 2030 00:00:05 GMT", 86405),
        ("Mon, 01 Jan 2029 00:00:00 GMT", 0),
    ]:
        proxy.fault(page(bucket.prefix, ["x"], date=date), times=1)
        assert table.list() == ([("x", 7, age)], 0)


BAD_PAGES = {
    "empty": lambda prefix: Answer(200),
    "html": lambda prefix: Answer(200, b"<html><body>Welcome</body></html>"),
    "no token": lambda prefix: page(prefix, token=""),
    "no date": lambda prefix: page(prefix, ["x"], modified="soon"),
    "no size": lambda prefix: page(prefix, ["x"], more="<Contents><Key>y</Key></Contents>"),
    "deep": lambda prefix: page(prefix, ["x"], more="<a>" * 1000 + "</a>" * 1000),
    "huge": lambda prefix: page(prefix, ["x"], more=" " * (9 * MIB)),
    "dtd": lambda prefix: Answer(200, b'<!DOCTYPE x [<!ENTITY a "b">]>' + page(prefix, ["x"]).body),
}


@pytest.mark.parametrize("name", BAD_PAGES)
def test_a_bad_page_reports_nothing(table, proxy, bucket, name):
    proxy.fault(BAD_PAGES[name](bucket.prefix), times=1)
    assert table.names() == ["a"]
    assert proxy.count() == 2


def test_a_token_that_leads_nowhere_ends_the_listing(table, proxy, bucket):
    proxy.fault(page(bucket.prefix, token="same"))
    failure = failure_of(table.list, total_ms=FOREVER, stall_ms=FOREVER)
    assert failure.status == UNAVAILABLE and proxy.count() == 9


def test_a_redirect_is_not_followed(table, proxy):
    proxy.fault(Answer(307, b"", {"location": f"{proxy.endpoint}/elsewhere"}))
    failure = failure_of(table.get, "a")
    assert failure.status == IO_ERROR and "redirects" in failure.message
    assert proxy.count() == 1


def date_in(seconds):
    return {"date": email.utils.formatdate(time.time() + seconds, usegmt=True)}


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        (error(403, "RequestTimeTooSkewed", headers=date_in(-9000)), "clock is .* s ahead of.*NTP"),
        (error(403, "AccessDenied", headers=date_in(9000)), "clock is .* s behind"),
        (error(403, "RequestTimeTooSkewed"), "clock is too far"),
        (error(301, "PermanentRedirect", headers={"x-amz-bucket-region": "x-1"}), "AWS_REGION=x-1"),
        (error(400, "AuthorizationHeaderMalformed", more="<Region>y</Region>"), "AWS_REGION=y$"),
        (error(400, "ExpiredToken"), "renew AWS_SESSION_TOKEN"),
        (error(403, "AccessDenied", headers={"x-amz-bucket-region": "us-east-1"}), "s3:GetObject"),
        (Answer(404, b"<html>Not Found</html>"), "does not answer as S3.*AWS_ENDPOINT_URL"),
        (error(400, "Odd", "a\nb\u009b31m\u202ec"), r"\(HTTP 400 Odd: a\?b\?\?31m\?\?\?c\)$"),
    ],
)
def test_a_refusal_names_its_cause_and_is_not_retried(table, proxy, answer, words):
    proxy.fault(answer)
    with pytest.raises(Failure, match=words) as caught:
        table.get("a")
    assert caught.value.status == IO_ERROR and proxy.count() == 1


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_forked_child_leaves_the_parents_connections_alone(table, proxy):
    table.get("a")
    if not (child := os.fork()):
        try:
            refused = "forked" in failure_of(table.get, "a").message
            table.close()
            os._exit(0 if refused else 1)
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0
    table.get("a")
    assert len(proxy.connections) == 1


def test_a_call_leaves_the_signal_mask_as_it_was(table, proxy):
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [])
    proxy.fault("reset", times=1)
    table.put("b", LARGE)
    assert signal.pthread_sigmask(signal.SIG_BLOCK, []) == before
    assert not signal.sigpending()
