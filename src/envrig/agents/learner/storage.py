"""Reads and writes a learner's weights as JSON."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, FiniteFloat, ValidationError

from envrig.core.errors import InputError
from envrig.system.limits import read_text

MAX_BYTES = 500_000_000


class _Saved(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    format: Literal[1]
    """Rises whenever the features change, since a weight means nothing without its feature."""
    weights: dict[str, FiniteFloat]


def write_weights(path: Path, weights: Mapping[str, float]) -> None:
    try:
        path.write_text(json.dumps({"format": 1, "weights": weights}, indent=1, sort_keys=True) + "\n", "utf-8")
    except OSError as error:
        raise InputError(f"{path}: cannot write the learner: {error.strerror}. Choose another path.") from None


def read_weights(path: Path) -> dict[str, float]:
    advice = "Give a file that Learner.save() wrote, or use plain `learner`."
    try:
        return _Saved.model_validate_json(read_text(path, MAX_BYTES)).weights
    except InputError as error:
        raise InputError(f"{error} {advice}") from None
    except ValidationError as error:
        faults = error.errors()
        for fault in faults:
            if fault["loc"] == ("format",) and isinstance(fault["input"], int):
                raise InputError(
                    f"{path}: has format {fault['input']}, and this envrig reads learners of format 1. "
                    "Use the version of envrig that wrote it."
                ) from None
        place = "".join(f"{part}: " for part in faults[0]["loc"])
        raise InputError(f"{path}: not a learner: {place:.200}{faults[0]['msg']}. {advice}") from None
