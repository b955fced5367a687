"""Reads and writes an adapter as JSON."""

import json
from base64 import b64decode, b64encode
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from envrig.core.errors import InputError
from envrig.system.limits import read_text
from envrig.train.hf.features import sizes
from envrig.train.hf.model import Array

FORMAT = 1
"""Rises whenever the adapter's inputs change, since a weight means nothing without its input."""
MAX_BYTES = 100_000_000


class Adapter(NamedTuple):
    model: str
    fingerprint: str
    width: int
    weights: Array


class _Saved(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    format: Literal[1]
    model: Annotated[str, Field(min_length=1)]
    fingerprint: str
    width: Annotated[int, Field(gt=0)]
    weights: str


def encode(matrix: Array) -> str:
    """Little-endian 32-bit floats, row by row, in base64."""
    return b64encode(matrix.astype("<f4").tobytes()).decode()


def decode(text: str, shape: tuple[int, int]) -> Array:
    """Raises ValueError unless the text holds a finite matrix of this shape."""
    matrix = np.frombuffer(b64decode(text, validate=True), "<f4").reshape(shape).astype(np.float32)
    if not np.isfinite(matrix).all():
        raise ValueError("not finite")
    return matrix


def write_adapter(path: Path, adapter: Adapter) -> None:
    data = {"format": FORMAT, **adapter._asdict(), "weights": encode(adapter.weights)}
    try:
        path.write_text(json.dumps(data, indent=1) + "\n", "utf-8")
    except OSError as error:
        raise InputError(f"{path}: cannot write the adapter: {error.strerror}. Choose another path.") from None


def read_adapter(path: Path) -> Adapter:
    advice = "Give a file from the `adapters` folder of a run of evolve, or a model's name or folder."
    try:
        saved = _Saved.model_validate_json(read_text(path, MAX_BYTES))
    except InputError as error:
        raise InputError(f"{error} {advice}") from None
    except ValidationError as error:
        faults = error.errors()
        for fault in faults:
            if fault["loc"] == ("format",) and isinstance(fault["input"], int) and fault["input"] > FORMAT:
                raise InputError(
                    f"{path}: has format {fault['input']}, and this envrig reads adapters up to {FORMAT}. "
                    "Upgrade it: pip install -U envrig"
                ) from None
        place = "".join(f"{part}: " for part in faults[0]["loc"])
        raise InputError(f"{path}: not an adapter: {place:.200}{faults[0]['msg']}. {advice}") from None
    rows, columns = sizes(saved.width)
    try:
        return Adapter(saved.model, saved.fingerprint, saved.width, decode(saved.weights, (rows, columns)))
    except ValueError:
        raise InputError(f"{path}: weights: is not {rows} by {columns} finite numbers in base64. {advice}") from None
