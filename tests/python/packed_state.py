"""A small engine without torch, whose state is bytes that follow from its tokens."""

import hashlib

import kvstow

PLANES = 2
ROW_BYTES = 16
RUNNING_BYTES = 48
ROWS = [kvstow.Rows("k", ROW_BYTES, planes=PLANES), kvstow.Rows("v", ROW_BYTES, planes=PLANES)]


def plain_layout(identity="plain", **options):
    return kvstow.Layout(identity, ROWS, **options)


def hybrid_layout():
    return kvstow.Layout("hybrid", [*ROWS, kvstow.Running("state", RUNNING_BYTES)])


def tokens(count, first=0):
    return list(range(first, first + count))


def noise(*seed, size):
    return hashlib.shake_128(repr(seed).encode()).digest(size)


def state(layout, ids):
    """One packed buffer for each region."""
    buffers = []
    for region in layout.regions:
        if isinstance(region, kvstow.Running):
            buffers.append(noise(ids, size=region.largest_bytes))
        else:
            rows = [(region.name, plane, token) for plane in range(PLANES) for token in ids]
            buffers.append(b"".join(noise(row, size=ROW_BYTES) for row in rows))
    return buffers


def blank(hit):
    return [bytearray(size) for size in hit.region_bytes()]


def resumed(store, layout, prompt, **options):
    with store.find(layout, prompt, **options) as hit:
        buffers = blank(hit)
        hit.resume(buffers)
    return buffers
