import json

import pytest
from scripted import Scripted, error

from envrig.core.errors import RunStopped
from envrig.core.types import DO, Tokens
from envrig.models.chat import ContextFull

pytest.importorskip("anthropic")
SPEC = "anthropic/claude-haiku-4-5"
THOUGHT = {"type": "thinking", "thinking": "hm", "signature": "sig"}


def message(*blocks, stop="end_turn", **usage):
    blocks = [{"type": "text", "text": block} if isinstance(block, str) else block for block in blocks]
    return {"content": blocks, "stop_reason": stop, "usage": {"input_tokens": 5, "output_tokens": 2, **usage}}


def use(call_id, command):
    return {"type": "tool_use", "id": call_id, "name": "do", "input": {"text": command}}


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
