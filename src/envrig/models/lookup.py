"""Opens a model by the name that users give it."""

from collections.abc import Mapping
from importlib.util import find_spec
from typing import Any

from envrig.core.args import arg
from envrig.core.errors import InputError
from envrig.models.chat import Model
from envrig.models.client import Client
from envrig.models.endpoints import CLAUDE_PROVIDERS, Spec, endpoints_of, parse
from envrig.models.options import check_options, options_for

_FORMS = "NAME@URL, or PROVIDER/NAME with openai, azure, anthropic, bedrock, vertex, gemini or ollama"
# For each provider: envrig's extra, and the modules that it brings.
_EXTRAS = {
    "anthropic": ("anthropic", ["anthropic"]),
    "bedrock": ("bedrock", ["anthropic", "boto3"]),
    "bedrock-mantle": ("bedrock", ["anthropic", "boto3"]),
    "vertex": ("vertex", ["anthropic", "google", "google.auth"]),
}


def is_model(spec: str) -> bool:
    """Whether the text is written as a model."""
    return parse(spec) is not None


def model_name(spec: str) -> str:
    """The spec without address or credentials. NAME@URL becomes `NAME@server`, which no price table matches."""
    return model_spec(spec).name


def model_spec(spec: str) -> Spec:
    """The parsed spec. Raises `InputError` if the text names no model."""
    parsed = parse(spec)
    if parsed is None or not parsed.model.strip():
        shown = spec.partition("://")[0] + "://…" if "://" in spec else spec
        raise InputError(f"{shown!r:.100} names no model. Write {_FORMS}.")
    return parsed


def open_model(
    spec: str,
    *,
    timeout: float = 600.0,
    retries: int = 8,
    options: Mapping[str, Any] | None = None,
    role: str | None = None,
) -> Model:
    """A client that connects at its first call.

    `options` are extra fields of every request, and win over a call's own; None removes a field. One written
    SCOPE:KEY applies only if the scope is this model, its provider or `role`. Three are not sent: `max_retries` and
    `timeout` replace the arguments, and `api` chooses between OpenAI's two.
    """
    parsed = model_spec(spec)
    fields = options_for(options or {}, parsed, role)
    check_options(fields)
    retries, timeout = fields.pop("max_retries", retries), fields.pop("timeout", timeout)
    client = _client_class(parsed, fields.pop("api", None), fields)
    return client(parsed, endpoints_of(parsed), timeout, retries, fields)


def output_cap(model: Model, max_tokens: int | None = None) -> int | None:
    """The most output tokens that `model.complete(max_tokens=max_tokens)` may use, or None if it has no cap.

    The user's options win over the argument, and Claude has a default. A user's own model is taken to obey it.
    """
    cap = model.output_cap(max_tokens) if hasattr(model, "output_cap") else max_tokens
    return cap if cap is not None and cap > 0 else None  # llama.cpp reads -1 as no cap


def describe_cap(model: Model) -> str:
    """The limit that cuts off the model's replies, in words."""
    cap = output_cap(model)
    return f"its cap of {cap:,} tokens" if cap else "the server's limit on a reply, or on the whole context"


def cut_off_warning(model: Model) -> str:
    """What to tell the user when a reply was cut off."""
    setting = arg("model_options", key="max_tokens")
    return f"A reply of {model.name} was cut off at {describe_cap(model)}. {setting} sets the cap."


def _client_class(spec: Spec, api: str | None, options: Mapping[str, Any]) -> type[Client]:
    if spec.provider in CLAUDE_PROVIDERS:
        extra, modules = _EXTRAS[spec.provider]
        if not all(find_spec(module) for module in modules):
            raise InputError(f"The model {spec.name} needs its provider's SDK. Run: pip install 'envrig[{extra}]'")
        from envrig.models.anthropic_chat import AnthropicChat

        return AnthropicChat
    from envrig.models.openai_chat import OpenAIChat
    from envrig.models.openai_responses import CHAT_ONLY_OPTIONS, OpenAIResponses

    if api is None:
        chat_only = any(options.get(name) is not None for name in CHAT_ONLY_OPTIONS)
        api = "responses" if spec.provider in ("openai", "azure") and not chat_only else "chat"
    return OpenAIResponses if api == "responses" else OpenAIChat
