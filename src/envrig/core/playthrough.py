"""The rules of one episode: the step budget, argument checks, what the agent may see, and the record."""

import os
import traceback
from collections.abc import Callable, Iterable
from concurrent import futures
from dataclasses import replace
from itertools import dropwhile
from pathlib import Path

from envrig.core.env import Env, instructions_of
from envrig.core.episode import Episode, InvalidTurn, Shown, Step, Stop, effects_of
from envrig.core.errors import ContractError, EnvrigError, StageError
from envrig.core.schema import converted, misfit
from envrig.core.types import NEXT_LEG, Action, Choice, Observation, Verdict, as_action

_OWN_FILES = (str(Path(__file__).parents[1]) + os.sep, str(Path(futures.__file__).parent), "<frozen importlib")


class Playthrough:
    """An episode in progress. Making one resets the environment. The environment's exceptions propagate."""

    def __init__(self, env: Env, task: str, seed: int) -> None:
        answer = env.reset(task, seed)
        self.env = env
        self.task = task
        self.goal = self._first_goal = answer.goal or ""
        self.observation = self.first = Observation(answer.text, _copy(answer.choices), False, answer.done, self.goal)
        self.staged = answer.effects if isinstance(answer, Shown) else ()
        self.history = answer.history if isinstance(answer, Shown) else None
        self.instructions = instructions_of(env)
        self._true_openings = answer.true_openings if isinstance(answer, Shown) else ()
        self.steps: list[Step] = []
        self.stop: Stop | None = Stop.DONE if answer.done else None
        self.max_steps = env.max_steps

    def step(self, choice: Choice) -> Observation:
        """Take one step, and return what the agent may see of the answer."""
        env = self.env
        action = converted(as_action(choice), env.tools)
        if (problem := misfit(action, env.tools)) and not (action == NEXT_LEG and env._legs_left()):
            return self.slip(InvalidTurn.INVALID, problem, action)
        answer = env.step(action)
        if isinstance(answer, Shown):
            self._true_openings += answer.true_openings
        shown = self._show(answer.text, answer.choices, answer.done, answer.goal)
        self.steps.append(Step(action, shown, effects_of(action, answer), isinstance(answer, Shown) and answer.blocked))
        return shown

    def step_through(self, actions: Iterable[Choice], on_step: Callable[[Choice], object] | None = None) -> None:
        """Take actions until they run out or the episode ends. A generator is not resumed after the end."""
        for action in () if self.stop else actions:
            self.step(action)
            if on_step:
                on_step(action)
            if self.stop:
                break

    def slip(self, slip: InvalidTurn, message: str, action: Action | None = None) -> Observation:
        """Spend a step on a turn that gave no usable action."""
        shown = self._show(message, self.observation.choices, False, None)
        self.steps.append(Step(action, shown, slip=slip))
        return shown

    def finish(self) -> Episode:
        """Ask the verifier, and return the record."""
        return self._record(self.stop or Stop.AGENT, self.env.evaluate())

    def broken(self, error: BaseException) -> Episode:
        """The record of an episode that `error` cut short."""
        fault = unstarted(self.task, error)
        return replace(self._record(Stop.ERROR, None), error=fault.error, harness_broke=fault.harness_broke)

    def _record(self, stop: Stop, verdict: Verdict | None) -> Episode:
        return Episode(
            self.task,
            self._first_goal,
            self.first,
            tuple(self.steps),
            stop,
            verdict,
            staged=self.staged,
            history=self.history,
            instructions=self.instructions,
            max_steps=self.max_steps,
            true_openings=self._true_openings,
        )

    def _show(self, text: str, choices: Iterable[Choice] | None, done: bool, goal: str | None) -> Observation:
        if done:
            self.stop = Stop.DONE
        elif len(self.steps) + 1 >= self.max_steps:
            self.stop = Stop.MAX_STEPS
        if goal is not None:
            self.goal = goal
        self.observation = Observation(text, _copy(choices), False, self.stop is not None, goal)
        return self.observation


def replay(env: Env, task: str, seed: int, actions: Iterable[Choice]) -> Episode:
    """Reset, play fixed actions and ask the verifier."""
    play = Playthrough(env, task, seed)
    play.step_through(actions)
    return play.finish()


def unstarted(task: str, error: BaseException) -> Episode:
    """The record of an episode that `error` kept from starting."""
    harness_broke = isinstance(error, ContractError | StageError)
    return Episode(task, "", Observation(""), (), Stop.ERROR, None, describe(error), harness_broke=harness_broke)


def describe(error: BaseException) -> str:
    """Return an error as text: the message of one of envrig's, or the traceback of any other."""
    if isinstance(error, EnvrigError):
        return str(error)
    trace = traceback.TracebackException.from_exception(error)
    # Drop envrig's own frames from the top of the traceback.
    theirs = list(dropwhile(lambda frame: frame.filename.startswith(_OWN_FILES), trace.stack))
    trace.stack = traceback.StackSummary.from_list(theirs or trace.stack)
    return "".join(trace.format()).rstrip()


def _copy(choices: Iterable[Choice] | None) -> tuple[Choice, ...] | None:
    # An environment may go on changing the list that it returned.
    return None if choices is None else tuple(choices)
