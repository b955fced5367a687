import base64
import subprocess
import sys
from importlib.util import find_spec

import pytest
from scripted import Raw, Scripted, error

from envrig.core.errors import InputError, RunStopped
from envrig.models.endpoints import endpoints_of, parse
from envrig.models.lookup import is_model, model_name, open_model


@pytest.mark.parametrize(
    ("spec", "name"),
    [
        ("openai/gpt-4o", "openai/gpt-4o"),
        ("Anthropic/claude-haiku-4-5", "anthropic/claude-haiku-4-5"),
        ("vertex/claude-sonnet-4-5@20250929", "vertex/claude-sonnet-4-5@20250929"),
        ("bedrock/us.anthropic.claude-x-v1:0", "bedrock/us.anthropic.claude-x-v1:0"),
        ("ollama/hf.co/a/b:Q4", "ollama/hf.co/a/b:Q4"),
        ("Qwen/Qwen3-8B@http://localhost:8000/v1", "Qwen/Qwen3-8B@server"),
        ("openai/gpt-4o@https://me:p@ss@gateway.test/v1?key=abc", "openai/gpt-4o@server"),
        ("@cf/meta/llama@https://gateway.test/v1", "@cf/meta/llama@server"),
    ],
)
def test_a_name_holds_no_address_or_credential(spec, name):
    assert is_model(spec)
    assert model_name(spec) == name


@pytest.mark.parametrize("spec", ["learner", "learner:w@2.json", "py:openai/agent.py:run", "gpt-4o", "search"])
def test_other_agents_are_not_models(spec):
    assert not is_model(spec)


@pytest.mark.parametrize(
    ("spec", "options", "words"),
    [
        ("openai/gpt-4o", {}, "OPENAI_API_KEY"),
        ("anthropic/claude", {}, "ANTHROPIC_API_KEY" if find_spec("anthropic") else r"envrig\[anthropic\]"),
        ("gemini/flash", {}, "GEMINI_API_KEY"),
        ("openai/", {}, "names no model"),
        ("http://me:hunter2@localhost/v1", {}, "NAME@URL"),
        ("m@localhost:8000", {}, "http://"),
        ("m@http://me:hunter2@localhost:port", {}, "not a usable address"),
        ("ollama/m", {"max_retries": "many"}, "max_retries"),
        ("ollama/m", {"timeout": 0}, "timeout"),
        ("ollama/m", {"stream": "no"}, "stream.* takes true or false"),
        ("ollama/m", {"max_tokens": "many"}, "max_tokens.* takes a whole number"),
        ("ollama/m", {"api": "soap"}, "chat or responses"),
        ("azure/gpt", {}, "AZURE_OPENAI_ENDPOINT"),
        ("ollama/m", {"api_key": "hunter2"}, "environment"),
    ],
)
def test_bad_settings_are_refused_before_any_request(spec, options, words):
    with pytest.raises(InputError, match=words) as raised:
        open_model(spec, options=options)
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(
    ("host", "url"),
    [
        ("", "http://127.0.0.1:11434/v1"),
        ("box", "http://box:11434/v1"),
        (":99", "http://127.0.0.1:99/v1"),
        ("[::1]", "http://[::1]:11434/v1"),
        ("https://box/", "https://box/v1"),
        ("http://box:1/v1", "http://box:1/v1"),
    ],
)
def test_ollama_host_is_read_in_each_of_its_forms(monkeypatch, host, url):
    monkeypatch.setenv("OLLAMA_HOST", host)
    assert endpoints_of(parse("ollama/m"))[0].url == url


@pytest.mark.parametrize("path", ["", "/", "/v1/", "/v1/chat/completions"])
def test_an_address_may_be_written_as_people_copy_it(ask, path):
    with Scripted(["ok"]) as server:
        ask(f"m@{server.origin}{path}")
    assert server.paths == ["/v1/chat/completions"]


@pytest.fixture
def openai_settings(monkeypatch):
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", "private-to-openai")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Team: private-to-openai\nAuthorization: Bearer private-to-openai")


@pytest.mark.parametrize(
    ("spec", "sent"), [("m@{url}", "Bearer own-key"), ("ollama/m", None), ("gemini/m", "Bearer secret-of-gemini")]
)
def test_a_key_goes_to_its_own_server_only(ask, monkeypatch, provider_at, openai_settings, spec, sent):
    monkeypatch.setenv("ENVRIG_API_KEY", "own-key\n")
    with Scripted(["ok"]) as server, Scripted([]) as other:
        monkeypatch.setenv("OPENAI_BASE_URL", other.url)
        monkeypatch.setenv("OLLAMA_HOST", server.origin)
        provider_at("gemini", server.url)
        ask(spec.format(url=server.url))
    assert server.headers[0].get("authorization") == sent
    assert "private" not in str(server.headers)


def test_openai_gets_its_key_and_organisation(ask, monkeypatch, provider_at):
    monkeypatch.setenv("OPENAI_ORG_ID", "org-1")
    with Scripted(["ok"]) as server:
        provider_at("openai", server.url)
        ask("openai/gpt-4o", options={"api": "chat"})
    assert server.headers[0]["authorization"] == "Bearer secret-of-openai"
    assert server.headers[0]["openai-organization"] == "org-1"


def test_a_base_url_elsewhere_never_gets_the_providers_key(ask, monkeypatch, openai_settings):
    with Scripted(["ok"]) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        with pytest.raises(InputError, match=r"OPENAI_BASE_URL.*ENVRIG_API_KEY"):
            open_model("openai/gpt-4o")
        monkeypatch.setenv("ENVRIG_API_KEY", "gateway-key")
        ask("openai/gpt-4o", options={"api": "chat"})
    assert server.headers[0]["authorization"] == "Bearer gateway-key"
    assert "private" not in str(server.headers)


def test_a_redirect_is_not_followed(ask):
    with (
        Scripted([]) as other,
        Scripted([Raw(307, b"", {"Location": other.url})]) as server,
        pytest.raises(RunStopped, match="address"),
    ):
        ask(server.spec)


def test_a_key_that_the_server_echoes_is_in_no_error(ask, monkeypatch):
    monkeypatch.setenv("ENVRIG_API_KEY", "sk-very/secret")
    with Scripted([error(401, "x" * 390 + " sk-very/secret")]) as server, pytest.raises(RunStopped) as raised:
        ask(server.spec)
    assert "sk-very" not in str(raised.value)
    assert "***" in str(raised.value)
    assert raised.value.__suppress_context__


def test_credentials_in_a_url_are_sent_and_never_printed(ask):
    with Scripted([error(401, "hunter2 and long-token are wrong")]) as server, pytest.raises(RunStopped) as raised:
        ask(server.spec.replace("//", "//me:hunter2@") + "?key=long-token")
    assert server.headers[0]["authorization"] == "Basic " + base64.b64encode(b"me:hunter2").decode()
    assert server.paths == ["/v1/chat/completions?key=long-token"]
    assert "*** and *** are wrong" in str(raised.value)
    assert "hunter2" not in str(raised.value)
    assert "long-token" not in str(raised.value)


def test_opening_a_model_imports_no_sdk():
    code = (
        "import sys, envrig.models.prices; from envrig.models.lookup import open_model; open_model('ollama/m');"
        "print(*{'openai', 'anthropic', 'genai_prices'} & set(sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "\n"
