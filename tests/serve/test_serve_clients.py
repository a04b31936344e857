"""The official clients and the other APIs: they work unchanged, and they are cached."""

import anthropic
import openai
import pytest

from chats import GREEDY, TOOLS, opening, text, tokens_read_by

SYSTEM = text("system", 100)
QUESTION = text("question", 60)
RESULT = text("result", 40) + " ünï 世界 🙂"
FUNCTION = TOOLS[0]["function"]


def chat(server, stream):
    client = openai.OpenAI(base_url=f"http://127.0.0.1:{server.port}/v1", api_key="k")
    parts = [{"type": "text", "text": QUESTION}, {"type": "text", "text": RESULT}]
    messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": parts}]
    reply = client.chat.completions.create(model="m", messages=messages, stream=stream, **GREEDY)
    if not stream:
        return reply.choices[0].message.reasoning_content
    return "".join(getattr(c.choices[0].delta, "reasoning_content", "") for c in reply)


def completions(server, stream):
    client = openai.OpenAI(base_url=f"http://127.0.0.1:{server.port}/v1", api_key="k")
    reply = client.completions.create(model="m", prompt=SYSTEM + RESULT, stream=stream, **GREEDY)
    return "".join(chunk.choices[0].text for chunk in (reply if stream else [reply]))


def responses(server, stream):
    client = openai.OpenAI(base_url=f"http://127.0.0.1:{server.port}/v1", api_key="k")
    reply = client.responses.create(
        model="m",
        instructions=SYSTEM,
        tools=[{"type": "function", **FUNCTION}],
        input=[
            {"role": "user", "content": [{"type": "input_text", "text": QUESTION}]},
            {"type": "message", "role": "assistant", "content": "Which?"},
            {"role": "user", "content": "This one."},
            {"type": "reasoning", "summary": [], "content": [{"text": "Read it."}]},
            {"type": "function_call", "call_id": "1", "name": "read", "arguments": '{"path":"a"}'},
            {"type": "function_call_output", "call_id": "1", "output": RESULT},
        ],
        temperature=0,
        max_output_tokens=16,
        stream=stream,
    )
    if stream:
        return "".join(e.delta for e in reply if e.type == "response.reasoning_text.delta")
    return reply.output[0].content[0].text


def messages(server, stream):
    client = anthropic.Anthropic(base_url=f"http://127.0.0.1:{server.port}", api_key="k")
    stamp = f"x-anthropic-billing-header: cc_version=2; cch=0000{int(stream)};"
    thought = {"type": "thinking", "thinking": "Read it.", "signature": ""}
    call = {"type": "tool_use", "id": "1", "name": "read", "input": {"path": "é", "scale": 0.1}}
    result = {
        "type": "tool_result",
        "tool_use_id": "1",
        "content": [{"type": "text", "text": RESULT}],
    }
    request = {
        "model": "m",
        "system": [{"type": "text", "text": stamp}, {"type": "text", "text": SYSTEM}],
        "tools": [{"name": "read", "input_schema": FUNCTION["parameters"]}],
        "messages": [
            {"role": "user", "content": QUESTION},
            {"role": "assistant", "content": [thought, {"type": "text", "text": "Sure."}, call]},
            {"role": "user", "content": [result]},
        ],
        "max_tokens": 16,
        "extra_body": {"temperature": 0},
    }
    if not stream:
        return client.messages.create(**request).content[0].thinking
    with client.messages.stream(**request) as events:
        return events.get_final_message().content[0].thinking


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("kind", ["plain", "hybrid"])
def test_each_client_gets_the_stock_reply_and_resumes_after_a_restart(serve, stock, kind):
    exact = ("-ctk", "f32", "-ctv", "f32", "-fa", "off")  # So that no rounding decides a tie.
    calls = [chat, completions, responses, messages]
    expected = [call(stock(kind, *exact), False) for call in calls]
    assert all(len(said) == 16 for said in expected)
    for cold in (True, False):
        front = serve(kind, "--api-key", "k", *exact)
        front.key = "k"
        for stream in (cold, not cold):
            tokens_read_by(front, opening("between"))
            for call, said in zip(calls, expected, strict=True):
                before = front.tokens_read()
                assert call(front, stream) == said, call
                assert (cold and stream) or front.tokens_read() - before <= 32, call
        assert not [line for line in front.lines() if "the server made" in line]
        assert front.stats()["faults"] == 0
        assert front.stop() == 0
