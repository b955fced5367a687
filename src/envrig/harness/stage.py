"""Stage: the episode starts where a list of actions leads."""

import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice

from envrig.core.env import Env
from envrig.core.episode import History, Shown, effects_of
from envrig.core.errors import StageError
from envrig.core.schema import misfit
from envrig.core.types import NEXT_LEG, Action, Choice, Observation, as_action
from envrig.harness.layer import Layer, as_text, blocked, history_of, joined, legs_opened, staged, true_openings

_CHOICES_QUOTED = 12
_RETRIES = 4


class Stage(Layer):
    """Plays `actions` at each reset, at no cost to the agent's step budget.

    The agent sees the opening text and the last answer, or with `as_turns` every action and answer as its own turns.
    """

    def __init__(self, env: Env, actions: Iterable[Choice], *, as_turns: bool = False) -> None:
        super().__init__(env)
        self._as_turns = as_turns
        if isinstance(actions, str):
            raise TypeError(f"A Stage takes a list of actions: write [{actions!r}].")
        self._actions = tuple(map(as_action, actions))

    def reset(self, task: str, seed: int) -> Observation:
        # In an environment that is not deterministic, one failure does not show that the Stage is wrong.
        for _ in range(0 if self._env.deterministic else _RETRIES):
            with suppress(StageError):
                return self._play_all(task, seed)
        return self._play_all(task, seed)

    def _play_all(self, task: str, seed: int) -> Observation:
        opening = last = self._env.reset(task, seed)
        history = history_of(opening)
        start, turns = history or History(_plain(opening, opening.goal or ""))
        effects, openings, goal, texts = list(staged(opening)), true_openings(opening), opening.goal, [opening.text]
        for number, action in enumerate(self._actions, 1):
            last = self._play(number, action, last)
            effects += effects_of(action, last)
            openings += legs_opened(last)
            if last.goal not in (None, goal) or action == NEXT_LEG:  # a Chain's next leg
                goal, texts = last.goal, [last.text]
            else:
                texts[1:] = [last.text]
            if self._as_turns:
                turns += ((action, _plain(last, last.goal)),)
        if self._actions:  # after actions that are not shown, the earlier turns no longer lead up to the agent's
            history = History(start, turns) if self._as_turns else None
        text = as_text(history) if history else joined(*texts)
        return Shown(text, last.choices, False, last.done, goal, tuple(effects), False, history, openings)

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


def _plain(seen: Observation, goal: str | None) -> Observation:
    """A copy of the observation without the true answers that a `Shown` carries."""
    return Observation(seen.text, None if seen.choices is None else tuple(seen.choices), goal=goal)


def _place(number: int, action: Action) -> str:
    return f'stage action {number}, "{action!s:.200}",'


def _choices(observation: Observation, action: Action) -> str:
    if not observation.choices:
        return ""
    for choice in map(str, observation.choices):
        if choice != str(action) and _normalized(choice) == _normalized(str(action)):
            return f" It is written {str(action)!a:.200}, and the choice is {choice!a:.200}."
    more = ", …" if len(observation.choices) > _CHOICES_QUOTED else ""
    return f" Choices there: {', '.join(f'{c!s:.200}' for c in islice(observation.choices, _CHOICES_QUOTED))}{more}"


def _normalized(command: str) -> list[str]:
    """The command's words, ignoring spaces, letter case and the encoding of accents."""
    return unicodedata.normalize("NFKC", command).casefold().split()
