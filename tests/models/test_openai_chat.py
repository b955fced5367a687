import asyncio
import json

import pytest
from scripted import Scripted, call, error, text

from envrig.core.errors import EpisodeError
from envrig.core.types import Tokens, Tool
from envrig.models.lookup import open_model

SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}}}


def schema_of(body):
    return body.get("response_format", {}).get("json_schema", {}).get("schema")


@pytest.mark.parametrize(
    ("usage", "counts"),
    [
        (None, (None, None)),
        ("n/a", (None, None)),
        ((0, 0), (None, None)),
        ({"prompt_tokens": 9}, (9, None)),
        ({"prompt_tokens": 9, "completion_tokens": 2, "prompt_tokens_details": {"cached_tokens": 4}}, (9, 2, 4)),
        ({"prompt_tokens": 9, "completion_tokens": 2, "total_tokens": 111}, (9, 102)),
    ],
)
def test_tokens_are_counted_or_unknown(ask, usage, counts):
    with Scripted([text("ok", usage=usage)]) as server:
        assert ask(server.spec).tokens == Tokens("scripted@server", *counts)


@pytest.mark.parametrize(
    ("sent", "reasoning", "said"),
    [
        (text("<think>a</think> b"), "a", "b"),
        (text("a</think>b"), "a", "b"),
        (text("<think>a"), "a", ""),
        (text("b", reasoning_content="a"), "a", "b"),
        (text(None, reasoning="a"), "a", ""),
        (text('{"code": "</think>"}'), "", '{"code": "</think>"}'),
        (text([{"type": "text", "text": "b"}]), "", "b"),
    ],
)
def test_reasoning_is_kept_apart_from_the_text(ask, sent, reasoning, said):
    with Scripted([sent]) as server:
        reply = ask(server.spec)
    assert (reply.reasoning, reply.text) == (reasoning, said)


def test_options_reach_the_server_and_win_over_the_call(ask):
    options = {"temperature": 0.2, "chat_template_kwargs": {"enable_thinking": False}, "seed": None}
    with Scripted(["ok"]) as server:
        ask(server.spec, options=options, temperature=1, seed=3, max_tokens=5)
    sent = {
        key: value for key, value in server.requests[0].items() if key not in ("messages", "stream", "stream_options")
    }
    assert sent == {"model": "scripted", "temperature": 0.2, "max_tokens": 5} | {
        "chat_template_kwargs": {"enable_thinking": False}
    }


