"""Episodes as the rules read them: one trace for each leg, with each step's fate."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import Enum
from functools import lru_cache
from typing import NamedTuple

from envrig.core.episode import Effect, Episode, InvalidTurn, Step, Stop
from envrig.core.types import NEXT_LEG
from envrig.diagnosis.actions import NormalizedAction, Role, normalize
from envrig.diagnosis.words import ERROR, clip

_NO_ACTION = NormalizedAction("(no action)", "", "", "", "", frozenset(), (), Role.WRITE, True)


class Fate(Enum):
    WORKED = "worked"
    REFUSED = "refused"
    BLOCKED = "blocked"
    INVALID = "invalid"


class Move(NamedTuple):
    """One of the agent's own steps."""

    step: int
    deed: NormalizedAction
    answer: str
    fate: Fate

    def quote(self) -> str:
        return f"{clip(self.deed.text, 120)} -> {clip(self.answer, 120)}"


@dataclass(frozen=True, slots=True, eq=False)
class Trace:
    """One leg of an episode; without a Chain, all of it."""

    id: str
    episode: Episode
    task: str
    """The task's id. A later leg has none in the record, so its goal stands in."""
    request: str
    staged: tuple[NormalizedAction, ...]
    moves: tuple[Move, ...]
    worked: tuple[Move, ...]
    """The moves that were carried out, talk aside."""
    failed: tuple[Move, ...]
    stop: Stop
    last: bool

    @property
    def lost(self) -> bool:
        """Whether the episode is known to be lost; a log may not say."""
        return self.episode.verdict is not None and not self.episode.verdict.success

    @property
    def partly_done(self) -> bool:
        verdict = self.episode.verdict
        return verdict is not None and not verdict.success and 0 < verdict.score < 1

    @property
    def ran_out(self) -> bool:
        return self.stop in (Stop.MAX_STEPS, Stop.CONTEXT)

    @property
    def deeds(self) -> list[NormalizedAction]:
        """All that was carried out, by a Stage and then by the agent."""
        return [*self.staged, *(move.deed for move in self.worked)]


def traces_of(episodes: Iterable[tuple[str, Episode]]) -> list[Trace]:
    """The legs of the episodes that ended without an error."""
    return [
        trace
        for name, episode in episodes
        if episode.error is None and episode.stop is not Stop.ERROR
        for trace in _legs(name, episode)
    ]


def _legs(name: str, episode: Episode) -> Iterator[Trace]:
    task, goal, opening, staged = episode.task, episode.goal, episode.first.text, episode.staged
    moves: list[Move] = []

    def leg(stop: Stop, last: bool) -> Trace:
        worked = tuple(m for m in moves if m.fate is Fate.WORKED and m.deed.role is not Role.SPEAK)
        failed = tuple(m for m in moves if m.fate is not Fate.WORKED)
        # A text game opens by describing its world, and other environments often with somebody's request.
        request = goal if moves and moves[0].deed.command else f"{goal} {opening[:1000]}"
        return Trace(name, episode, task, request, _carried_out(staged), tuple(moves), worked, failed, stop, last)

    for number, step in enumerate(episode.steps, 1):
        action, shown = step.action, step.shown
        gave_up = action is not None and action.tool == NEXT_LEG.tool
        if not gave_up and step.slip is not InvalidTurn.PARSER:
            deed = _NO_ACTION if action is None else normalize(action)
            moves.append(Move(number, deed, shown.text, _fate(step, deed)))
        if shown.goal is not None and not shown.done and (gave_up or shown.goal != goal):
            yield leg(Stop.AGENT if gave_up else Stop.DONE, False)
            task, goal, opening = f"\n{shown.goal}", shown.goal, shown.text
            staged, moves = step.effects[0 if gave_up else 1 :], []
    yield leg(episode.stop, True)


def _carried_out(effects: tuple[Effect, ...]) -> tuple[NormalizedAction, ...]:
    deeds = (normalize(action) for action, answer in effects if not answer.refused)
    return tuple(deed for deed in deeds if deed.role is not Role.SPEAK)


def _fate(step: Step, deed: NormalizedAction) -> Fate:
    if step.slip is not None:
        return Fate.INVALID
    if step.blocked:
        return Fate.BLOCKED
    # Many environments never set `refused`. A check that reports a fault has worked, as has any reply.
    if step.refused or (deed.role in (Role.WRITE, Role.READ) and looks_like_error(step.shown.text[:200])):
        return Fate.REFUSED
    return Fate.WORKED


@lru_cache(maxsize=8192)
def looks_like_error(answer: str) -> bool:
    return ERROR.match(answer) is not None
