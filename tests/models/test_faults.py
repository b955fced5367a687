import asyncio
import threading
from unittest.mock import AsyncMock

import pytest
from scripted import DROP, Raw, Scripted, error, events, text

from envrig.core.errors import EpisodeError, RunStopped
from envrig.models.chat import ContextFull, on_failed_try
from envrig.models.lookup import open_model

RETRYABLE = {
    "429": error(429),
    "500": error(500),
    "502 page": Raw(502, b"<html>Bad gateway</html>"),
    "dropped": DROP,
    "empty choices": {"choices": []},
    "error under 200": {"error": {"message": "upstream"}},
    "not JSON": Raw(200, b"<html>"),
    "half a body": Raw(200, b'{"choi', {"Content-Length": 99, "Connection": "close"}),
    "broken off": text("par", finish="error"),
    "no content and zero tokens": text("", usage=(0, 0)),
    "no content and no output": text(None, usage=(9, 0)),
    "stream that ends early": events({"choices": [{"delta": {"content": "par"}}]}, done=False),
    "event cut short": events('data: {"content_filter_results": {}, "choices": "maximum context length', done=False),
    "stream of nothing": events(": OPENROUTER PROCESSING"),
    "stream of other things": events({"choices": ["a"]}),
    "error in a stream": events({"choices": [{"delta": {"content": "par"}}]}, {"error": {"code": 502}}),
    "error in a choice": {"choices": [{"message": {"content": "par"}, "error": {"code": 429}}]},
}


@pytest.mark.parametrize("fault", RETRYABLE.values(), ids=RETRYABLE)
def test_a_burst_of_faults_is_retried_and_a_lasting_one_is_an_episode_error(ask, waits, fault):
    with Scripted([fault, fault, "ok"]) as server:
        assert ask(server.spec).text == "ok"
    with Scripted(lambda _: fault) as server, pytest.raises(EpisodeError, match="3 tries"):
        ask(server.spec, options={"max_retries": 2})
    assert len(server.requests) == 3
    assert "max_retries" not in server.requests[0]


def test_waits_grow_and_obey_retry_after(ask, waits):
    with Scripted([*[error(500, retry_after=None)] * 3, error(429, retry_after=40), "ok"]) as server:
        ask(server.spec)
    assert 0.3 < waits[0] < waits[1] < waits[2] <= 2
    assert 40 <= waits[3] <= 48


@pytest.mark.parametrize("wait", [3600, "Fri, 01 Jan 2100 00:00:00 GMT"])
def test_a_very_long_retry_after_is_not_sat_out(ask, wait):
    with Scripted([error(429, retry_after=wait)]) as server, pytest.raises(EpisodeError, match="429"):
        ask(server.spec)


def test_a_try_that_never_connected_is_not_counted(waits):
    async def run():
        counted = AsyncMock()
        on_failed_try.set(counted)
        answer = {"choices": [{"message": {"content": "ok"}}], "usage": {"prompt_tokens": 9, "completion_tokens": 1}}
        with Scripted([Raw(200, answer, {"Connection": "close"})]) as server:
            model = open_model(server.spec, retries=1)
            await model.complete([{"role": "user", "content": "hi"}])
        with pytest.raises(EpisodeError, match="connection failed"):
            await model.complete([{"role": "user", "content": "hi"}])
        await model.close()
        return counted.await_count

    assert asyncio.run(run()) == 0


@pytest.mark.parametrize(("name", "closes"), [("llama.cpp", True), ("uvicorn", False)])
def test_only_llama_cpp_is_asked_to_close_each_connection(ask, name, closes):
    answer = Raw(200, {"choices": [{"message": {"content": "ok"}}]}, {"Server": name})
    with Scripted([answer, answer]) as server:
        ask(server.spec, times=2)
    assert [headers.get("connection") == "close" for headers in server.headers] == [False, closes]


def test_a_server_that_hangs_is_timed_out(ask):
    released = threading.Event()
    with (
        Scripted(lambda _: released.wait() and "late") as server,
        pytest.raises(EpisodeError, match=r"timeout.*sets that"),
    ):
        ask(server.spec, options={"timeout": 0.05, "max_retries": 0})
    released.set()


@pytest.mark.parametrize(
    "fault",
    [
        error(400, code="context_length_exceeded"),
        error(400, type="exceed_context_size_error"),
        error(500, "Context size has been exceeded."),
        error(400, "This model's maximum context length is 4096 tokens. Reduce max_tokens."),
        Raw(400, [{"error": {"message": "The input token count (9) exceeds the maximum number of tokens (8)."}}]),
        Raw(400, {"object": "error", "message": "The input (9100 tokens) is longer than the model's context length"}),
        error(400, "Input length (9100 tokens) exceeds the maximum allowed length (8186 tokens)."),
        error(400, "The decoder prompt (length 9) is longer than the maximum model length of 8."),
        error(400, "max_tokens must be at least 1, got -7584. (parameter=max_tokens, value=-7584)"),
        error(400, "Requested token count exceeds the model's maximum context length of 8 tokens."),
        error(400, "the prompt is longer than the context length currently available to the model"),
        error(400, "prompt too long; exceeded max context length by 9 tokens"),
        error(400, "The number of tokens to keep from the initial prompt is greater than the context length"),
        error(400, "Please reduce the length of the messages or completion."),
        Raw(400, {"message": "Input is too long for requested model."}),
        error(400, "Provider returned error", metadata={"raw": "prompt is too long: 9 tokens > 8 maximum"}),
        events({"error": {"code": 400, "message": "This endpoint's maximum context length is 8 tokens."}}),
        events('error: {"code":400,"message":"the request exceeds the available context size"}'),
    ],
)
def test_a_full_context_is_not_retried(ask, fault):
    with Scripted([fault]) as server, pytest.raises(ContextFull):
        ask(server.spec)


