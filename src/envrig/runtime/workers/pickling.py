"""Pickles environments and agents for a worker, without any API key."""

import hashlib
import io
import pickle
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from envrig.core.session import Agent, Session


@dataclass(frozen=True, slots=True)
class PerProcessAgent:
    """An agent that is not pickled. Each worker calls `make` for its own copy, once for each `key`."""

    agent: Agent
    key: str
    make: Callable[[], Agent]

    async def __call__(self, session: Session) -> object:
        return await self.agent(session)


class Pickled(NamedTuple):
    digest: str
    data: bytes | None
    """None when it is sent to a worker that already has it."""


def dumps(value: object) -> Pickled:
    """Pickle a value. Classes and functions that a script or a notebook defines are pickled by value."""
    import cloudpickle

    from envrig.models.endpoints import Endpoint

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        def persistent_id(self, part: object) -> object:
            if isinstance(part, Endpoint):
                raise pickle.PicklingError("it holds a model's key")
            return (part.key, part.make) if isinstance(part, PerProcessAgent) else None

    with io.BytesIO() as stream:
        Pickler(stream).dump(value)
        data = stream.getvalue()
    return Pickled(hashlib.blake2b(data, digest_size=12).hexdigest(), data)


def loads(data: bytes, made: dict[str, Agent]) -> Any:
    """Unpickle a value. `made` caches each `PerProcessAgent`, so that a worker has one client for each model."""

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, pid: Any) -> object:
            key, make = pid
            if key not in made:
                made[key] = make()
            return made[key]

    return Unpickler(io.BytesIO(data)).load()
