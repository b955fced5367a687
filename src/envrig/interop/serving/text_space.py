"""A Gymnasium space that holds any string, also in the shared memory of `AsyncVectorEnv`."""

import multiprocessing
import string
from collections.abc import Sequence
from typing import Any

import gymnasium
from gymnasium.vector.utils import create_shared_memory, read_from_shared_memory, write_to_shared_memory

from envrig.core.errors import InputError

_SAMPLED_LENGTH = 64
_SHARED_BYTES = 2**20


class AnyText(gymnasium.spaces.Text):
    """Holds every string, since an environment may show any. The characters and the length bound only samples."""

    def __init__(self) -> None:
        super().__init__(_SAMPLED_LENGTH, min_length=0, charset=string.printable)

    def contains(self, x: Any) -> bool:
        return isinstance(x, str)

    @property
    def is_np_flattenable(self) -> bool:
        return False

    def __repr__(self) -> str:
        return "AnyText()"


class _SharedTexts(Sequence[str]):
    """One string for each environment, as UTF-8 in shared memory.

    `AsyncVectorEnv` reads its shared memory only once, and from then on returns deep copies of what it read. So this
    decodes on each access, and its deep copy is a tuple.
    """

    def __init__(self, count: int, context: Any) -> None:
        self._lengths = context.RawArray("i", count)
        self._buffers = [context.RawArray("c", _SHARED_BYTES) for _ in range(count)]

    def __len__(self) -> int:
        return len(self._buffers)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return tuple(self)[index]
        return self._buffers[index][: self._lengths[index]].decode(errors="surrogatepass")

    def __deepcopy__(self, memo: object) -> tuple[str, ...]:
        return tuple(self)

    def write(self, index: int, text: str) -> None:
        data = text.encode(errors="surrogatepass")
        if len(data) > _SHARED_BYTES:
            raise InputError(
                f"An observation has {len(data):,} bytes, and shared memory holds {_SHARED_BYTES:,}. Give "
                "AsyncVectorEnv shared_memory=False."
            )
        self._buffers[index][: len(data)] = data
        self._lengths[index] = len(data)


def _create(space: AnyText, n: int = 1, ctx: Any = multiprocessing) -> Any:
    return _SharedTexts(n, ctx)


def _read(space: AnyText, shared_memory: Any, n: int = 1) -> Any:
    return shared_memory


def _write(space: AnyText, index: int, value: str, shared_memory: Any) -> None:
    shared_memory.write(index, value)


create_shared_memory.register(AnyText, _create)
read_from_shared_memory.register(AnyText, _read)
write_to_shared_memory.register(AnyText, _write)
