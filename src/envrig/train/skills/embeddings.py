"""Compares texts by an embedding model's vectors, which the run pays for once and caches."""

import asyncio
import hashlib
import math
from collections.abc import Sequence
from contextlib import closing
from operator import mul
from typing import Protocol

from envrig.core.args import arg
from envrig.core.errors import InputError, RunStopped
from envrig.core.types import Tokens
from envrig.models.endpoints import parse
from envrig.runtime.account import Account
from envrig.runtime.ledger import Ledger
from envrig.runtime.reservations import CallSize
from envrig.runtime.store import Store

WORDS = "words"
_CHARACTERS = 1500
_BATCH = 64
_MARKER_TOKENS = 8  # that a model may add to each text


class EmbeddingModel(Protocol):
    name: str

    async def vectors(self, texts: Sequence[str]) -> tuple[list[list[float]], Tokens | None]:
        """A vector for each text, and what a server charged for them."""

    async def close(self) -> None: ...


def open_embedding_model(spec: str, timeout: float) -> EmbeddingModel | None:
    """Open the model that `embedder` names. For `words`, which needs no model, return None."""
    if spec.strip().lower() == WORDS:
        return None
    if spec.lower().startswith("onnx:"):
        from envrig.train.skills.onnx import OnnxModel

        return OnnxModel(spec.partition(":")[2])
    if (parsed := parse(spec)) is None or not parsed.model.strip():
        raise InputError(
            f"{arg('embedder', spec.partition('://')[0])}: give {WORDS}, onnx:FOLDER_OR_REPOSITORY, or an embedding "
            "model such as openai/text-embedding-3-small or NAME@URL."
        )
    from envrig.train.skills.endpoint import EmbeddingEndpoint

    return EmbeddingEndpoint(parsed, timeout)


class Embeddings:
    """An embedder that caches vectors in the run store, so that each text is embedded once even if the run resumes."""

    def __init__(self, model: EmbeddingModel, store: Store, ledger: Ledger) -> None:
        self._model, self._store, self._ledger = model, store, ledger
        self._lock = asyncio.Lock()

    async def embed(self, texts: Sequence[str]) -> list[list[float]]:
        texts = [text[:_CHARACTERS].strip() or "-" for text in texts]  # servers refuse an empty text
        keys = {text: hashlib.blake2b(text.encode(errors="replace"), digest_size=12).hexdigest() for text in texts}
        async with self._lock:
            known = {text: self._store.note("vector", key) for text, key in keys.items()}
            missing = [text for text, vector in known.items() if vector is None]
            for start in range(0, len(missing), _BATCH):
                vectors = await self._vectors(batch := missing[start : start + _BATCH])
                with self._store.together():
                    for text, vector in zip(batch, vectors, strict=True):
                        length = math.hypot(*vector) or 1
                        known[text] = [round(value / length, 6) for value in vector]
                        self._store.put_note("vector", keys[text], known[text])
        return [known[text] for text in texts]

    async def _vectors(self, texts: Sequence[str]) -> list[list[float]]:
        most_tokens = sum(len(text.encode(errors="replace")) + _MARKER_TOKENS for text in texts)
        with closing(Account(self._ledger, "embedder")) as account:
            await account.before_call(CallSize(self._model.name, most_tokens, 0))
            vectors, used = await self._model.vectors(texts)
            await account.after_call(used)
        return vectors

    def similarity(self, a: Sequence[float], b: Sequence[float]) -> float:
        if len(a) != len(b):
            raise RunStopped(f"{arg('embedder', self._model.name)} gave vectors of {len(a)} and of {len(b)} numbers.")
        return float(sum(map(mul, a, b)))
