"""Episodes as detectors read them: one trace for each leg, with each step's status."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import lru_cache
from typing import TypeAlias

from envrig.core.episode import SERVER_SLIPS, Effect, Episode, Step, Stop
from envrig.core.types import NEXT_LEG, Action, Observation
from envrig.diagnosis.actions import NormalizedAction, Role
from envrig.diagnosis.words import ERROR, clip
from envrig.harness.branching import INTERRUPTED, RESUMED

_Normalize: TypeAlias = Callable[[Action], NormalizedAction]
_RAN_OUT = (Stop.MAX_STEPS, Stop.CONTEXT)
_NO_ACTION = NormalizedAction("", {}, Role.WRITE, "(no action)", "", "", "", "", frozenset(), (), False)


class Status(StrEnum):
    """What became of a step: carried out, refused by the environment, blocked by a contract, or not a valid call."""

    WORKED = "worked"
    REFUSED = "refused"
    BLOCKED = "blocked"
    INVALID = "invalid"


# Looking up an enum's member is slow in Python 3.11, and these are needed at every step.
WORKED, _SPEAK, _NEVER_REFUSED = Status.WORKED, Role.SPEAK, (Role.CHECK, Role.SPEAK)


@dataclass(slots=True, eq=False)
class TraceStep:
    """One of the agent's own steps. `number` counts from 1 over the whole episode."""

    number: int
    action: NormalizedAction
    answer: str
    status: Status

    def quote(self) -> str:
        return f"{clip(self.action.text, 120)} -> {clip(self.answer, 120)}"


@dataclass(slots=True, eq=False)
class Trace:
    """An episode as a detector reads it. Each leg of a Chain is a trace of its own."""

    id: str
    episode: Episode
    task: str
    leg: int
    """0, or which later leg of a Chain this is."""
    request: str
    """The goal, and for an environment with tools also its opening text."""
    steps: tuple[TraceStep, ...]
    worked: tuple[TraceStep, ...]
    """The steps that were carried out, other than speech."""
    failed: tuple[TraceStep, ...]
    staged: tuple[NormalizedAction, ...]
    """What a Stage did first."""
    done: tuple[NormalizedAction, ...]
    """All that was carried out, by a Stage and then by the agent."""
    stop: Stop
    last: bool
    """Whether no leg follows."""
    free_form: bool
    """Whether the agent writes tool calls, and does not give commands or pick among choices."""
    lost: bool
    """Whether the episode is known to be lost, and this leg may be why."""

    @property
    def partly_done(self) -> bool:
        verdict = self.episode.verdict
        return verdict is not None and not verdict.success and 0 < verdict.score < 1

    @property
    def ran_out(self) -> bool:
        return self.stop in _RAN_OUT


def traces_of(episodes: Iterable[tuple[str, Episode]], normalize: _Normalize, legs: Sequence[str] = ()) -> list[Trace]:
    """The legs of the episodes that no error, refusal or filter ended. `legs` names a Chain's later tasks."""
    return [
        trace
        for name, episode in episodes
        if episode.error is None and episode.stop is not Stop.ERROR and not episode.stop.declined
        for trace in _legs(name, episode, normalize, legs)
    ]


@lru_cache(maxsize=8192)
def looks_like_error(answer: str) -> bool:
    return ERROR.match(answer) is not None


def _legs(name: str, episode: Episode, normalize: _Normalize, later: Sequence[str]) -> Iterator[Trace]:
    leg, task, goal, opening, effects = 0, episode.task, episode.goal, episode.first, episode.staged
    steps: list[TraceStep] = []
    opened = 0
    interrupted: list[tuple[int, str, str, Observation, tuple[Effect, ...], list[TraceStep]]] = []

    def trace(stop: Stop, last: bool) -> Trace:
        failed = tuple([s for s in steps if s.status is not WORKED])
        worked = tuple([s for s in steps if s.status is WORKED and s.action.role is not _SPEAK])
        staged = _carried_out(effects, normalize) if effects else ()
        commands = any(s.action.is_command for s in steps)
        # A text game opens by describing its world, and other environments often with somebody's request.
        request = goal if commands else f"{goal} {opening.text[:1000]}"
        # A text game ends by itself when it is won, so such a leg did not lose the Chain.
        lost = episode.verdict is not None and not episode.won and not (commands and stop is Stop.DONE and not last)
        done, free_form = (*staged, *[s.action for s in worked]), not commands and not opening.choices
        return Trace(
            name, episode, task, leg, request, tuple(steps), worked, failed, staged, done, stop, last, free_form, lost
        )

    for number, step in enumerate(episode.steps, 1):
        action, shown = step.action, step.shown
        gave_up = action is not None and action.tool == NEXT_LEG.tool
        if not gave_up and step.slip not in SERVER_SLIPS:
            normalized = _NO_ACTION if action is None else normalize(_under_original_names(action, step))
            steps.append(TraceStep(number, normalized, shown.text, _status(step, normalized)))
        if shown.goal is None or shown.done:
            continue
        ended = next((index for index, effect in enumerate(step.effects, 1) if effect.observation.done), 0)
        if INTERRUPTED in shown.text:
            interrupted.append((leg, task, goal, opening, effects, steps))
        elif gave_up or ended or step.blocked or shown.goal != goal or RESUMED in shown.text:
            yield trace(Stop.AGENT if gave_up else Stop.DONE, False)
        else:
            continue
        if interrupted and RESUMED in shown.text:
            leg, task, goal, opening, effects, steps = interrupted.pop()
            continue
        task = later[opened] if opened < len(later) else f"{episode.task}\nleg {opened + 1}: {shown.goal}"
        leg = opened = opened + 1
        goal, opening, steps = shown.goal, shown, []
        effects = step.effects[0 if gave_up or step.blocked else ended or 1 :]
    yield trace(episode.stop, True)
    while interrupted:  # the episode ended before these were taken up again
        leg, task, goal, opening, effects, steps = interrupted.pop()
        yield trace(episode.stop, False)


def _under_original_names(action: Action, step: Step) -> Action:
    """The call as the environment got it, if a contract only changed its names, so that it compares with others."""
    if not step.effects or step.blocked or (sent := step.effects[0].action) is action:
        return action
    # The `rename` contract adds to a tool's name. One that sends another tool has changed what the agent did.
    renamed = action.tool.startswith(sent.tool) and list(sent.args.values()) == list(action.args.values())
    return sent if renamed else action


def _carried_out(effects: tuple[Effect, ...], normalize: _Normalize) -> tuple[NormalizedAction, ...]:
    actions = [normalize(action) for action, answer in effects if not answer.refused]
    return tuple([action for action in actions if action.role is not Role.SPEAK])


def _status(step: Step, action: NormalizedAction) -> Status:
    if step.slip is not None:
        return Status.INVALID
    if step.blocked:
        return Status.BLOCKED
    # The environment's own answer counts, whatever a contract made of it.
    answer = step.effects[0].observation if step.effects else step.shown
    # Many environments never set `refused`. A check that reports a fault has worked, as has any reply.
    if answer.refused or (action.role not in _NEVER_REFUSED and looks_like_error(answer.text[:200])):
        return Status.REFUSED
    return WORKED
