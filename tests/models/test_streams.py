import pytest
from scripted import Raw, Scripted, error, events

from envrig.core.types import DO, Tokens

USAGE = {"choices": [], "usage": {"prompt_tokens": 9, "completion_tokens": 4}}


def chunk(finish=None, **delta):
    return {"choices": [{"index": 0, "delta": {"role": "assistant", **delta}, "finish_reason": finish}]}


def piece(arguments, name=None, **fields):
    return chunk(tool_calls=[{**fields, "function": {"name": name, "arguments": arguments}}])


@pytest.mark.parametrize(("newline", "kind"), [(b"\n", "text/event-stream"), (b"\r\n", "text/plain")])
def test_a_server_that_only_streams_is_read(ask, newline, kind):
    thought = [chunk(reasoning_content="h"), chunk(reasoning_content="m", content=None)]
    stream = events(": keep-alive", *thought, chunk(content="a\u2028"), chunk("stop", content="b"), USAGE)
    stream = Raw(200, stream.body.replace(b"\n", newline), {"Content-Type": kind})
    with Scripted(lambda body: stream if body.get("stream") else error(400, "stream mode only")) as server:
        reply = ask(server.spec)
    assert (reply.reasoning, reply.text, reply.tokens) == ("hm", "a\u2028b", Tokens("scripted@server", 9, 4))
    assert server.requests[0]["stream_options"] == {"include_usage": True}


A, B = '{"text": "a"}', '{"text": "b"}'
TWO_CALLS = {
    "interleaved": [piece("", "do", index=0, id="x"), piece(B, "do", index=1, id="y"), piece(A, index=0)],
    "one index for all": [piece(A, "do", index=0, id="x"), piece(B, "do", index=0, id="y")],
    "no index or id": [piece(A[:3], "do"), piece(A[3:]), piece(B, "do")],
    "name and id repeated": [piece(part, "do", index=0, id="x") for part in A] + [piece(B, "do", index=1, id="y")],
    "objects": [piece({"text": "a"}, "do", index=0), piece({"text": "b"}, "do", index=1)],
}


@pytest.mark.parametrize("pieces", TWO_CALLS.values(), ids=TWO_CALLS)
def test_tool_calls_are_put_together_however_they_are_numbered(ask, pieces):
    with Scripted([events(*pieces, chunk("tool_calls"))]) as server:
        reply = ask(server.spec, tools=[DO])
    assert [(call.name, call.args["text"]) for call in reply.calls] == [("do", "a"), ("do", "b")]
    assert all(call.keys() == {"id", "type", "function"} for call in reply.message["tool_calls"])


def test_signatures_in_a_stream_go_back_whole(ask):
    thought, signed = {"type": "reasoning.text", "index": 0}, {"google": {"thought_signature": "sig"}}
    details = [{**thought, "text": "h"}, {**thought, "text": "m"}, {**thought, "signature": "s"}]
    sent = [*(chunk(reasoning_details=[one]) for one in details), piece(A, "do", id="x", extra_content=signed)]
    with Scripted([events(*sent)]) as server:
        message = ask(server.spec, tools=[DO]).message
    assert message["reasoning_details"] == [{**thought, "text": "hm", "signature": "s"}]
    assert message["tool_calls"][0]["extra_content"] == signed


@pytest.mark.parametrize(("field", "kept"), [("stream_options", {"stream"}), ("stream", set())])
def test_what_a_server_cannot_stream_is_not_asked_again(ask, field, kept):
    with Scripted(lambda body: error(400, f"Unsupported: '{field}'") if field in body else "ok") as server:
        ask(server.spec, times=2)
    assert len(server.requests) == 3
    assert server.requests[-1].keys() - {"model", "messages"} == kept


def test_an_error_that_ollama_drops_from_a_stream_is_fetched_without_one(ask, waits):
    chunks = [{**one, "system_fingerprint": "fp_ollama"} for one in (chunk(reasoning="hm"), chunk(content=""))]
    stream, whole = events(*chunks, done=False), error(500, "error parsing tool call: raw='{'")
    with Scripted(lambda body: stream if body.get("stream") else whole) as server:
        assert "error parsing tool call" in ask(server.spec, tools=[DO]).problem
    assert (len(server.requests), waits) == (2, [])


def test_streaming_can_be_turned_off(ask):
    with Scripted(["ok"]) as server:
        ask(server.spec, options={"stream": False})
    assert (server.requests[0]["stream"], "stream_options" in server.requests[0]) == (False, False)
