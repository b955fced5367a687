"""Classifies a failed request by what can be done about it.

Servers share no error codes, so most classes are recognised by the wording of the message.
"""

import json
import re
import time
from collections.abc import Mapping
from email.utils import mktime_tz, parsedate_tz
from typing import Literal

from envrig.core.args import arg
from envrig.core.errors import EnvrigError, EpisodeError, RunStopped
from envrig.core.types import Tokens
from envrig.models.chat import ContextFull
from envrig.models.endpoints import Endpoint

LONGEST_WAIT = 120.0
_CONTEXT = (
    r"context_length_exceeded|exceed_context_size|request_too_large|maximum (context|prompt) length"
    r"|(prompt|input) (is )?too long|input token count.{0,40}exceeds|input tokens exceed|reduce the length of the mess"
    r"|(longer|greater|larger) than the.{0,20} (context|model) (length|size)|exceed.{0,40}context (window|size|li|le)"
    r"|context (size|length|window).{0,20}exceed|context length (is|of) only|exceeded model token limit"
    r"|(input length|prompt token count).{0,30}exceeds the (maximum|limit)"
    r"|max_tokens must be at least 1, got (0|-(?!1\b)\d+)"  # vLLM, of the room that is left; a user may send -1
)
_FILTERED = (
    r"content_filter\b|content.policy.violation|content (management|filtering) policy|violating our usage policy"
    r"|(bio|cyber)_policy|misalignment_policy|input was flagged|flagged_input|Content Exists Risk"
    r"|data_inspection_failed|limited access to this content|Request blocked: prompt injection"
)
_REFUSED = r'"error_type": ?"refusal"'  # OpenRouter
_BAD_TOOL_CALL = (
    r"error parsing tool call|XML syntax error|expected element type <|failed to parse (XML|tool call|input at pos)"
    r"|tool_use_failed|output that does not match the expected|unexpected tokens remaining in message header"
)
_QUOTA = (
    r"insufficient_quota|billing_(hard_limit|not_active|error)|credit balance is too low|API usage limits|PerDay"
    r"|Key limit exceeded"
)
_WRONG_KEY = r"API_KEY_INVALID|API key (not valid|expired)|pass a valid API key|invalid_api_key"
_WRONG_MODEL = (
    r"model_not_found|not a valid model|invalid model|model\b.{0,120}(not found|does not exist)"
    r"|model identifier is invalid|on-demand throughput"
)
_NO_TOOLS = (
    r"not support (tools|tool use|function)|enable-auto-tool-choice|tools param requires|tools.{0,60}not supported"
    r"|no endpoints found that support tool"
)
_STATUS_OF_ERROR_TYPE = {
    429: "rate_limit|throttling",
    503: "overloaded|serviceUnavailable",
    400: "invalid_request|invalid_prompt|validationException",
    401: "authentication_error",
    403: "permission_error",
}