def test_fields_that_a_model_rejects_are_dropped_and_remembered(ask):
    def picky(body):
        if "max_tokens" in body:
            return error(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.")
        return next((error(400, f'Unknown name "{name}"') for name in ("seed", "temperature") if name in body), "ok")

    with Scripted(picky) as server:
        ask(server.spec, seed=1, temperature=0, max_tokens=5, times=4, options={"max_retries": 0})
    assert len(server.requests) == 4 + 3 + 2 + 1  # each call learns one field
    assert server.requests[-1]["max_completion_tokens"] == 5


def test_an_error_that_quotes_the_request_does_not_cost_later_calls_their_seed():
    async def run(model):
        with pytest.raises(EpisodeError):
            await model.complete([{"role": "user", "content": "bad"}], seed=1)
        await model.complete([{"role": "user", "content": "good"}], seed=2)
        await model.close()

    with Scripted(lambda body: error(400, json.dumps(body)) if "bad" in str(body) else "ok") as server:
        asyncio.run(run(open_model(server.spec)))
    assert server.requests[-1]["seed"] == 2


def test_an_error_that_quotes_the_request_costs_later_calls_only_its_cause(ask):
    with Scripted(lambda body: error(400, json.dumps(body)) if "temperature" in body else "ok") as server:
        ask(server.spec, seed=1, temperature=0, times=2)
    assert {"seed", "stream"} <= server.requests[-1].keys()


def after_a_reply(ask, server):
    history = [{"role": "user", "content": "a"}]
    return ask(server.spec, [*history, ask(server.spec, history).message, {"role": "user", "content": "b"}])


@pytest.mark.parametrize(("first", "requests"), [({"reasoning_content": "hm"}, 2), ({}, 3)])
def test_deepseek_gets_reasoning_back_on_a_turn_without_a_call(ask, first, requests):
    def deepseek(body):
        if any(m["role"] == "assistant" and not m.get("reasoning_content") for m in body["messages"]):
            return error(400, "The `reasoning_content` in the thinking mode must be passed back to the API.")
        return text("ok", **first)

    with Scripted(deepseek) as server:
        assert after_a_reply(ask, server).text == "ok"
    assert len(server.requests) == requests


def test_reasoning_is_left_out_for_a_server_that_will_not_take_it_back(ask):
    def strict(body):
        if "reasoning_content" in json.dumps(body):
            return error(400, "'messages.1' : property 'reasoning_content' is unsupported")
        return text("ok", reasoning_content="hm")

    with Scripted(strict) as server:
        assert after_a_reply(ask, server).text == "ok"


def test_openai_is_sent_what_its_newer_models_require(ask, provider_at):
    with Scripted(['{"choice": "b"}']) as server:
        provider_at("openai", server.url)
        reply = ask("openai/gpt-5", choices=["a", "b"], options={"max_tokens": 50, "api": "chat"})
    (body,) = server.requests
    assert (reply.text, reply.tokens.model) == ("b", "openai/gpt-5")
    assert (body["max_completion_tokens"], "max_tokens" in body) == (50, False)
    assert schema_of(body)["properties"]["choice"]["enum"] == ["a", "b"]


@pytest.mark.parametrize("said", ['"go west"', "go west", "Go West", '```json\n"go west"\n```', '{"a": "go west"}'])
def test_a_choice_is_asked_for_as_a_bare_string_and_read_in_any_wrapping(ask, said):
    with Scripted([said]) as server:
        assert ask(server.spec, choices=["look", "go west"]).text == "go west"
    assert schema_of(server.requests[0]) == {"type": "string", "enum": ["look", "go west"]}


def test_choices_move_into_an_object_for_a_server_that_wants_one(ask):
    def gateway(body):
        return '{"choice": "a"}' if schema_of(body)["type"] == "object" else error(400, "schema must be an object")

    with Scripted(gateway) as server:
        assert ask(server.spec, choices=["a", "b"], times=2).text == "a"
    assert len(server.requests) == 3


def test_a_schema_that_the_server_rejects_moves_into_the_prompt(ask):
    with Scripted([error(400, "response_format is unavailable"), '```json\n{"n": 1}\n```']) as server:
        assert ask(server.spec, schema=SCHEMA).text == '{"n": 1}'
    assert [schema_of(body) for body in server.requests] == [SCHEMA, None]
    assert json.dumps(SCHEMA) in server.requests[1]["messages"][-1]["content"]


def test_a_tool_whose_name_hosted_apis_refuse_can_still_be_called(ask):
    with Scripted(lambda body: call(body["tools"][1]["function"]["name"])) as server:
        assert ask(server.spec, tools=[Tool("fs_read"), Tool("fs.read")]).calls[0].name == "fs.read"


def test_text_that_is_not_unicode_is_still_sent(ask):
    with Scripted(["ok"]) as server:
        ask(server.spec, [{"role": "user", "content": "é \udcff"}])
    assert server.requests[0]["messages"][0]["content"] == "é ?"


def test_one_model_serves_concurrent_calls_in_one_loop_after_another():
    async def run(model):
        replies = await asyncio.gather(*(model.complete([{"role": "user", "content": str(n)}]) for n in range(8)))
        await model.close()
        return [reply.text for reply in replies]

    with Scripted(lambda body: body["messages"][0]["content"]) as server:
        model = open_model(server.spec)
        assert asyncio.run(run(model)) == asyncio.run(run(model)) == list("01234567")
