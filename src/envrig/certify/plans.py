"""Plays a plan through a harness as a sensible agent would: it retries, and plans again after a contract has acted."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from envrig.certify.runner import give_up_leg
from envrig.core.episode import Step
from envrig.core.playthrough import Playthrough
from envrig.core.types import NEXT_LEG, Action, Observation, as_action

Plan: TypeAlias = tuple[Action, ...] | None
"""Fixed actions, or None for the environment's own solution from wherever the episode stands."""

_PATIENCE = 60
_LONGEST = 1000
"""Ends a plan that a contract keeps undoing under a very large step budget."""


@dataclass(frozen=True, slots=True)
class Checkpoint:
    """A point in an attempt: after `played` steps, with the actions `rest` still to do."""

    played: int
    seen: Observation
    rest: tuple[Action, ...]


@dataclass(slots=True)
class PlanPlayer:
    """Plays a plan. A blocked action is tried up to `patience` times before it counts as an obstacle."""

    plan: Plan
    patience: int = _PATIENCE
    checkpoints: list[Checkpoint] = field(default_factory=list)
    obstacle: Step | None = None
    """The step that stayed blocked. It was first tried at the last checkpoint."""
    stuck: bool = False
    """Whether the obstacle was tried several times, and not just once as the step budget ran out."""

    def __call__(self, play: Playthrough) -> None:
        rest = _solution(play) if self.plan is None else self.plan
        while not play.stop and len(self.checkpoints) < _LONGEST:
            self.checkpoints.append(Checkpoint(len(play.steps), play.observation, rest))
            if rest:
                after = self._advance(play, rest)
                if after is None:
                    self.obstacle = play.steps[-1]
                    self.stuck = len(play.steps) - self.checkpoints[-1].played > 2
                    return
                rest = after
            elif not give_up_leg(play):
                return
            elif self.plan is None and not play.stop:
                rest = _solution(play)

    def _advance(self, play: Playthrough, rest: tuple[Action, ...]) -> tuple[Action, ...] | None:
        """What is left to do once the next action has got through, or None if it never does."""
        action = play.env._to_original(rest[0])  # a plan may use the environment's names, or those shown
        for _ in range(self.patience):
            play.step(play.env._to_shown(action))
            step = play.steps[-1]
            executed = [effect.action for effect in step.effects]
            plain = executed == [action] and step.shown.goal is None
            if plain or step.slip or (action == NEXT_LEG and self.plan is not None):
                return rest[1:]
            if play.stop:
                return rest[1:] if action in executed else None
            if self.plan is not None:
                if action in executed:
                    return rest[1:]
            elif (executed or action == NEXT_LEG or step.shown.goal is not None) and (
                new_plan := _solution(play)
            ) != rest:
                return new_plan
        return None


def _solution(play: Playthrough) -> tuple[Action, ...]:
    return tuple(map(as_action, play.env.solution() or ()))


def without_retries(steps: Sequence[Step]) -> tuple[Action, ...]:
    """The plan behind an episode: its actions, less those that never got through."""
    return tuple(step.action for step in steps if step.action and not step.blocked and step.slip is None)
