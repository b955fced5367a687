"""Sorts a failed request by what can be done about it."""

import json
import re
import time
from collections.abc import Mapping
from email.utils import mktime_tz, parsedate_tz

from envrig.core.args import arg
from envrig.core.errors import EnvrigError, EpisodeError, RunStopped
from envrig.models.chat import ContextFull
from envrig.models.endpoints import Endpoint

LONGEST_WAIT = 120.0
_CONTEXT = (
    r"context_length_exceeded|exceed_context_size|maximum context length|prompt is too long|maximum prompt length"
    r"|input token count.{0,40}exceeds|longer than the maximum model length|exceed.{0,40}context (window|size|li|le)"
    r"|context (size|length).{0,20}exceeded|context length (is|of) only|request_too_large"
)
_QUOTA = r"insufficient_quota|billing_(hard_limit|not_active)|credit balance is too low|API usage limits|PerDay"
_WRONG_KEY = r"API_KEY_INVALID|API key (not valid|expired)|pass a valid API key|invalid_api_key"
_WRONG_MODEL = r"model_not_found|not a valid model|invalid model|model\b.{0,120}(not found|does not exist)"
_NO_TOOLS = (
    r"not support (tools|tool use|function)|enable-auto-tool-choice|tools param requires|tools.{0,60}not supported"
)


class Fault(Exception):
    """A request that failed. `status` is None where no HTTP error came: no connection, or an unreadable reply."""

    def __init__(self, status: int | None, body: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(status)
        self.status = status
        self.body = body
        self.retry_after = _retry_after(headers or {})

    def says(self, pattern: str) -> bool:
        return re.search(pattern, self.body[:10_000], re.IGNORECASE) is not None

    def rejects(self, field: str) -> bool:
        """Whether the server turned the request down, and named this field."""
        return self.status in (400, 422) and self.says(rf"(?<![a-z_]){re.escape(field)}(?![a-z_])")

    @property
    def context_full(self) -> bool:
        return self.status != 429 and self.says(_CONTEXT)

    @property
    def crowded(self) -> bool:
        """Whether the server says that it has too many calls. 529 is Anthropic's "overloaded"."""
        return self.status in (429, 503, 529)

    @property
    def passing(self) -> bool:
        """Whether the same request may work later."""
        if self.context_full or self.says(_QUOTA) or self.says(_NO_TOOLS):
            return False
        return self.status is None or self.status in (408, 409, 429) or self.status >= 500


def explain(fault: Fault, name: str, endpoint: Endpoint, options: Mapping[str, object], tries: int) -> EnvrigError:
    """The error for a fault that neither waiting nor a plainer request has mended."""
    status = fault.status
    words = " ".join(endpoint.redact(_message(fault.body)).split())[:400].rstrip(".")
    what = f"{name} at {endpoint.url}: {f'HTTP {status}: ' if status else ''}{words or 'no message'}."
    if fault.context_full:
        return ContextFull(what)
    if status == 402 or fault.says(_QUOTA):
        return RunStopped(f"{what} The account behind {endpoint.key_setting} is out of quota; top it up and run again.")
    if status in (401, 403) or fault.says(_WRONG_KEY):
        return RunStopped(
            f"{what} Check {endpoint.key_setting}{'' if endpoint.key or endpoint.login else ' (not set)'}."
        )
    if fault.says(_NO_TOOLS):
        return RunStopped(f"{what} Turn on the server's tool calling, or use {arg('action_format', 'text')} or choice.")
    if status in (404, 405) or (status and 300 <= status < 400) or (status == 400 and fault.says(_WRONG_MODEL)):
        return RunStopped(f"{what} Check the model's name and address.")
    if option := next((option for option in options if fault.rejects(option)), None):
        return RunStopped(f"{what} Check {arg('model_options', key=option)}.")
    if fault.passing:
        return EpisodeError(f"{what} Gave up after {tries} {'try' if tries == 1 else 'tries'}; run again to resume.")
    return EpisodeError(what)


def _message(body: str) -> str:
    try:
        found = json.loads(body)
    except (ValueError, RecursionError):
        return body
    if isinstance(found, list) and found:  # Gemini
        found = found[0]
    for key in ("error", "message"):
        if isinstance(found, dict):
            found = found.get(key, found)
    return found if isinstance(found, str) else json.dumps(found, ensure_ascii=False)


def _retry_after(headers: Mapping[str, str]) -> float | None:
    value = headers.get("retry-after", "")
    try:
        seconds = float(headers["retry-after-ms"]) / 1000 if "retry-after-ms" in headers else float(value)
    except ValueError:
        if (date := parsedate_tz(value)) is None:
            return None
        seconds = mktime_tz(date) - time.time()
    return seconds if seconds >= 0 else None
