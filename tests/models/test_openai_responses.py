import json

import pytest
from scripted import Scripted, error, events

from envrig.core.errors import RunStopped
from envrig.core.types import DO, Tokens
from envrig.models.chat import ContextFull

SPEC = "openai/gpt-6"
HI = {"role": "user", "content": "hi"}
THOUGHT = {"type": "reasoning", "id": "rs_1", "summary": [{"type": "summary_text", "text": "hm"}]}
SEALED = {**THOUGHT, "encrypted_content": "sealed"}
USAGE = {"input_tokens": 9, "output_tokens": 4, "input_tokens_details": {"cached_tokens": 2}}


def said(words, **fields):
    content = [{"type": "output_text", "text": words, "annotations": []}]
    return {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "content": content, **fields}


def called(arguments='{"text": "look"}', **fields):
    return {"type": "function_call", "id": "fc_1", "call_id": "c1", "name": "do", "arguments": arguments, **fields}


def response(*items, status="completed", **fields):
    whole = {"object": "response", "status": status, "output": list(items), "usage": USAGE, "error": None, **fields}
    return events({"type": "response.created", "response": {}}, {"type": f"response.{status}", "response": whole})


def incomplete(reason, *items):
    return response(*items, status="incomplete", incomplete_details={"reason": reason})


def responses_fault(body):
    """Checks a request against the SDK's parameters, and the API's rules for a history that it has not stored."""
    from openai.types.responses.response_create_params import ResponseCreateParamsStreaming

    if "messages" in body:
        return None
    if unknown := body.keys() - ResponseCreateParamsStreaming.__annotations__.keys():
        return f"unknown fields {unknown}"
    items = body["input"]
    calls = [item for item in items if item.get("type") == "function_call"]
    if [call["call_id"] for call in calls] != [item["call_id"] for item in items if "output" in item]:
        return "a call has no output"
    if not all(isinstance(json.loads(call["arguments"]), dict) for call in calls):
        return "arguments are no object"
    for item, after in zip(items, [*items[1:], {}], strict=True):
        if item.get("type") == "reasoning" and not (item.get("encrypted_content") and after.get("id")):
            return "reasoning that was not stored, or lacks its following item"
    return None


@pytest.fixture
def serve(provider_at):
    def serve(*script):
        server = Scripted(script, check=responses_fault)
        provider_at("openai", server.url)
        return server

    return serve


def second_turn(ask):
    first = ask(SPEC, tools=[DO], seed=1)
    results = [{"role": "tool", "tool_call_id": call.id, "content": "seen"} for call in first.calls]
    ask(SPEC, [HI, first.message, *(results or [HI])], tools=[DO])
    return first


def test_reasoning_goes_back_with_its_call_and_nothing_is_stored(ask, serve):
    items = [SEALED, said("Looking.", phase="commentary"), called()]
    with serve(response(*items), response(said("ok"))) as server:
        first = second_turn(ask)
    assert (first.reasoning, first.calls[0].args, first.tokens) == ("hm", {"text": "look"}, Tokens(SPEC, 9, 4, 2))
    body = server.requests[1]
    assert body["input"] == [HI, *items, {"type": "function_call_output", "call_id": "c1", "output": "seen"}]
    assert (body["store"], body["stream"], body["include"]) == (False, True, ["reasoning.encrypted_content"])
    assert (body["tools"][0]["name"], body["tools"][0]["strict"]) == ("do", False)
    assert server.paths[1] == "/v1/responses"


@pytest.mark.parametrize(
    "first",
    [
        response(THOUGHT, called()),
        response(SEALED, called('{"text": "a" "b"}')),
        incomplete("max_output_tokens", SEALED),
        incomplete("max_output_tokens", said("So"), SEALED),
    ],
    ids=["reasoning not encrypted", "broken arguments", "only reasoning", "reasoning last"],
)
def test_the_history_stays_one_that_the_api_takes(ask, serve, first):
    with serve(first, response(said("ok"))) as server:
        second_turn(ask)
    assert len(server.requests) == 2


def test_reasoning_that_the_server_cannot_decrypt_is_left_out(ask, serve):
    with serve(
        response(SEALED, called()), error(400, code="invalid_encrypted_content"), response(said("ok"))
    ) as server:
        second_turn(ask)
    assert ["sealed" in json.dumps(body) for body in server.requests] == [False, True, False]


