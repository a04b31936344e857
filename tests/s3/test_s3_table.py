"""The table's calls against a real store."""

import random
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from s3_server import BUCKET, wait_for
from s3_table import IO_ERROR, MISS, NO_ROOM, Failure

MIB = 1 << 20
CONTENT = random.Random(1).randbytes(300_000)
LARGE = random.Random(2).randbytes(11 * MIB)


def status_of(call, *arguments, **how):
    with pytest.raises(Failure) as caught:
        call(*arguments, **how)
    return caught.value.status


def test_the_store_talks_on_loopback_only(bucket):
    sockets = bucket.server.sockets()
    loopback, nobody = ("0100007F:", "0" * 24 + "01000000:"), ("0" * 8 + ":", "0" * 32 + ":")
    assert sockets
    for local, remote, _ in sockets:
        assert local.startswith(loopback)
        assert remote.startswith(loopback + nobody)


@pytest.mark.parametrize("length", [0, 1, 65536, 3 * MIB + 1])
def test_an_object_comes_back_whole(direct, bucket, length):
    direct.put("v1/a/b.c-d", LARGE[:length])
    assert bucket.read("v1/a/b.c-d") == LARGE[:length]
    assert direct.get("v1/a/b.c-d", sizes=[4 * MIB]) == (LARGE[:length], length)


@pytest.mark.parametrize("offset", [0, 1, 299_999, 300_000, 300_001, 2**64 - 1])
@pytest.mark.parametrize("sizes", [[], [0], [1], [7, 0, 0, 100_001, 3, 0], [1000] * 400])
def test_a_range_is_scattered_over_the_buffers(direct, bucket, offset, sizes):
    bucket.write("a", CONTENT)
    assert direct.get("a", offset, sizes) == (CONTENT[offset : offset + sum(sizes)], len(CONTENT))


@pytest.mark.parametrize("length", [10, 2 * MIB])
def test_the_first_object_stays_unless_it_is_replaced(direct, bucket, length):
    direct.put("a", b"first")
    direct.put("a", LARGE[:length])
    assert bucket.read("a") == b"first"
    direct.put("a", LARGE[:length], replace=True)
    assert bucket.read("a") == LARGE[:length]


def test_only_a_large_put_asks_before_it_sends(table, proxy):
    table.put("small", CONTENT)
    table.put("large", LARGE[:MIB])
    table.put("large", LARGE[:MIB], replace=True)
    assert ["expect" in request.headers for request in proxy.requests] == [False, True, False]


def test_a_large_object_that_the_store_has_is_not_sent_again(direct, bucket):
    bucket.write("a", b"first")
    # Under load the store's answer may come after the client has stopped waiting for it.
    sent = []
    while len(sent) < 10 and 0 not in sent:
        direct.filled_bytes = 0
        direct.put("a", LARGE)
        sent.append(direct.filled_bytes)
    assert 0 in sent


def test_a_failed_fill_leaves_no_object(direct, bucket):
    assert status_of(direct.put, "a", LARGE, fail_at=6 * MIB) == NO_ROOM
    assert bucket.sizes() == {}


def test_a_missing_object_is_a_miss(direct, bucket):
    assert status_of(direct.get, "absent") == MISS
    assert status_of(direct.get, "absent", sizes=[]) == MISS
    assert status_of(direct.refresh, "absent") == MISS
    direct.remove("absent")
    assert direct.list() == ([], 0)
    direct.put("a", b"x")
    direct.remove("a")
    assert bucket.sizes() == {}


@pytest.mark.parametrize("entry", ["get", "list", "remove", "refresh", "put"])
def test_a_missing_bucket_is_a_refusal(open_table, entry):
    call = getattr(open_table("s3://no-such-bucket/x"), entry)
    with pytest.raises(Failure, match="bucket no-such-bucket") as caught:
        call("a", *[b"x"] * (entry == "put"))
    assert caught.value.status == IO_ERROR


def test_a_refresh_makes_an_object_young_and_keeps_its_bytes(table, proxy, bucket):
    bucket.write("a", CONTENT)
    bucket.write("b", CONTENT)
    time.sleep(2.05)
    table.refresh("a")
    ages = {name: age for name, _, age in table.list()[0]}
    assert ages["b"] - ages["a"] >= 2
    assert bucket.read("a") == CONTENT
    assert proxy.uploaded_bytes() == 0


