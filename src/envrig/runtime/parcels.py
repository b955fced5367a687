"""Environments and agents as bytes for another process."""

import hashlib
import io
import pickle
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeAlias

Remakes: TypeAlias = Mapping[int, tuple[object, Callable[[], object]]]
"""By `id`: an object that cannot or must not go to another process, and what makes its like there."""


class Parcel(NamedTuple):
    key: str
    data: bytes | None
    """None for a worker that has had it before."""


def pack(value: object, remakes: Remakes) -> Parcel:
    """What a script or a notebook defines travels by value. Raises whatever keeps the value from being pickled."""
    import cloudpickle

    from envrig.models.endpoints import Endpoint

    def instead(part: object) -> object:
        if isinstance(part, Endpoint):
            raise pickle.PicklingError("it holds a model's key")
        return (id(part), remakes[id(part)][1]) if id(part) in remakes else None

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        persistent_id = staticmethod(instead)

    with io.BytesIO() as stream:
        Pickler(stream).dump(value)
        data = stream.getvalue()
    return Parcel(hashlib.blake2b(data, digest_size=12).hexdigest(), data)


def unpack(data: bytes, remade: dict[int, object]) -> Any:
    """`remade` keeps what was made anew, so that all agents of a worker share one client for a model."""

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, pid: Any) -> object:
            key, make = pid
            if key not in remade:
                remade[key] = make()
            return remade[key]

    return Unpickler(io.BytesIO(data)).load()
