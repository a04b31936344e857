"""Many clients at once, and what they leave in kvstow's process."""

import contextlib
import http.client
import json
import random
import re
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from apis import CHAT, MESSAGES, RESPONSES
from chats import GREEDY, message, reply_text
from servers import PATIENCE_S


def footprint(front):
    """Resident KiB, descriptors and threads."""
    process = Path("/proc", str(front.process.pid))
    front.settle()
    fields = dict(line.split(":", 1) for line in (process / "status").read_text().splitlines())
    resident = int(fields["VmRSS"].split()[0])
    return resident, len(list((process / "fd").iterdir())), int(fields["Threads"])


def is_busy(front):
    for thread in Path("/proc", str(front.process.pid), "task").iterdir():
        with contextlib.suppress(OSError):  # It has ended.
            if re.search(r"State:\s*[RD]", (thread / "status").read_text()):
                return True
    return False


def peak_kib(front):
    """Once it rests: after a park, a thread goes on to fault in memory for the next."""
    while is_busy(front):
        time.sleep(0.01)
    status = Path("/proc", str(front.process.pid), "status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1])


def compact(body):
    return json.dumps(body, separators=(",", ":"))


HELLO = [message("user", "hello")]
# Each makes a body of about that many values. With messages too, the tools would make the server
# itself run out of memory.
TINY_VALUES = {
    "numbers in an unknown field": (CHAT, lambda n: {"messages": HELLO, "x": [0] * n}),
    "lists in a salt": (CHAT, lambda n: {"messages": HELLO, "cache_salt": [[]] * n}),
    "empty messages": (MESSAGES, lambda n: {"messages": [{}] * n}),
    "empty tools": (MESSAGES, lambda n: {"tools": [{}] * n}),
    "empty items": (RESPONSES, lambda n: {"input": [{}] * n}),
    "tokens": ("/completion", lambda n: {"prompt": [1] * n}),
    "letters": (CHAT, lambda n: {"messages": [{"role": "user", "content": "a " * n}]}),
}


class Crowd:
    """Eight clients that take 24 conversations a turn further, and sometimes leave."""

    def __init__(self, front, seed=0):
        self.front = front
        self.chats = [
            [message("system", i % 3, 150), message("user", (seed, i), 60)] for i in range(24)
        ]
        self.answers = []

    def leave_early(self, messages, stream):
        connection = self.front.connect()
        body = {"messages": messages, "temperature": 0, "max_tokens": 200, "stream": stream}
        connection.request("POST", CHAT, json.dumps(body))
        try:
            if stream:
                connection.getresponse().close()
        except (OSError, http.client.HTTPException):
            pass
        connection.close()

    def ask(self, index, messages):
        if index % 3:
            return reply_text(self.front.post(CHAT, {"messages": messages, **GREEDY}))
        body = {"system": messages[0]["content"], "messages": messages[1:], **GREEDY}
        return self.front.post("/v1/messages", body)["content"][0]["thinking"]

    def take_turn(self, index):
        messages = self.chats[index]
        draw = random.Random(f"{index} {len(messages)}")
        if draw.random() < 0.2:
            self.leave_early(messages, stream=draw.random() < 0.7)
        self.answers.append((messages, self.ask(index, messages)))
        reply = message("assistant", f"{index} {len(messages)}", 10)
        self.chats[index] = [*messages, reply, message("user", draw.random(), 30)]

    def round(self, midway=lambda: None):
        with ThreadPoolExecutor(8) as pool:
            turns = [pool.submit(self.take_turn, index) for index in range(24)]
            turns[6].result(PATIENCE_S)
            midway()
            for turn in turns:
                turn.result(PATIENCE_S)
