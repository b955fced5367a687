"""Where a model's spec points, and which credential may go there."""

import base64
import os
import re
from dataclasses import dataclass, field
from urllib.parse import SplitResult, parse_qsl, quote, unquote, urlsplit

from envrig.core.errors import InputError

OWN_KEY = "ENVRIG_API_KEY"
SERVER = "server"
_AT_URL = re.compile(r"(.*?)@((?:[a-z]+://|[\w.-]+:\d+(?:/|$)).*)", re.IGNORECASE | re.DOTALL)
_BETWEEN_URLS = re.compile(r"\s*,\s*(?=[a-z]+://|[\w.-]+:\d+(?:/|,|$)|$)", re.IGNORECASE)
CLAUDE_PROVIDERS = ("anthropic", "bedrock", "bedrock-mantle", "vertex")
_PREFIXED = re.compile(rf"(openai|azure|gemini|ollama|{'|'.join(CLAUDE_PROVIDERS)})/(.*)", re.IGNORECASE | re.DOTALL)
AZURE_TOKEN = "AZURE_OPENAI_AD_TOKEN"


@dataclass(frozen=True, slots=True)
class Spec:
    """A model as the user names it. `provider` is `SERVER` for NAME@URL."""

    provider: str
    model: str
    url: str = field(default="", repr=False)

    @property
    def name(self) -> str:
        return f"{self.model}@{SERVER}" if self.provider == SERVER else f"{self.provider}/{self.model}"


@dataclass(frozen=True, slots=True)
class Endpoint:
    """An address that is safe to print, and the credentials that go with it."""

    url: str
    """Empty where the SDK works the address out from a region."""
    key_setting: str = OWN_KEY
    key: str = field(default="", repr=False)
    login: tuple[str, str] | None = field(default=None, repr=False)
    query: dict[str, str] = field(default_factory=dict, repr=False)
    sdk_headers: bool = False
    """Whether to keep the headers that the SDK fills from the environment, which only its provider may see."""

    @property
    def basic(self) -> str:
        """The token of HTTP basic authentication, if the URL held a login."""
        return base64.b64encode(":".join(self.login).encode()).decode() if self.login else ""

    def redact(self, text: str) -> str:
        secrets = [self.key, self.basic, self.login[1] or self.login[0] if self.login else ""]
        secrets += [value for value in self.query.values() if len(value) >= 8]
        forms = {form for secret in secrets if secret for form in (secret, quote(secret, safe=""))}
        for form in sorted(forms, key=len, reverse=True):
            # A placeholder key such as "x" would otherwise be struck out of every word.
            text = re.sub(re.escape(form) if len(form) >= 8 else rf"(?<!\w){re.escape(form)}(?!\w)", "***", text)
        return text


@dataclass(frozen=True, slots=True)
class _Provider:
    url: str
    domain: str
    key_settings: tuple[str, ...]
    url_setting: str | None = None


_PROVIDERS = {
    "openai": _Provider("https://api.openai.com/v1", "openai.com", ("OPENAI_API_KEY",), "OPENAI_BASE_URL"),
    "anthropic": _Provider("https://api.anthropic.com", "anthropic.com", ("ANTHROPIC_API_KEY",), "ANTHROPIC_BASE_URL"),
    "gemini": _Provider(
        "https://generativelanguage.googleapis.com/v1beta/openai",
        "googleapis.com",
        ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
    ),
}

# For each cloud: the variables of its address and of its token, and what the SDK falls back on without a token.
_CLOUDS = {
    "bedrock": ("ANTHROPIC_BEDROCK_BASE_URL", "AWS_BEARER_TOKEN_BEDROCK", "your AWS credentials"),
    "bedrock-mantle": ("ANTHROPIC_BEDROCK_MANTLE_BASE_URL", "AWS_BEARER_TOKEN_BEDROCK", "your AWS credentials"),
    "vertex": ("ANTHROPIC_VERTEX_BASE_URL", "CLOUDSDK_AUTH_ACCESS_TOKEN", "your Google Cloud credentials"),
}


def parse(spec: str) -> Spec | None:
    """The spec, or None if the text is not written as a model."""
    if found := _AT_URL.fullmatch(spec.strip()):
        return Spec(SERVER, found[1], found[2])
    if found := _PREFIXED.fullmatch(spec.strip()):
        return Spec(found[1].lower(), found[2])
    return None


