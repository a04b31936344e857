"""Calls libkvstow-s3's table as kvstow does."""

import ctypes
import functools
import os
from ctypes import CFUNCTYPE, POINTER, byref, c_char_p, c_int, c_size_t, c_uint64, c_void_p, sizeof
from pathlib import Path

import pytest

from s3_server import secret_of

MISS, INVALID, NO_ROOM, UNAVAILABLE, CANCELLED, IO_ERROR, UNSUPPORTED = 1, 3, 5, 7, 11, 14, 16
FOREVER = 2**64 - 1
BUILD = Path(os.environ.get("KVSTOW_LIBRARY", Path(__file__).parents[2] / "build/x")).parent

Cancelled = CFUNCTYPE(c_int, c_void_p)
Fill = CFUNCTYPE(c_int, c_void_p, c_uint64, c_void_p, c_size_t)
Each = CFUNCTYPE(None, c_void_p, c_char_p, c_uint64, c_uint64)


def structure(**fields):
    return type("Structure", (ctypes.Structure,), {"_fields_": list(fields.items())})


Options = structure(size=c_size_t, url=c_char_p, largest_put_bytes=c_uint64)
Limits = structure(
    size=c_size_t, total_ms=c_uint64, stall_ms=c_uint64, cancelled=Cancelled, context=c_void_p
)
Buffer = structure(memory=c_void_p, bytes=c_size_t)


def call_type(*more):
    return CFUNCTYPE(c_int, c_void_p, POINTER(Limits), c_char_p, *more)


Remote = structure(
    size=c_size_t,
    name=c_char_p,
    context=c_void_p,
    get=call_type(c_uint64, POINTER(Buffer), c_size_t, POINTER(c_uint64)),
    put=call_type(c_uint64, c_uint64, Fill, c_void_p),
    list=call_type(c_char_p, c_size_t, Each, c_void_p, POINTER(c_int)),
    remove=call_type(),
    refresh=call_type(),
    message=CFUNCTYPE(c_char_p, c_void_p),
    close=CFUNCTYPE(None, c_void_p),
)


@functools.cache
def library():
    loaded = ctypes.CDLL(str(BUILD / "libkvstow-s3.so"))
    loaded.kvstow_s3_message.restype = c_char_p
    return loaded


class Failure(Exception):
    def __init__(self, status, message):
        super().__init__(f"{status}: {message.decode(errors='replace')}")
        self.status, self.message = status, message.decode(errors="replace")


class Table:
    def __init__(self, url, largest_put_bytes=0):
        self.remote = Remote(sizeof(Remote))
        options = Options(sizeof(Options), os.fsencode(url), largest_put_bytes)
        if status := library().kvstow_s3_open(byref(options), byref(self.remote)):
            raise Failure(status, library().kvstow_s3_message())
        self.filled_bytes = 0

    def close(self):
        self.remote.close(self.remote.context)

    def _call(self, entry, name, *more, total_ms=30000, stall_ms=FOREVER, cancelled=None):
        """With a `stall_ms`, a read that is slow is sent again, so requests cannot be counted."""
        asked = Cancelled(lambda _: cancelled()) if cancelled else Cancelled()
        limits = Limits(sizeof(Limits), total_ms, stall_ms, asked)
        if status := getattr(self.remote, entry)(self.remote.context, limits, name.encode(), *more):
            raise Failure(status, self.remote.message(self.remote.context))

    def get(self, name, offset=0, sizes=(1 << 20,), **limits):
        """The bytes that were read, and the object's length."""
        memories = [ctypes.create_string_buffer(b"\xee" * (size + 8), size + 8) for size in sizes]
        buffers = (Buffer * len(sizes))(*zip(map(ctypes.addressof, memories), sizes, strict=True))
        length = c_uint64()
        self._call("get", name, offset, buffers, len(sizes), length, **limits)
        assert all(memory.raw[-8:] == b"\xee" * 8 for memory in memories)
        joined = b"".join(memory.raw[:-8] for memory in memories)
        return joined[: max(0, length.value - offset)], length.value

    def put(self, name, content, replace=False, fail_at=None, **limits):
        def fill(_, offset, into, count):
            ctypes.memmove(into, content[offset : offset + count], count)
            self.filled_bytes += count
            return NO_ROOM if fail_at is not None and offset + count > fail_at else 0

        self._call("put", name, len(content), replace, Fill(fill), None, **limits)

    def list(self, prefix="", after="", most=1000, **limits):
        """The entries as (name, bytes, age), and whether more may follow."""
        self.entries = entries = []
        more = c_int(-1)
        each = Each(lambda _, name, *rest: entries.append((name.decode(), *rest)))
        self._call("list", prefix, after.encode(), most, each, None, more, **limits)
        return entries, more.value

    def names(self, prefix="", most=1000):
        names, more = [], 1
        while more:
            entries, more = self.list(prefix, names[-1] if names else "", most)
            assert len(entries) <= most and (entries or not more)
            names += [entry[0] for entry in entries]
        return names

    def remove(self, name, **limits):
        self._call("remove", name, **limits)

    def refresh(self, name, **limits):
        self._call("refresh", name, **limits)


def message_of(status, call, *arguments, **how):
    """The message of a call that must fail. The tests' tokens all have "k9+Xq" in them."""
    with pytest.raises(Failure) as caught:
        call(*arguments, **how)
    assert caught.value.status == status, caught.value.message
    message = caught.value.message
    assert message.isprintable() and secret_of("node")[:8] not in message and "k9+Xq" not in message
    return message
