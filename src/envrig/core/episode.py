"""The record of an episode: both sides of the harness, step by step."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Literal, NamedTuple, TypeAlias

from envrig.core.types import Action, Observation, Tokens, Verdict

Metric: TypeAlias = Literal["success", "score"]


class Effect(NamedTuple):
    """An action that reached the original environment, and its true answer."""

    action: Action
    observation: Observation


class History(NamedTuple):
    """The start of an episode as the agent may see it: the `opening`, and the `turns` that a Stage took for it."""

    opening: Observation
    turns: tuple[tuple[Action, Observation], ...] = ()


@dataclass(frozen=True, slots=True)
class Shown(Observation):
    """An observation made by a component, with the `effects` that it had in the original environment."""

    effects: tuple[Effect, ...] = ()
    blocked: bool = False
    history: History | None = None
    """Set in an opening whose `text` is a transcript of this."""
    true_openings: tuple[str, ...] = ()
    """The original environment's text at each reset that led to this answer."""


def effects_of(action: Action, answer: Observation) -> tuple[Effect, ...]:
    """What the original environment did while `action` was being answered."""
    return answer.effects if isinstance(answer, Shown) else (Effect(action, answer),)


class Stop(StrEnum):
    """Why an episode ended."""

    DONE = "done"
    MAX_STEPS = "max_steps"
    AGENT = "agent_stopped"
    CONTEXT = "context_full"
    REFUSAL = "refusal"  # the model's provider marked a reply as a refusal
    FILTER = "content_filter"  # the provider's filter blocked a request or a reply
    ERROR = "error"

    @property
    def declined(self) -> bool:
        """Whether a refusal or a filter ended the episode, which says nothing of the agent's skill."""
        return self is Stop.REFUSAL or self is Stop.FILTER


class InvalidTurn(StrEnum):
    """Why a turn cost a step and reached no hook or environment."""

    INVALID = "invalid"  # an unknown tool, or arguments that do not fit
    FORMAT = "format"  # no action could be read from the model's reply
    CUT_OFF = "cut_off"  # the reply reached the token limit: no weakness of the agent
    PARSER = "parser"  # the server left a tool call unparsed: no weakness of the agent


SERVER_SLIPS = (InvalidTurn.CUT_OFF, InvalidTurn.PARSER)
"""The invalid turns that the model's server or its token limit caused."""


@dataclass(frozen=True, slots=True)
class Step:
    """One turn: the action proposed, the observation shown, and the `effects` that lie between them."""

    action: Action | None
    shown: Observation
    effects: tuple[Effect, ...] = ()
    blocked: bool = False
    slip: InvalidTurn | None = None
    """Set if the turn held no valid action: "invalid", "format", "cut_off" or "parser"."""

    @property
    def refused(self) -> bool:
        """Whether the environment itself turned the action down."""
        return bool(self.effects) and self.effects[0].observation.refused

    @property
    def worked(self) -> bool:
        """Whether the action reached the environment and was carried out."""
        return bool(self.effects) and not self.refused


@dataclass(frozen=True, slots=True)
class Episode:
    """One attempt at a task. With an `error` it has no verdict, and belongs in no rate."""

    task: str
    goal: str
    first: Observation
    steps: tuple[Step, ...]
    stop: Stop
    verdict: Verdict | None
    error: str | None = None
    staged: tuple[Effect, ...] = ()
    """What a Stage did before the agent's first turn."""
    tokens: tuple[Tokens, ...] = ()
    warnings: tuple[str, ...] = ()
    harness_broke: bool = False
    """Whether the `error` is a Stage's or a contract's."""
    history: History | None = None
    """What `first` holds as text, if a Stage showed its actions as the agent's turns. They are no part of `steps`."""
    instructions: str = field(default="", compare=False)
    max_steps: int | None = field(default=None, compare=False)
    """The step budget. None in an older record."""
    true_openings: tuple[str, ...] = field(default=(), compare=False)
    """Under a harness, the original environment's text at the reset of each leg."""

    @property
    def won(self) -> bool:
        return self.verdict is not None and self.verdict.success

    def reward(self, metric: Metric = "success") -> float:
        """Return 1 for a win and 0 for a loss, or with `metric="score"` the score, clipped to that range."""
        if self.verdict is None:
            raise ValueError("An episode that ended in an error has no reward. Leave it out.")
        return self.verdict.reward(metric)

    @property
    def worked(self) -> tuple[Action, ...]:
        """The agent's actions that the environment carried out."""
        return tuple(step.action for step in self.steps if step.action is not None and step.worked)

    @property
    def actions(self) -> list[Action]:
        """What the agent proposed, without its invalid turns: replaying these repeats the episode."""
        return [step.action for step in self.steps if step.action is not None and step.slip is None]