def test_listings_page_by_prefix_and_after(direct, bucket):
    rng = random.Random(3)
    folders = [f"v1/{rng.randbytes(16).hex()}/{rng.randbytes(16).hex()}/" for _ in range(4)]
    names = sorted(f"{f}{rng.randbytes(120).hex()}.s-{i}" for f in folders for i in range(6))
    for name in names:
        bucket.write(name, name[-9:].encode())
    for most in (1, 5, 6, 1000):
        assert direct.names(most=most) == names
    for prefix in ("v1/", "v", folders[0], folders[1][:-5], names[7][:-20], names[7], "w"):
        for after in ("", "a", prefix, names[7], names[7][:-1], names[8] + "0", folders[2], "x"):
            wanted = [name for name in names if name.startswith(prefix) and name > after]
            entries, more = direct.list(prefix, after, 4)
            assert [entry[:2] for entry in entries] == [(name, 9) for name in wanted[:4]]
            assert more or len(wanted) <= 4


@pytest.mark.parametrize("text", ["a b", "缓存/é", "a:b=c&d", "100%+%2F", "<x>'?#*~"])
def test_any_prefix_is_taken_as_typed(open_table, bucket, text):
    table = open_table(f"{bucket.url}/{text}/")
    assert table.remote.name.decode() == f"{bucket.url}/{text}"
    table.put("v1/a", b"one")
    table.put("v1/b", b"two")
    table.refresh("v1/a")
    assert bucket.sizes() == {f"{text}/v1/a": 3, f"{text}/v1/b": 3}
    assert table.get("v1/a") == (b"one", 3)
    assert table.names(most=1) == ["v1/a", "v1/b"]
    table.remove("v1/a")
    assert table.names() == ["v1/b"]


def test_a_url_needs_no_prefix(open_table, bucket):
    table = open_table(f"s3://{BUCKET}")
    table.put(f"{bucket.prefix}/a", b"one")
    assert bucket.read("a") == b"one"
    assert table.names(bucket.prefix) == [f"{bucket.prefix}/a"]


def test_a_prefix_does_not_see_its_longer_neighbour(open_table, bucket):
    bucket.write("ab/x", b"one")
    assert open_table(f"{bucket.url}/a").list() == ([], 0)


def open_uploads(bucket):
    """Of the object "a": MinIO lists uploads only by their whole name."""
    _, listing = bucket.server.request("GET", None, uploads="", prefix=f"{bucket.prefix}/a")
    return listing.count(b"<Upload>")


def test_an_object_over_the_limit_goes_in_parts(open_table, proxy, bucket):
    table = open_table(largest_put_bytes=5 * MIB)
    table.put("a", LARGE)
    assert [len(r.body) for r in proxy.requests if r.kind == "put"] == [5 * MIB, 5 * MIB, MIB]
    table.put("a", LARGE[::-1])
    assert bucket.read("a") == LARGE
    assert open_uploads(bucket) == 0


def test_a_failed_upload_in_parts_is_aborted(open_table, proxy, bucket):
    table = open_table(largest_put_bytes=5 * MIB)
    seen = []
    proxy.fault(lambda r: seen.append(open_uploads(bucket)) or proxy.forward(r), "put")
    assert status_of(table.put, "a", LARGE, fail_at=6 * MIB) == NO_ROOM
    assert seen == [1]
    wait_for(lambda: not open_uploads(bucket))
    assert proxy.count("delete") == 1
    assert bucket.sizes() == {}


def test_connections_are_reused(table, proxy):
    for i in range(10):
        table.put(f"a{i}", CONTENT)
        table.get(f"a{i}", 5, [100])
        table.list()
        assert status_of(table.get, "absent") == MISS
    assert len(proxy.connections) == 1


def test_writers_of_one_name_leave_one_whole_object(direct, bucket):
    contents = [bytes([i]) * 200_000 for i in range(4)]

    def write_and_read(content):
        direct.put("a", content)
        return direct.get("a")[0]

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(write_and_read, contents)) <= set(contents)
    assert bucket.read("a") in contents