class Fault(Exception):
    """A request that failed. `status` is None where no HTTP error came: no connection, or an unreadable reply."""

    def __init__(self, status: int | None, body: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(status)
        self.status = status
        self.body = body
        self.retry_after = _retry_after(headers or {})
        self.reached_model = status is None
        """Whether the model may have worked on the request, so that the provider may bill it."""
        self.used: Tokens | None = None
        """The tokens that the server counted for it."""

    @classmethod
    def in_body(cls, error: object) -> "Fault":
        """The fault for an error that came under HTTP 200, as any does once a stream has begun."""
        fields = error if isinstance(error, Mapping) else {}
        body, code = json.dumps(error, ensure_ascii=False), str(fields.get("code"))
        if re.fullmatch(r"[45]\d\d", code):
            return cls(int(code), body)
        kind = f"{code} {fields.get('type')}"
        return cls(next((n for n, names in _STATUS_OF_ERROR_TYPE.items() if re.search(names, kind)), None), body)

    @property
    def message(self) -> str:
        return " ".join(_message(self.body).split())

    def matches(self, pattern: str) -> bool:
        return re.search(pattern, self.body[:10_000], re.IGNORECASE) is not None

    def rejects(self, field: str) -> bool:
        """Whether the server called the request invalid, and named this field."""
        return self.status in (400, 422) and self.matches(rf"(?<![a-z_]){re.escape(field)}(?![a-z_])")

    @property
    def context_full(self) -> bool:
        return self.status != 429 and self.matches(_CONTEXT)

    @property
    def declined(self) -> Literal["refusal", "content_filter"] | None:
        """Set if the model refused, or a content filter blocked the request or its reply."""
        if self.status not in (None, 400, 403):
            return None
        if self.matches(_REFUSED):
            return "refusal"
        return "content_filter" if self.matches(_FILTERED) else None

    @property
    def bad_tool_call(self) -> bool:
        """Whether the model wrote a tool call that the server could not parse."""
        return self.status in (None, 400, 500) and self.matches(_BAD_TOOL_CALL)

    @property
    def wrong_model(self) -> bool:
        return self.status in (400, 404) and self.matches(_WRONG_MODEL)

    @property
    def overloaded(self) -> bool:
        """Whether the server says that it has too many calls. 529 is Anthropic's status for that."""
        # OpenRouter's 402 has a Retry-After when the calls in flight have reserved all of the credit.
        return self.status in (429, 503, 529) or (self.status == 402 and bool(self.retry_after))

    @property
    def retryable(self) -> bool:
        """Whether the same request may work later."""
        if self.context_full or self.matches(_QUOTA) or self.matches(_NO_TOOLS):
            return False
        return self.status is None or self.overloaded or self.status in (408, 409) or self.status >= 500


class NoReply(Fault):
    """An answer that holds neither a reply nor an error. It may quote the model, so its words classify nothing."""

    def __init__(self, answer: object) -> None:
        super().__init__(None, f"the answer holds no reply: {answer}")

    def matches(self, pattern: str) -> bool:
        return False


class HiddenError(Fault):
    """A stream that Ollama ended early. Once one has begun, Ollama sends an empty chunk in place of any error."""

    def __init__(self) -> None:
        super().__init__(None, "the server broke off its reply, and gives the reason only without streaming")


def explain(
    fault: Fault, name: str, endpoint: Endpoint, options: Mapping[str, str], attempts: int, mid_episode: bool = False
) -> EnvrigError:
    """The error to raise for a fault that neither retrying nor a fallback request has got past.

    `options` maps the fields that the user set to the `--model-option` that set each.
    """
    status = fault.status
    words = endpoint.redact(fault.message)[:400].rstrip(".")
    where = f"{name} at {endpoint.url}" if endpoint.url else name
    what = f"{where}: {f'HTTP {status}: ' if status else ''}{words or 'no message'}."
    if fault.context_full:
        return ContextFull(what)
    if status == 402 or fault.matches(_QUOTA):
        return RunStopped(f"{what} The account behind {endpoint.key_setting} is out of quota; top it up and run again.")
    if status in (401, 403) or fault.matches(_WRONG_KEY):
        unset = not (endpoint.key or endpoint.login or endpoint.sdk_headers)
        return RunStopped(f"{what} Check {endpoint.key_setting}{' (not set)' if unset else ''}.")
    if fault.matches(_NO_TOOLS):
        return RunStopped(f"{what} Turn on the server's tool calling, or use {arg('action_format', 'text')} or choice.")
    if status in (404, 405) or (status and 300 <= status < 400) or fault.wrong_model:
        return RunStopped(f"{what} Check the model's name and address.")
    if option := next((option for field, option in options.items() if fault.rejects(field)), None):
        return RunStopped(f"{what} Check {arg('model_options', key=option)}.")
    if fault.retryable:
        tries = "1 try" if attempts == 1 else f"{attempts} tries"
        return EpisodeError(f"{what} Gave up after {tries}; run again to resume.")
    if mid_episode:
        return EpisodeError(f"{what} This may depend on what the agent did, so leaving it out can bias the rate.")
    return EpisodeError(what)


def _message(body: str) -> str:
    try:
        found = json.loads(body)
    except (ValueError, RecursionError):
        return body
    if isinstance(found, list) and found:  # Gemini
        found = found[0]
    if isinstance(found, dict):
        found = found.get("error", found)
    match found:
        case {"message": str(message), "metadata": {"raw": str(raw)}}:  # OpenRouter, passing on a provider's error
            return f"{message}: {raw}"
        case {"message": str(message)} | str(message):
            return message
    return json.dumps(found, ensure_ascii=False)


def _retry_after(headers: Mapping[str, str]) -> float | None:
    value = headers.get("retry-after", "")
    try:
        seconds = float(headers["retry-after-ms"]) / 1000 if "retry-after-ms" in headers else float(value)
    except ValueError:
        if (date := parsedate_tz(value)) is None:
            return None
        seconds = mktime_tz(date) - time.time()
    return seconds if seconds >= 0 else None
