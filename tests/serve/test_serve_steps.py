"""What a client sees while its prompt is read ahead of its request, and what that spares."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import pytest

from apis import APIS, CHAT, RESPONSES, ask, events_in, request_for
from chats import GREEDY, Client, message, opening, text, tokens_read_by

ONE_SLOT = ("-np", 1)
SMALL_BATCHES = ("-b", 128, "-ub", 128)
PROGRESS = {"stream": True, "return_progress": True}


@pytest.mark.core
@pytest.mark.parametrize("path", [CHAT, "/v1/completions", "/completion"])
def test_progress_flows_from_the_start_and_calls_nothing_cached(serve, path):
    body = {"messages": opening("a"), "prompt": text("a", 500), **PROGRESS, **GREEDY}
    page = {"Origin": "http://localhost:3000"}
    front = serve("hybrid", *SMALL_BATCHES)
    response, raw = front.request("POST", path, body, page)
    events = events_in(raw)
    steps = [event["prompt_progress"] for event in events if "prompt_progress" in event]
    done = [0, *(step["processed"] for step in steps)]
    assert all(0 <= b - a <= 128 for a, b in itertools.pairwise(done)), done
    assert {(step["cache"], step["total"]) for step in steps} == {(0, done[-1])}
    timings = events[-1]["timings"]
    assert (timings["cache_n"], timings["prompt_n"]) == (0, done[-1])
    assert timings["prompt_per_second"] == pytest.approx(1000 * done[-1] / timings["prompt_ms"])
    assert front.stats()["saves"] > 0
    allowed = "Access-Control-Allow-Origin"
    assert response.getheader(allowed) == front.request("GET", "/health", None, page)[0].getheader(
        allowed
    )


def test_a_refusal_after_the_stream_has_begun_is_its_last_event(serve):
    body = {"messages": opening("a"), "repeat_last_n": -5, **PROGRESS, **GREEDY}
    front = serve("hybrid")
    response, raw = front.request("POST", CHAT, body)
    assert response.status == 200
    assert "repeat_last_n" in events_in(raw)[-1]["error"]["message"]
    assert tokens_read_by(front, opening("a")) <= 16


def test_a_client_may_hang_up_once_it_has_the_last_event(serve):
    front = serve("plain")
    for seed in range(5):
        body = request_for(RESPONSES, [message("user", seed, 20)], stream=True, **GREEDY)
        connection, response = front.send("POST", RESPONSES, body)
        next(line for line in response if b'"usage"' in line)
        response.close()
        connection.close()
    front.settle()
    assert (front.stats()["requests"], front.stats()["cancelled_requests"]) == (5, 0)


@pytest.mark.core
@pytest.mark.parametrize("kind", ["plain", "hybrid", "swa"])
def test_requests_that_arrive_together_read_their_shared_start_once(serve, judge, kind):
    front = serve(kind, "-np", 4)
    chats = [[message("system", "shared", 1500), message("user", i, 100)] for i in range(4)]

    def take_turn(messages, path):
        return ask(front, path, request_for(path, messages, stream=True, **GREEDY))

    before = front.tokens_read()
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(take_turn, chats, [*APIS, CHAT]))
    assert front.tokens_read() - before < 1500 + 4 * 150
    for messages, answer in zip(chats, answers, strict=True):
        assert judge(kind).agrees(judge(kind).tokens(messages), answer.said)


@pytest.mark.core
def test_a_second_question_on_a_document_resumes_inside_it(serve, judge):
    client = Client(serve("hybrid", *ONE_SLOT), judge("hybrid"))
    document = text("document", 1500)
    client.chat([{"role": "user", "content": document + "who"}])
    assert client.front.stop() == 0
    client.front = serve("hybrid", *ONE_SLOT)
    for question, most in (("when", 530), ("why", 32)):
        client.chat([{"role": "user", "content": document + question}])
        assert client.read < most


def test_parking_the_outgoing_conversation_does_not_evict_the_incoming_one(serve):
    """The store has room for one of the two only."""
    front = serve("plain", *ONE_SLOT, options=("--ram", "3M", "--disk", "3M"))
    first, second = ([message("user", seed, 1800)] for seed in "ab")
    tokens_read_by(front, first)
    front.settle()
    before = front.tokens_read()
    connection, response = front.send("POST", CHAT, {"messages": second, **PROGRESS, **GREEDY})
    # It is asked for while the second is being read, since a slot that idles is parked at leisure.
    front.post(CHAT, {"messages": first, **GREEDY})
    read_for_second = events_in(response.read())[-1]["timings"]["prompt_n"]
    connection.close()
    assert front.tokens_read() - before - read_for_second <= 16
