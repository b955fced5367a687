"""An embedding model behind an OpenAI-compatible `/embeddings`."""

import json
from collections.abc import Sequence
from typing import Annotated, Any

from pydantic import BaseModel, Field, FiniteFloat, ValidationError

from envrig.core.args import arg
from envrig.core.errors import InputError, RunStopped
from envrig.core.types import Tokens
from envrig.models.client import no_connection
from envrig.models.endpoints import CLAUDE_PROVIDERS, Spec, endpoints_of
from envrig.models.faults import Fault, explain
from envrig.models.openai_chat import OpenAIChat

_RETRIES = 4


class _Row(BaseModel):
    index: int = 0
    embedding: Annotated[list[FiniteFloat], Field(min_length=1)]


class _Answer(BaseModel):
    data: list[_Row]
    usage: Any = None


class EmbeddingEndpoint(OpenAIChat):
    """An embeddings client. It reuses the chat client's connection, and so its rules on which hosts get an API key."""

    def __init__(self, spec: Spec, timeout: float) -> None:
        if spec.provider in CLAUDE_PROVIDERS:
            raise InputError(
                f"{arg('embedder', spec.name)}: Anthropic serves no embeddings. Choose another, or leave it out."
            )
        super().__init__(spec, endpoints_of(spec), timeout, _RETRIES, {})
        self._endpoint = self._endpoints[0]
        self._sdk: Any = None

    async def vectors(self, texts: Sequence[str]) -> tuple[list[list[float]], Tokens]:
        try:
            answer = _Answer.model_validate_json(await self._request(texts))
        except ValidationError:
            answer = _Answer(data=[])
        except Fault as fault:
            # No episode can start without its skills, so even a transient fault stops the run.
            error = explain(fault, self.name, self._endpoint, {}, _RETRIES + 1)
            raise RunStopped(f"{arg('embedder')} {error}") from None
        if len(answer.data) != len(texts):
            raise RunStopped(
                f"{arg('embedder', self.name)} did not answer with a vector for each text. Is it a chat model?"
            )
        used = Tokens(self.name, self._tokens(answer.usage).input, 0)
        return [row.embedding for row in sorted(answer.data, key=lambda row: row.index)], used

    async def close(self) -> None:
        if self._sdk:
            await self._sdk.close()

    async def _request(self, texts: Sequence[str]) -> bytes:
        import aiohttp
        import openai

        self._sdk = self._sdk or self._connect(self._endpoint)
        content = json.dumps({"model": self._spec.model, "input": list(texts)}, ensure_ascii=False)
        options = {"max_retries": self._retries, "timeout": self._timeout}
        try:
            post = self._sdk.post(
                "/embeddings", cast_to=bytes, content=content.encode(errors="replace"), options=options
            )
            return bytes(await post)
        except openai.APIStatusError as error:
            raise Fault(error.status_code, error.response.text, error.response.headers) from None
        except (openai.APIConnectionError, aiohttp.ClientError) as error:
            raise no_connection(error) from None
