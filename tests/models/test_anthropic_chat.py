import base64
import json
import struct
import zlib

import pytest
from scripted import Raw, Scripted, error, events

from envrig.core.errors import RunStopped
from envrig.core.types import DO, Tokens, Tool
from envrig.models.chat import ContextFull
from envrig.models.lookup import open_model, output_cap

pytest.importorskip("anthropic")
SPEC = "anthropic/claude-haiku-4-5"
THOUGHT = {"type": "thinking", "thinking": "hm", "signature": "sig"}


def message(*blocks, stop="end_turn", **usage):
    blocks = [{"type": "text", "text": block} if isinstance(block, str) else block for block in blocks]
    return {"content": blocks, "stop_reason": stop, "usage": {"input_tokens": 5, "output_tokens": 2, **usage}}


def use(call_id, command):
    return {"type": "tool_use", "id": call_id, "name": "do", "input": {"text": command}}


def pieces(*blocks, stop="tool_use"):
    """The events that stream a message, as the API documents them."""
    usage = {"input_tokens": 5, "output_tokens": 1}
    yield {"type": "message_start", "message": {"type": "message", "role": "assistant", "content": [], "usage": usage}}
    for index, block in enumerate(blocks):
        if block["type"] == "tool_use":
            start, written = {**block, "input": {}}, json.dumps(block["input"])
            deltas = [{"type": "input_json_delta", "partial_json": part} for part in ("", written[:4], written[4:])]
        elif block["type"] == "text":
            start, deltas = {**block, "text": ""}, [{"type": "text_delta", "text": part} for part in block["text"]]
        else:
            start = {**block, "thinking": "", "signature": ""}
            deltas = [{"type": f"{key}_delta", key: block[key]} for key in ("thinking", "signature")]
        yield {"type": "content_block_start", "index": index, "content_block": start}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}
    yield {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": {"output_tokens": 7}}
    yield {"type": "message_stop"}


def messages_fault(body):
    """The rules of the Messages API."""
    if "seed" in body or "max_tokens" not in body or json.dumps(body).count("cache_control") > 4:
        return "wrong fields"
    waiting = []
    for index, turn in enumerate(body["messages"]):
        blocks = turn["content"]
        if turn.keys() != {"role", "content"} or turn["role"] != ("user", "assistant")[index % 2]:
            return "roles must alternate"
        if not blocks or any(block["type"] == "text" and not block["text"].strip() for block in blocks):
            return "empty content"
        if [block.get("tool_use_id") for block in blocks[: len(waiting)]] != waiting:
            return "results must follow their calls"
        waiting = [block["id"] for block in blocks if block["type"] == "tool_use"]
    return None


@pytest.fixture
def serve(provider_at):
    def serve(*script):
        server = Scripted(script, check=messages_fault)
        provider_at("anthropic", server.origin)
        return server

    return serve


def test_a_history_of_calls_goes_back_whole_with_its_prefix_and_end_cached(ask, serve):
    history = [{"role": "system", "content": "rules"}, {"role": "user", "content": "goal"}]
    script = message(THOUGHT, use("a", "x"), use("b", "y")), message(), message("ok")
    with serve(*script) as server:
        first = ask(SPEC, history, tools=[DO], seed=1)
        history += [first.message, *({"role": "tool", "tool_call_id": c.id, "content": "seen"} for c in first.calls)]
        history += [ask(SPEC, history, tools=[DO]).message, {"role": "user", "content": "go on"}]
        before = json.dumps(history)
        ask(SPEC, history, tools=[DO])
    assert ([call.args["text"] for call in first.calls], first.reasoning) == (["x", "y"], "hm")
    body = server.requests[-1]
    assert body["messages"][1]["content"] == [THOUGHT, use("a", "x"), use("b", "y")]
    assert body["tools"][0]["input_schema"] == DO.parameters
    assert body["system"] == [{"type": "text", "text": "rules", "cache_control": {"type": "ephemeral"}}]
    assert ["cache_control" in turn["content"][-1] for turn in body["messages"]] == [False, False, True, False, True]
    assert json.dumps(history) == before
    assert (server.paths[0], server.headers[0]["authorization"]) == ("/v1/messages", "Bearer secret-of-anthropic")


def test_input_tokens_include_what_the_cache_gave_and_took(ask, serve):
    with serve(message("ok", cache_read_input_tokens=100, cache_creation_input_tokens=20)):
        assert ask(SPEC).tokens == Tokens(SPEC, 125, 2, 100, 20)


def test_only_the_call_that_met_the_limit_is_cut_off(ask, serve):
    with serve(message(use("a", "x"), use("b", "y"), stop="max_tokens")):
        assert [call.cut_off for call in ask(SPEC, tools=[DO]).calls] == [False, True]


def test_choices_use_structured_output_beside_the_users_effort(ask, serve):
    with serve(message('{"choice": "b"}')) as server:
        assert ask(SPEC, choices=["a", "b"], options={"output_config": {"effort": "low"}}).text == "b"
    config = server.requests[0]["output_config"]
    assert (config["effort"], config["format"]["schema"]["properties"]["choice"]["enum"]) == ("low", ["a", "b"])


def test_a_schema_with_a_free_object_is_asked_for_in_words(ask, serve):
    with serve(message("{}")) as server:
        ask(SPEC, schema={"type": "object", "properties": {"params": {"type": "object"}}})
    assert "output_config" not in server.requests[0]
    assert '"params"' in server.requests[0]["messages"][0]["content"][0]["text"]


def test_overload_and_a_rejected_temperature_are_got_past(ask, serve):
    with serve(error(529), error(400, "`temperature` is deprecated for this model."), message("ok")) as server:
        assert ask(SPEC, temperature=0.5).text == "ok"
    assert "temperature" not in server.requests[-1]


@pytest.mark.parametrize(
    ("fault", "kind", "words"),
    [
        (error(400, "prompt is too long: 9 tokens > 8 maximum"), ContextFull, "too long"),
        (error(401, "secret-of-anthropic is wrong"), RunStopped, r"\*\*\* is wrong.*ANTHROPIC_API_KEY"),
        (error(400, "Your credit balance is too low"), RunStopped, "quota"),
    ],
)
def test_lasting_faults_are_sorted(ask, serve, fault, kind, words):
    with serve(fault), pytest.raises(kind, match=words):
        ask(SPEC)


def test_a_gateway_gets_its_own_key_and_none_of_anthropics(ask, monkeypatch):
    for name in ("API_KEY", "AUTH_TOKEN"):
        monkeypatch.setenv(f"ANTHROPIC_{name}", "private")
    monkeypatch.setenv("ANTHROPIC_CUSTOM_HEADERS", "X-Team: private")
    monkeypatch.setenv("ENVRIG_API_KEY", "gateway-key")
    with Scripted([message("ok")], check=messages_fault) as server:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", server.origin)
        ask(SPEC)
    assert server.headers[0]["x-api-key"] == "gateway-key"
    assert "anthropic-version" in server.headers[0]
    assert "private" not in str(server.headers)


def test_a_gateway_that_refuses_two_key_headers_gets_one(ask, monkeypatch):
    monkeypatch.setenv("ENVRIG_API_KEY", "gateway-key")
    both = error(401, "request must not include both 'authorization' and 'x-api-key' headers")
    with Scripted([both, message("ok")], check=messages_fault) as server:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", server.origin)
        ask(SPEC)
    assert ["x-api-key" in headers for headers in server.headers] == [True, False]


def test_a_stream_gives_the_blocks_that_a_whole_answer_would(ask, serve):
    blocks = [THOUGHT, {"type": "text", "text": "so"}, use("a", "x")]
    with serve(events({"type": "ping"}, *pieces(*blocks), done=False), message("ok")) as server:
        reply = ask(SPEC, tools=[DO])
        result = {"role": "tool", "tool_call_id": "a", "content": "seen"}
        ask(SPEC, [{"role": "user", "content": "hi"}, reply.message, result], tools=[DO])
    assert (reply.text, reply.calls[0].args, reply.tokens) == ("so", {"text": "x"}, Tokens(SPEC, 5, 7))
    assert server.requests[0]["stream"] is True
    assert server.requests[1]["messages"][1]["content"] == blocks


@pytest.mark.parametrize(
    "fault",
    [
        events(*list(pieces(use("a", "x")))[:-2], done=False),
        events(*list(pieces())[:1], {"type": "error", "error": {"type": "overloaded_error"}}, done=False),
        events(done=False),
        Raw(200, b"event: ping\n", {"Content-Type": "text/event-stream", "Content-Length": 99, "Connection": "close"}),
        Raw(200, b"<html>"),
        {"content": "odd"},
        message(output_tokens=0),
    ],
    ids=["ends early", "overloaded", "no events", "dropped", "not JSON", "no blocks", "empty"],
)
def test_a_broken_answer_is_retried(ask, serve, waits, fault):
    with serve(fault, message("ok")):
        assert ask(SPEC).text == "ok"


def test_a_refusal_is_named_and_its_calls_are_not_run(ask, serve):
    with serve(events(*pieces(use("a", "x"), stop="refusal"), done=False)):
        reply = ask(SPEC, tools=[DO])
    assert (reply.declined, reply.calls) == ("refusal", ())


def test_the_default_cap_leaves_room_to_think_and_falls_to_what_an_older_model_allows(ask, serve):
    too_high = error(400, "max_tokens: 32000 > 8192, which is the maximum allowed number of output tokens")
    with serve(too_high, message("ok"), message("ok"), too_high) as server:
        assert output_cap(open_model(SPEC)) == 32_000
        ask(SPEC, times=2)
        with pytest.raises(RunStopped, match=r"model_options..max_tokens"):
            ask(SPEC, options={"max_tokens": 32_000})
    assert [body["max_tokens"] for body in server.requests] == [32_000, 8192, 8192, 32_000]


def test_thinking_that_was_signed_for_other_tools_is_left_out_and_later_thinking_kept(ask, provider_at):
    def signature(body):
        return body["tools"][0]["name"]

    def thinking_in(body):
        return [b["signature"] for turn in body["messages"] for b in turn["content"] if b["type"] == "thinking"]

    def claude(body):
        if set(thinking_in(body)) - {signature(body)}:
            return error(
                400, "Invalid `signature` in `thinking` block. The block is bound to a different conversation."
            )
        return message({**THOUGHT, "signature": signature(body)}, use(f"c{len(body['messages'])}", "x"))

    history = [{"role": "user", "content": "goal"}]
    with Scripted(claude, check=messages_fault) as server:
        provider_at("anthropic", server.origin)
        sent = []
        for name in ("one", "one", "two", "two", "one"):
            reply = ask(SPEC, history, tools=[Tool(name)])
            history += [reply.message, {"role": "tool", "tool_call_id": reply.calls[0].id, "content": "seen"}]
            sent.append(thinking_in(server.requests[-1]))
    assert sent == [[], ["one"], [], ["two"], []]


def aws_frame(payload, kind="event", name="chunk"):
    """One message of AWS's binary event stream."""
    fields = {":message-type": kind, f":{kind}-type": name, ":content-type": "application/json"}
    headers = b"".join(
        bytes([len(key)]) + key.encode() + struct.pack(">BH", 7, len(value)) + value.encode()
        for key, value in fields.items()
    )
    body = json.dumps(payload).encode()
    lengths = struct.pack(">II", 16 + len(headers) + len(body), len(headers))
    frame = lengths + struct.pack(">I", zlib.crc32(lengths)) + headers + body
    return frame + struct.pack(">I", zlib.crc32(frame))


def aws_stream(*frames):
    return Raw(200, b"".join(frames), {"Content-Type": "application/vnd.amazon.eventstream"})


@pytest.fixture
def aws(monkeypatch, tmp_path):
    pytest.importorskip("boto3")
    settings = {"REGION": "us-east-1", "ACCESS_KEY_ID": "dummy-id", "SECRET_ACCESS_KEY": "dummy-secret"}
    for name, value in {**settings, "CONFIG_FILE": tmp_path / "a", "SHARED_CREDENTIALS_FILE": tmp_path / "b"}.items():
        monkeypatch.setenv(f"AWS_{name}", str(value))
    monkeypatch.setenv("ANTHROPIC_API_KEY", "private")


@pytest.mark.parametrize(("token", "scheme"), [("", "AWS4-HMAC-SHA256 Credential=dummy-id/"), ("tok", "Bearer tok")])
def test_bedrock_gets_one_credential_and_its_event_stream_is_read(ask, monkeypatch, aws, waits, token, scheme):
    if token:
        monkeypatch.setenv("AWS_BEARER_TOKEN_BEDROCK", token)
    throttled = aws_stream(aws_frame({"message": "Too many tokens"}, "exception", "throttlingException"))
    frames = [aws_frame({"bytes": base64.b64encode(json.dumps(e).encode()).decode()}) for e in pieces(use("a", "x"))]
    with Scripted([throttled, aws_stream(*frames)], check=messages_fault) as server:
        monkeypatch.setenv("ANTHROPIC_BEDROCK_BASE_URL", server.origin)
        assert ask("bedrock/us.anthropic.claude-v1:0", tools=[DO]).calls[0].args == {"text": "x"}
    assert server.paths[1] == "/model/us.anthropic.claude-v1:0/invoke-with-response-stream"
    assert server.headers[1]["authorization"].startswith(scheme)
    assert "x-api-key" not in server.headers[1]
    assert "private" not in str(server.headers)


def test_bedrocks_messages_endpoint_gets_one_credential(ask, monkeypatch, aws):
    with Scripted([events(*pieces(use("a", "x")), done=False)], check=messages_fault) as server:
        monkeypatch.setenv("ANTHROPIC_BEDROCK_MANTLE_BASE_URL", f"{server.origin}/anthropic")
        assert ask("bedrock-mantle/anthropic.claude", tools=[DO]).calls
    assert (server.paths, server.requests[0]["model"]) == (["/anthropic/v1/messages"], "anthropic.claude")
    assert server.headers[0]["authorization"].startswith("AWS4")
    assert "x-api-key" not in server.headers[0]


@pytest.fixture
def vertex(monkeypatch):
    pytest.importorskip("google.auth")
    monkeypatch.setenv("ANTHROPIC_VERTEX_PROJECT_ID", "proj")
    monkeypatch.setenv("CLOUD_ML_REGION", "global")
    monkeypatch.setenv("ANTHROPIC_API_KEY", "private")


def test_vertex_gets_its_token_at_the_projects_path(ask, monkeypatch, vertex):
    monkeypatch.setenv("CLOUDSDK_AUTH_ACCESS_TOKEN", "dummy-token")
    with Scripted([events(*pieces(use("a", "x")), done=False)], check=messages_fault) as server:
        monkeypatch.setenv("ANTHROPIC_VERTEX_BASE_URL", server.url)
        assert ask("vertex/claude@2025", tools=[DO]).calls
    assert server.paths == [
        "/v1/projects/proj/locations/global/publishers/anthropic/models/claude@2025:streamRawPredict"
    ]
    assert server.headers[0]["authorization"] == "Bearer dummy-token"
    assert "private" not in str(server.headers)


def test_credentials_that_do_not_load_stop_the_run(ask, monkeypatch, vertex, tmp_path):
    (path := tmp_path / "key.json").write_text("not a key")
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(path))
    with Scripted([]) as server:
        monkeypatch.setenv("ANTHROPIC_VERTEX_BASE_URL", server.url)
        with pytest.raises(RunStopped, match=r"key\.json.*Google Cloud credentials"):
            ask("vertex/claude")
