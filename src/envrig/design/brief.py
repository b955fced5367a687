"""What a designer is told, and what it hands back."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Literal, Protocol, TypeAlias

from envrig.certify import Fault
from envrig.core.band import Band
from envrig.core.episode import Episode
from envrig.core.errors import InputError
from envrig.core.types import Action, Tool, as_action
from envrig.diagnosis import Finding, FurthestLoss
from envrig.harness.spec import Component, Harness

Kind: TypeAlias = Literal["stage", "contract", "chain"]
KINDS: tuple[Kind, ...] = ("stage", "contract", "chain")


class Aim(StrEnum):
    """Which way a task has to move."""

    EASIER = "easier"
    HARDER = "harder"
    SHORTER = "shorter"  # the agent wins, and should need fewer steps


@dataclass(frozen=True, slots=True)
class Draft:
    """Components for the brief's task, with their numbers tied to the dial, and the weakness that they aim at."""

    components: tuple[Component, ...]
    weakness: str
    witness: tuple[Action, ...] = ()
    """The designer's guess at a win. It is only ever a lead for the certifier."""
    unreadable: str | None = None
    """Why a model's reply was no draft."""
    calls: int = 1
    """How many designer calls it took."""

    def __post_init__(self) -> None:
        """A draft is stored with its run, so one of the wrong types would keep that run from resuming."""
        parts: object = self.components
        if not isinstance(parts, list | tuple) or not all(isinstance(part, Component) for part in parts):
            raise InputError(f"A Draft's components are a list such as [Component(contract=...)], not {parts!r:.100}.")
        if not isinstance(self.weakness, str):
            raise InputError(f"A Draft's weakness is a name, not {self.weakness!r:.100}.")
        if not isinstance(self.witness, list | tuple):
            raise InputError(f"A Draft's witness is a list of actions, not {self.witness!r:.100}.")
        try:
            object.__setattr__(self, "witness", tuple(map(as_action, self.witness)))
        except ValueError as error:
            raise InputError(f"In a Draft's witness, {error}.") from None
        object.__setattr__(self, "components", tuple(parts))


@dataclass(frozen=True, slots=True)
class Miss:
    """What the rollouts of a certified draft showed against it."""

    kind: Literal["missed", "untested", "no_effect", "plays_weak_step"]
    message: str


@dataclass(frozen=True, slots=True)
class Refusal:
    """A draft that was not accepted."""

    draft: Draft
    faults: tuple[Fault | Miss, ...]
    episodes: tuple[Episode, ...] = ()
    """The agent's episodes under the draft, without errors, if any were played."""


@dataclass(frozen=True, slots=True)
class Neighbour:
    """Another task of the run, which a Chain may join."""

    bare: Harness
    goal: str
    rate: float
    findings: tuple[Finding, ...]
    reference: tuple[Action, ...] = ()


@dataclass(frozen=True, slots=True)
class Brief:
    """What a designer is told about one task."""

    bare: Harness
    """The task with no components."""
    aim: Aim
    band: Band
    rate: float
    episodes: Mapping[str, Episode]
    """The baseline, without errors."""
    findings: tuple[Finding, ...]
    """This task's weaknesses, worst first. It is empty where the agent wins cleanly."""
    elsewhere: tuple[Finding, ...] = ()
    """The agent's weaknesses on the run's other tasks."""
    reference: tuple[Action, ...] | None = None
    """A short win from the task's start. It never comes from a secret solution."""
    neighbours: tuple[Neighbour, ...] = ()
    focus: str | None = None
    refusals: tuple[Refusal, ...] = ()
    focus_weaknesses: tuple[str, ...] = ()
    """Those that `focus` names. A harness about any other is refused."""
    max_steps: int | None = None
    secret: bool = False
    """Whether the environment's solution is secret."""
    weak_step: int | None = None
    """The index in `reference` of the step that the agent fails. An easier harness must leave it to the agent."""
    tools: tuple[Tool, ...] = ()
    """Each with its role, declared or guessed."""
    reply_tool: str | None = None
    judges_reads: bool = False
    offers_choices: bool = False
    components: tuple[Kind, ...] = KINDS
    """The kinds that a draft may use."""
    learning: bool = False
    """Whether the agent is being trained on the draft, and not measured with it."""
    calibrated: bool = True
    """Whether the draft is kept at the one setting that suits the agent now, or its dial follows the agent."""
    furthest: FurthestLoss | None = None
    """In training on a task with choices and no known win: how far the agent's losses got."""

    @property
    def judged_tools(self) -> list[str]:
        """Those whose calls the verifier looks at."""
        return [tool.name for tool in self.tools if self.judges_reads or tool.role in ("write", "finish")]

    @property
    def finishing_tools(self) -> list[str]:
        return [tool.name for tool in self.tools if tool.role == "finish"]

    def after(self, refusal: Refusal) -> "Brief":
        return replace(self, refusals=(*self.refusals, refusal))

    def harness(self, draft: Draft) -> Harness:
        return self.bare.model_copy(update={"components": draft.components})


class Designer(Protocol):
    """Writes drafts. It has no say in whether one is accepted."""

    async def write(self, brief: Brief) -> Draft | None:
        """The next draft, in the light of the brief's refusals; None when there is nothing left to try."""
