"""Reads a model's reply. Its components have the form that they have in a harness file, with two shortcuts."""

import json
import re
from itertools import islice
from typing import Any, Literal, Self

from pydantic import BaseModel, Field, ValidationError, model_validator

from envrig.harness.spec import MAX_LEGS, ContractSpec, Data, FileAction, Interrupt

MAX_REPLY = 200_000
MAX_PARTS = 3
MAX_ACTIONS = 200
_MOST_OBJECTS = 50
_OBJECT = re.compile(r'\{\s*"(?:reasoning|weakness|components|try|witness)"')


class Unreadable(Exception):
    """The reply is no draft. The message tells the model why."""


class StageReply(Data):
    """Either `actions`, or those `of` a known route: with `first`, only that many."""

    actions: tuple[FileAction, ...] = Field((), max_length=MAX_ACTIONS)
    of: str | None = None
    first: int | None = Field(None, ge=1)

    @model_validator(mode="after")
    def _actions_or_route(self) -> Self:
        if bool(self.actions) == (self.of is not None):
            raise ValueError("a stage has either `actions` or `of`")
        return self


class LegReply(Data):
    task: str
    interrupt: Interrupt | None = None
    only_if: Literal["won", "lost"] | None = None


class ChainReply(Data):
    then: tuple[LegReply, ...] = Field(min_length=1, max_length=MAX_LEGS)


class Part(Data):
    stage: StageReply | None = None
    contract: ContractSpec | None = None
    chain: ChainReply | None = None

    @model_validator(mode="after")
    def _exactly_one(self) -> Self:
        if sum(part is not None for part in (self.stage, self.contract, self.chain)) != 1:
            raise ValueError("a component is exactly one of `stage`, `contract` and `chain`")
        return self


class Reply(BaseModel):
    """A model's reply. Other keys, such as its reasoning or claims about its draft, are dropped."""

    weakness: str = ""
    components: tuple[Part, ...] = Field((), max_length=MAX_PARTS)
    to_try: tuple[FileAction, ...] = Field((), alias="try", max_length=MAX_ACTIONS)
    witness: tuple[FileAction, ...] = Field((), max_length=MAX_ACTIONS)

    @model_validator(mode="after")
    def _asks_for_something(self) -> Self:
        if not self.components and not self.to_try:
            raise ValueError("give at least one component in `components`")
        return self


def read_reply(text: str) -> Reply:
    """The last reply in the text, whatever reasoning, fences and words surround it."""
    if len(text) > MAX_REPLY:
        raise Unreadable(f"The reply has {len(text):,} characters, and at most {MAX_REPLY:,} are read.")
    found = _last_object(text)
    try:
        return Reply.model_validate({key: value for key, value in found.items() if value is not None})
    except ValidationError as error:
        faults = (
            f"{'.'.join(map(str, fault['loc'])) or 'reply':.100}: {fault['msg'].removeprefix('Value error, '):.300}."
            for fault in error.errors()
            # A list whose item is wrong also counts as too short, which would mislead.
            if fault["type"] != "too_short" or error.error_count() == 1
        )
        raise Unreadable(" ".join(islice(faults, 4))) from None


def _last_object(text: str) -> dict[str, Any]:
    """Raises Unreadable if there is none, or if a later one is broken: an earlier one is then only a sketch."""
    # Without `strict`, code may hold its line breaks unescaped, as models often leave them.
    decoder, end, problem = json.JSONDecoder(strict=False), 0, "It holds no JSON object with `components`"
    starts = {opening.start() for opening in islice(re.finditer(r'\{\s*"', text), _MOST_OBJECTS)}
    starts.update([opening.start() for opening in _OBJECT.finditer(text)][-_MOST_OBJECTS:])
    last: dict[str, Any] | None = None
    for start in sorted(starts):
        if start < end:
            continue
        try:
            found, stop = decoder.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            if _OBJECT.match(text, start):
                last, problem = None, f"Its JSON is broken or cut off ({error})"
            continue
        if found.keys() & {"components", "try"}:
            last, end = found, stop
    if last is None:
        how = f"began {text[:120]!r}" if text.strip() else "was empty, or cut off before its reasoning ended"
        raise Unreadable(f"{problem}. The reply {how}.")
    return last
