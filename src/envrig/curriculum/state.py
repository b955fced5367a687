"""What a curriculum remembers of a learning agent. It is plain data, so that it can be saved with the weights."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import BaseModel, ValidationError

from envrig.certify import Check
from envrig.core.errors import InputError
from envrig.design.brief import Aim, Draft, Refusal
from envrig.diagnosis import Finding, FurthestLoss
from envrig.harness.spec import FileAction, Harness, Rate, Target

FORMAT = 1


class DraftState(BaseModel):
    """A draft in use, and where its dial stands."""

    draft: Draft
    target: Target | None = None
    blind: bool = False
    """Whether it was written before any win of the task was known."""
    dial: float | None = None
    """None until it is first played."""
    rate: Rate | None = None
    """Of its latest group."""
    stuck: int = 0
    """Rollouts in a row at the strongest setting that have not reached the band."""


class TaskState(BaseModel):
    rate: Rate | None = None
    """Of the latest group that was played without help."""
    aim: Aim | None = None
    """Which way that group says the task has to move."""
    goal: str = ""
    reported_at: int = 0
    episodes: list[str] = []
    """The ids of that group in the run store, while they may be needed for a draft."""
    findings: tuple[Finding, ...] = ()
    weak_step: int | None = None
    furthest: FurthestLoss | None = None
    """While no win is known."""
    reference: tuple[FileAction, ...] = ()
    shortened: bool = False
    asked_for_solution: bool = False
    no_help: bool = False
    """Whether help was tried since that group, and none could be certified."""
    drafts: dict[Aim, DraftState] = {}
    refusals: dict[Aim, list[Refusal]] = {}
    checks: dict[str, Check] = {}
    """By harness id."""
    harness: Harness | None = None
    """The last certified harness that a group was reported for."""
    rollouts: int = 0
    designer_calls: int = 0


class SharedState(BaseModel):
    """What is not about one task."""

    turn: int = 0
    """How many groups were drawn."""
    reports: int = 0
    toured: int = 0
    queue: list[str] = []
    """Tasks to visit before the tour goes on."""
    retries: list[str] = []
    """Tasks to play again from where their losses got to, once for each entry."""
    completing: list[str] = []
    """The kinds of action that have ended a win."""
    steps: int = 0
    helped_steps: int = 0
    just_helped: bool = False
    """Whether the last draw was of help, with no group reported since."""
    usual_rate: float | None = None
    """A moving average of the rate of groups without help."""
    usual_dial: float = 1 / 3
    """A moving average of the dial of help. A new draft starts there."""
    has_solutions: bool = False
    offers_choices: bool = False


class Snapshot(BaseModel):
    shared: SharedState = SharedState()
    tasks: dict[str, TaskState] = {}

    @classmethod
    def read(cls, data: Mapping[str, Any]) -> Self:
        version = data.get("format") if isinstance(data, Mapping) else None
        if not isinstance(version, int):
            raise InputError("This is not what a Curriculum's state() returned: it has no `format`.")
        if version > FORMAT:
            raise InputError(f"The curriculum has format {version}, and this envrig reads {FORMAT}. Upgrade envrig.")
        try:
            return cls.model_validate(data)
        except ValidationError as error:
            fault = error.errors()[0]
            place = ".".join(map(str, fault["loc"]))
            raise InputError(f"The curriculum's state is damaged at `{place}`: {fault['msg']}.") from None