def endpoints_of(spec: Spec) -> list[Endpoint]:
    """Reads the environment's variables, and refuses a missing key or an unusable address."""
    if spec.provider in _CLOUDS:
        return [_cloud(spec)]
    if spec.provider == "azure":
        return [_azure(spec)]
    if spec.provider != SERVER:
        return [_ollama() if spec.provider == "ollama" else _hosted(spec)]
    urls = dict.fromkeys(_BETWEEN_URLS.split(spec.url))
    return [_third_party(_split(url, f"The URL of the model {spec.model!r}"), "/v1", _key(OWN_KEY)) for url in urls]


def _hosted(spec: Spec) -> Endpoint:
    provider = _PROVIDERS[spec.provider]
    url = provider.url
    if provider.url_setting and (moved := os.environ.get(provider.url_setting, "").strip()):
        parts = _split(moved, provider.url_setting)
        if parts.scheme != "https" or not str(parts.hostname).endswith(f".{provider.domain}"):
            if not _key(OWN_KEY):
                raise InputError(
                    f"{provider.url_setting} points at {parts.hostname}, and {provider.key_settings[0]} goes to "
                    f"{provider.domain} only. Unset {provider.url_setting}, or set {OWN_KEY} to that server's key."
                )
            return _third_party(parts, "", _key(OWN_KEY))
        url = _printable(parts, "")
    for setting in provider.key_settings:
        if key := _key(setting):
            return Endpoint(url, setting, key, sdk_headers=spec.provider != "gemini")
    raise InputError(f"The model {spec.name} needs a key. Set the environment variable {provider.key_settings[0]}.")


def _cloud(spec: Spec) -> Endpoint:
    url_setting, key_setting, fallback = _CLOUDS[spec.provider]
    if spec.provider == "vertex":
        for setting in ("ANTHROPIC_VERTEX_PROJECT_ID", "CLOUD_ML_REGION"):
            _required(spec, setting)
    url, key = os.environ.get(url_setting, "").strip(), _key(key_setting)
    url = url and _printable(_split(url, url_setting), "")
    return Endpoint(url, key_setting if key else fallback, key, sdk_headers=True)


def _azure(spec: Spec) -> Endpoint:
    parts = _split(_required(spec, "AZURE_OPENAI_ENDPOINT"), "AZURE_OPENAI_ENDPOINT")
    # Azure's portal shows the address with a deployment's path after it.
    path = re.sub(r"/openai(/.*)?$", "", parts.path.rstrip("/")) + "/openai/v1"
    setting = AZURE_TOKEN if _key(AZURE_TOKEN) else "AZURE_OPENAI_API_KEY"
    _required(spec, setting)
    return Endpoint(_printable(parts._replace(path=path), ""), setting, _key(setting))


def _required(spec: Spec, setting: str) -> str:
    if value := os.environ.get(setting, "").strip():
        return value
    raise InputError(f"The model {spec.name} needs the environment variable {setting}. Set it.")


def _ollama() -> Endpoint:
    host = os.environ.get("OLLAMA_HOST", "").strip() or "127.0.0.1"
    if host.startswith(":"):
        host = "127.0.0.1" + host
    parts = _split(host if "://" in host else f"http://{host}", "OLLAMA_HOST")
    if "://" not in host and parts.port is None:
        parts = parts._replace(netloc=f"{parts.netloc}:11434")
    path = parts.path.rstrip("/").removesuffix("/v1") + "/v1"
    return _third_party(parts._replace(path=path), "", _key("OLLAMA_API_KEY"), "OLLAMA_API_KEY")


def _third_party(parts: SplitResult, default_path: str, key: str, key_setting: str = OWN_KEY) -> Endpoint:
    login = None if parts.username is None else (unquote(parts.username), unquote(parts.password or ""))
    setting = "the login in the URL" if login else key_setting
    return Endpoint(_printable(parts, default_path), setting, key, login, dict(parse_qsl(parts.query)))


def _printable(parts: SplitResult, default_path: str) -> str:
    path = parts.path.rstrip("/")
    host = parts.netloc.rpartition("@")[2]
    return f"{parts.scheme}://{host}{path.removesuffix('/chat/completions') if path else default_path}"


def _split(url: str, what: str) -> SplitResult:
    try:
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and not re.search(r"\s", url):
            return parts
    except ValueError:
        pass
    # The URL may hold a password, so it is not repeated.
    raise InputError(f"{what} is not a usable address. Write it like http://localhost:8080/v1.")


def _key(setting: str) -> str:
    key = os.environ.get(setting, "").strip()
    if not (key.isascii() and key.isprintable()):
        raise InputError(f"{setting} holds a line break or a character outside ASCII. Set it to the key alone.")
    return key
