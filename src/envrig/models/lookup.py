"""Opens a model by the name that users give it."""

from collections.abc import Mapping
from importlib.util import find_spec
from typing import Any

from envrig.core.args import arg
from envrig.core.errors import InputError
from envrig.models.chat import Model
from envrig.models.endpoints import Spec, endpoints_of, parse

_FORMS = "openai/NAME, anthropic/NAME, gemini/NAME, ollama/NAME or NAME@URL"
_OURS = ("model", "messages", "system", "tools", "stream", "n", "seed")


def is_model(spec: str) -> bool:
    """Whether the text has the form of a model."""
    return parse(spec) is not None


def model_name(spec: str) -> str:
    """The spec without address or credentials. NAME@URL becomes `NAME@server`, which no price table matches."""
    return _parsed(spec).name


def open_model(
    spec: str, *, timeout: float = 600.0, retries: int = 8, options: Mapping[str, Any] | None = None
) -> Model:
    """A client that connects at its first call.

    `options` are extra fields of every request, and win over a call's own; None removes a field. The two that are not
    sent, `max_retries` and `timeout`, replace the arguments.
    """
    parsed = _parsed(spec)
    fields = dict(options or {})
    retries, timeout = fields.pop("max_retries", retries), fields.pop("timeout", timeout)
    if type(retries) is not int or retries < 0:
        raise InputError(f"{arg('model_options', key='max_retries')} takes a whole number from 0 up, not {retries!r}.")
    if type(timeout) not in (int, float) or not timeout > 0:
        raise InputError(f"{arg('model_options', key='timeout')} takes a number of seconds above 0, not {timeout!r}.")
    for name, value in fields.items():
        if name in _OURS and not (name == "seed" and value is None):
            raise InputError(f"envrig sets the request's {name!r} itself. Leave it out of {arg('model_options')}.")
        if name.lower() in ("api_key", "base_url"):
            raise InputError(
                f"{arg('model_options')} takes no {name}. Keys come from the environment, addresses from NAME@URL."
            )
    if parsed.provider != "anthropic":
        from envrig.models.openai_chat import OpenAIChat

        return OpenAIChat(parsed, endpoints_of(parsed), timeout, retries, fields)
    if find_spec("anthropic") is None:
        raise InputError(f"The model {parsed.name} needs Anthropic's SDK. Run: pip install 'envrig[anthropic]'")
    from envrig.models.anthropic_chat import AnthropicChat

    return AnthropicChat(parsed, endpoints_of(parsed), timeout, retries, fields)


def _parsed(spec: str) -> Spec:
    parsed = parse(spec)
    if parsed is None or not parsed.model.strip():
        shown = spec.partition("://")[0] + "://…" if "://" in spec else spec
        raise InputError(f"{shown!r:.100} names no model. Write {_FORMS}.")
    return parsed
