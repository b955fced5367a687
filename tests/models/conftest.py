import asyncio
import os
from dataclasses import replace

import pytest

from envrig.models.endpoints import _PROVIDERS
from envrig.models.lookup import open_model

SETTINGS = ("OPENAI_", "ANTHROPIC_", "GEMINI_", "GOOGLE_", "OLLAMA_", "AZURE_", "AWS_", "CLOUD", "ENVRIG_API_KEY")


@pytest.fixture(autouse=True)
def no_real_provider(monkeypatch):
    for name in list(os.environ):
        if name.startswith(SETTINGS):
            monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")


@pytest.fixture
def ask():
    """Opens the model, calls it `times` times and gives the last reply."""

    def ask(spec, messages=({"role": "user", "content": "hi"},), *, options=None, times=1, **call):
        async def run():
            model = open_model(spec, options=options)
            try:
                return [await model.complete(messages, **call) for _ in range(times)][-1]
            finally:
                await model.close()

        return asyncio.run(run())

    return ask


@pytest.fixture
def provider_at(monkeypatch):
    """Moves a provider's own host to a scripted server."""

    def move(provider, url):
        monkeypatch.setitem(_PROVIDERS, provider, replace(_PROVIDERS[provider], url=url))
        monkeypatch.setenv(_PROVIDERS[provider].key_settings[0], f"secret-of-{provider}")

    return move


@pytest.fixture
def waits(monkeypatch):
    """The seconds that the client meant to sleep."""
    asked, sleep = [], asyncio.sleep

    async def no_wait(seconds, *args):
        if seconds:
            asked.append(seconds)
        await sleep(0, *args)

    monkeypatch.setattr(asyncio, "sleep", no_wait)
    return asked
