"""Stage: the episode starts where a list of actions leads."""

import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice

from envrig.core.env import Env
from envrig.core.episode import Shown, effects_of
from envrig.core.errors import StageError
from envrig.core.schema import misfit
from envrig.core.types import NEXT_LEG, Action, Choice, Observation, as_action
from envrig.harness.layer import Layer, blocked, joined, staged

_CHOICES_QUOTED = 12
_SECOND_CHANCES = 4


class Stage(Layer):
    """Plays `actions` at each reset. The agent then sees the opening text and the last, and has its full budget."""

    def __init__(self, env: Env, actions: Iterable[Choice]) -> None:
        super().__init__(env)
        if isinstance(actions, str):
            raise TypeError(f"A Stage takes a list of actions: write [{actions!r}].")
        self._actions = tuple(map(as_action, actions))

    def reset(self, task: str, seed: int) -> Observation:
        # Where play does not repeat itself, one slip does not show that the Stage is wrong.
        for _ in range(0 if self._env.deterministic else _SECOND_CHANCES):
            with suppress(StageError):
                return self._arrive(task, seed)
        return self._arrive(task, seed)

    def _arrive(self, task: str, seed: int) -> Observation:
        opening = last = self._env.reset(task, seed)
        effects = list(staged(opening))
        for number, action in enumerate(self._actions, 1):
            last = self._play(number, action, last)
            effects += effects_of(action, last)
            if last.goal not in (None, opening.goal) or action == NEXT_LEG:
                opening = last
        text = opening.text if last is opening else joined(opening.text, last.text)
        return Shown(text, last.choices, False, last.done, opening.goal, tuple(effects))

    def _play(self, number: int, action: Action, before: Observation) -> Observation:
        env = self._env
        if before.done:
            raise StageError(f"{_place(number, action)} comes after the episode has ended.", env.evaluate().success)
        if (problem := misfit(action, env.tools)) and not (action == NEXT_LEG and env._legs_left()):
            raise StageError(f"{_place(number, action)} does not fit the tools. {problem}")
        answer = env.step(action)
        if answer.refused or blocked(answer):
            outcome = "had no effect" if answer.refused else "was blocked by a contract"
            raise StageError(f'{_place(number, action)} {outcome} ("{answer.text:.200}").{_choices(before, action)}')
        if answer.done:
            solved = env.evaluate().success
            outcome = "wins the task for the agent" if solved else "ends the episode unsolved"
            raise StageError(f"{_place(number, action)} {outcome}. End the Stage before it.", solved)
        return answer


def _place(number: int, action: Action) -> str:
    return f'stage action {number}, "{action!s:.200}",'


def _choices(observation: Observation, action: Action) -> str:
    if not observation.choices:
        return ""
    for choice in map(str, observation.choices):
        if choice != str(action) and _as_read(choice) == _as_read(str(action)):
            return f" It is written {str(action)!a:.200}, and the choice is {choice!a:.200}."
    more = ", …" if len(observation.choices) > _CHOICES_QUOTED else ""
    return f" Choices there: {', '.join(f'{c!s:.200}' for c in islice(observation.choices, _CHOICES_QUOTED))}{more}"


def _as_read(command: str) -> list[str]:
    """Without the differences that a reader overlooks: spaces, letter case and the encoding of accents."""
    return unicodedata.normalize("NFKC", command).casefold().split()