def test_options_written_for_chat_completions_are_translated(ask, serve):
    options = {"max_tokens": 50, "reasoning_effort": "low", "verbosity": "low", "seed": None}
    with serve(response(said("Well.", phase="commentary"), said('{"choice": "b"}', phase="final_answer"))) as server:
        assert ask(SPEC, choices=["a", "b"], max_tokens=9, options=options).text == "b"
    (body,) = server.requests
    assert (body["max_output_tokens"], body["reasoning"], body["text"]["verbosity"]) == (50, {"effort": "low"}, "low")
    assert body["text"]["format"]["schema"]["properties"]["choice"]["enum"] == ["a", "b"]


def test_a_rejected_option_is_named_as_the_user_wrote_it(ask, serve):
    rejected = error(400, "Unsupported value: 'none'", param="reasoning.effort")
    with serve(rejected), pytest.raises(RunStopped, match=r"model_options..reasoning_effort"):
        ask(SPEC, options={"reasoning_effort": "none"})


def test_an_option_that_only_chat_completions_has_keeps_that_api(ask, serve):
    with serve("ok") as server:
        ask(SPEC, options={"stop": ["END"]})
    assert server.paths == ["/v1/chat/completions"]


@pytest.mark.parametrize("fault", [error(404), error(400, "The model 'x' is not supported with the Responses API.")])
def test_a_server_without_the_api_gets_chat_completions_from_then_on(ask, serve, fault):
    with serve(fault, "ok", "ok") as server:
        assert ask(SPEC, times=2).text == "ok"
    assert server.paths == ["/v1/responses", "/v1/chat/completions", "/v1/chat/completions"]


def test_a_model_without_reasoning_is_not_asked_for_it(ask, serve):
    with serve(error(400, "Encrypted content is not supported.", param="include"), response(said("ok"))) as server:
        ask(SPEC)
    assert "include" not in server.requests[1]


@pytest.mark.parametrize(
    ("answer", "declined", "cut_off"),
    [
        (response(said("", content=[{"type": "refusal", "refusal": "No."}])), "refusal", False),
        (incomplete("content_filter", called()), "content_filter", False),
        (response(status="failed", error={"code": "bio_policy", "message": "no"}), "content_filter", False),
        (incomplete("max_output_tokens", called('{"te', status="incomplete")), None, True),
    ],
)
def test_refusals_filters_and_cut_offs_are_told_apart(ask, serve, answer, declined, cut_off):
    with serve(answer):
        reply = ask(SPEC, tools=[DO])
    assert (reply.declined, reply.cut_off) == (declined, cut_off)
    assert all(call.cut_off for call in reply.calls)


def test_a_reply_that_fills_its_cap_is_cut_off_whatever_its_status(ask, serve):
    with serve(response(said("par")), response(said("whole"))):
        assert [ask(SPEC, max_tokens=cap).cut_off for cap in (4, 5)] == [True, False]


def test_errors_in_a_stream_are_classified(ask, serve, waits):
    busy = response(status="failed", error={"code": "rate_limit_exceeded", "message": "later"})
    early = events({"type": "response.created", "response": {}}, done=False)
    full = events({"type": "error", "code": "context_length_exceeded", "message": "too long"})
    with serve(busy, early, response(usage=None), {"output": "odd"}, full), pytest.raises(ContextFull):
        ask(SPEC)


@pytest.mark.parametrize(
    ("setting", "header"),
    [("AZURE_OPENAI_API_KEY", {"api-key": "dummy"}), ("AZURE_OPENAI_AD_TOKEN", {"authorization": "Bearer dummy"})],
)
@pytest.mark.parametrize("path", ["/", "/openai/deployments/d/chat/completions?api-version=2024-10-21"])
def test_azure_gets_its_own_credential_and_none_of_openais(ask, monkeypatch, setting, header, path):
    for name in ("API_KEY", "ORG_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", "private")
    monkeypatch.setenv(setting, "dummy")
    with Scripted([{"status": "completed", "output": [said("ok")]}], check=responses_fault) as server:
        monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", server.origin + path)
        assert ask("azure/my-gpt").text == "ok"
    assert (server.paths, server.requests[0]["model"]) == (["/openai/v1/responses?api-version=preview"], "my-gpt")
    assert {name: value for name, value in server.headers[0].items() if "dummy" in value} == header
    assert "private" not in str(server.headers)
