"""Parks an engine's state and resumes it, with plain buffers in place of tensors."""

import os

import kvstow

HEADS, ROW_BYTES, TOKENS = 4, 128, 1000

layout = kvstow.Layout(
    "a digest of the weights, the dtype and RoPE",
    [kvstow.Rows("k", ROW_BYTES, planes=HEADS), kvstow.Running("recurrent", 4096)],
)
conversation = list(range(TOKENS))
state = [os.urandom(HEADS * TOKENS * ROW_BYTES), os.urandom(4096)]

with kvstow.Store(ram="64MiB") as store:
    store.park(layout, conversation, state)

    prompt = [*conversation, 7, 8, 9]
    hit = store.find(layout, prompt, limit=len(prompt) - 1)
    if hit is None:
        raise SystemExit("nothing was found")
    with hit:
        resumed = [bytearray(size) for size in hit.region_bytes()]
        hit.resume(resumed)

if resumed != state:
    raise SystemExit("the state differs")
print(f"resumed {hit.tokens} of {len(prompt)} tokens exactly")