@pytest.mark.parametrize(
    ("fault", "setting"),
    [
        (error(401), r"ENVRIG_API_KEY \(not set\)"),
        (error(403), "ENVRIG_API_KEY"),
        (error(400, "API key not valid. Please pass a valid API key."), "ENVRIG_API_KEY"),
        (error(404, "no such model"), "scripted.*no such model.*name and address"),
        (error(429, code="insufficient_quota"), "quota"),
        (error(402), "quota"),
        (error(403, "Key limit exceeded (total limit)"), "quota"),
        (events({"type": "error", "error": {"type": "billing_error"}}), "quota"),
        (events({"type": "error", "error": {"type": "authentication_error"}}), "ENVRIG_API_KEY"),
        ({"error": {"code": 402, "message": "Insufficient credits"}}, "quota"),
        (error(404, "No endpoints found that support tool use."), "action_format="),
        (error(400, '"auto" tool choice requires --enable-auto-tool-choice'), "action_format="),
        (error(500, "tools param requires --jinja flag"), "action_format="),
        (error(400, "Unsupported value: 'temperature'"), r"model_options..temperature"),
    ],
)
def test_what_only_the_user_can_fix_stops_the_run_at_once(ask, fault, setting):
    with Scripted([fault]) as server, pytest.raises(RunStopped, match=setting):
        ask(server.spec, options={"temperature": 0})


def test_an_unknown_400_breaks_only_its_episode_and_later_in_one_warns_of_bias(ask):
    history = [{"role": role, "content": "hi"} for role in ("user", "assistant", "user")]
    with Scripted(lambda _: error(400, "Provider returned error", metadata={"raw": "odd"})) as server:
        with pytest.raises(EpisodeError, match=r"error: odd\.$"):
            ask(server.spec)
        with pytest.raises(EpisodeError, match=r"odd.*can bias the rate"):
            ask(server.spec, history)


@pytest.mark.parametrize(
    "fault",
    [error(400, "max_tokens must be at least 1, got -1."), events({"type": "error", "code": "invalid_prompt"})],
)
def test_an_invalid_request_is_neither_retried_nor_taken_for_a_full_context(ask, fault):
    with Scripted([fault]) as server, pytest.raises(EpisodeError, match="HTTP 400"):
        ask(server.spec)


def test_credit_that_calls_in_flight_have_reserved_is_waited_for(ask, waits):
    with Scripted([error(402, retry_after=2), "ok"]) as server:
        assert ask(server.spec).text == "ok"


@pytest.mark.parametrize(
    ("answer", "declined"),
    [
        (text(None, refusal="I cannot help with that."), "refusal"),
        (text(None, finish="content_filter", usage=(9, 0)), "content_filter"),
        (text("par", finish="content_filter: PROHIBITED_CONTENT"), "content_filter"),
        (error(400, "The response was filtered.", code="content_filter"), "content_filter"),
        (error(400, "Your prompt was flagged as potentially violating our usage policy."), "content_filter"),
        (error(403, "The model requires moderation. Your input was flagged for violence."), "content_filter"),
        (error(403, "Request blocked: prompt injection patterns detected"), "content_filter"),
        (error(403, "The provider refused to respond", metadata={"error_type": "refusal"}), "refusal"),
        (error(400, "Invalid prompt: we've limited access to this content for safety reasons."), "content_filter"),
    ],
)
def test_refusals_and_filters_are_replies_under_their_own_names(ask, answer, declined):
    with Scripted([answer]) as server:
        assert ask(server.spec).declined == declined


@pytest.mark.parametrize(
    "answer",
    [
        error(500, 'error parsing tool call: raw=\'{"text": "maximum context length"}]\', err=invalid character'),
        error(500, "XML syntax error on line 8: element <function> closed by </parameter>"),
        events({"error": {"message": "expected element type <function> but have <parameter>"}}),
        error(500, 'unexpected tokens remaining in message header: Some("to=functions.do")'),
        error(400, "Failed to call a function.", code="tool_use_failed"),
        text(None, finish="function_call_filter: MALFORMED_FUNCTION_CALL", usage=(9, 0)),
    ],
)
def test_a_tool_call_that_the_server_cannot_parse_is_not_retried(ask, answer):
    with Scripted([answer]) as server:
        reply = ask(server.spec)
    assert reply.problem
    assert not reply.calls
