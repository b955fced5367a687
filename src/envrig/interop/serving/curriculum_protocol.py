"""The requests that a curriculum's server takes."""

import json
from typing import Annotated, Any, Self, TypeAlias

from pydantic import BaseModel, ConfigDict, Field, InstanceOf, StrictBool, StrictFloat, StrictInt, ValidationError

from envrig.core.episode import Episode, InvalidTurn, Stop
from envrig.core.errors import InputError
from envrig.runtime.codec import from_data

FORMAT = 1

_Text: TypeAlias = InstanceOf[str]  # pydantic's own `str` refuses lone surrogates, which observations may hold
_Name: TypeAlias = Annotated[str, Field(max_length=1000)]
_Action: TypeAlias = _Text | dict[str, Any]
_Observation: TypeAlias = tuple[_Text, StrictInt | None, StrictBool, StrictBool, _Text | None]
_Effects: TypeAlias = list[tuple[_Action, _Observation]]


class _Record(BaseModel):
    """The types of what `runtime.codec.to_json` writes."""

    model_config = ConfigDict(allow_inf_nan=False)

    task: _Text
    goal: _Text
    first: _Observation
    staged: _Effects
    steps: list[tuple[_Action | None, _Observation, _Effects, StrictBool, InvalidTurn | None]]
    stop: Stop
    verdict: tuple[StrictBool, StrictFloat] | None
    error: _Text | None
    harness_broke: StrictBool
    warnings: list[_Text]
    tokens: list[tuple[_Text, StrictInt | None, StrictInt | None, StrictInt, StrictInt]]
    choices: list[list[_Action]]
    history: tuple[_Observation, _Effects] | None = None
    instructions: _Text = ""
    max_steps: StrictInt | None = None
    true_openings: list[_Text] = []


class _Request(BaseModel):
    model_config = ConfigDict(extra="forbid")

    group: _Name | StrictInt | Annotated[list[_Name | StrictInt], Field(max_length=16)]

    @classmethod
    def read(cls, body: bytes) -> Self:
        try:
            return cls.model_validate(json.loads(body))
        except ValidationError as error:
            raise InputError(_first_fault(error, "the request")) from None
        except (ValueError, RecursionError):
            raise InputError("The request is not JSON.") from None


class Draw(_Request):
    task: _Name | None = None


class Report(_Request):
    id: Annotated[str, Field(min_length=1, max_length=100)]
    """Names the episode within its group, so that a request can be repeated."""
    group_size: Annotated[StrictInt, Field(gt=0)] | None = None
    episode: dict[str, Any]

    def checked_episode(self) -> Episode:
        try:
            _Record.model_validate(self.episode)
            episode = from_data(self.episode)
        except ValidationError as error:
            raise InputError(_first_fault(error, "the episode")) from None
        except (ValueError, IndexError) as error:
            raise InputError(f"The episode's actions or choices cannot be read: {error}.") from None
        if (episode.verdict is None) == (episode.error is None):
            raise InputError("An episode has either a `verdict` or an `error`.")
        return episode


def _first_fault(error: ValidationError, what: str) -> str:
    fault = error.errors()[0]
    place = ".".join(map(str, fault["loc"][:1] + tuple(part for part in fault["loc"] if isinstance(part, int))))
    return f"In {what}{f', `{place:.80}`' if place else ''}: {fault['msg']}."
