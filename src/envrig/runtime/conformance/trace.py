"""Records traces of an environment's raw answers, which a `Playthrough` would filter, and compares them."""

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import zip_longest
from random import Random
from typing import Any

from envrig.agents.blind import random_action
from envrig.core.env import Env
from envrig.core.errors import InputError, RunStopped
from envrig.core.playthrough import describe
from envrig.core.schema import misfit
from envrig.core.types import Action, Choice, Observation, Verdict, as_action

Policy = Callable[[Observation], Choice | None]
_MAX_CHOICES_CHECKED = 200


class Problem(Exception):
    """A fault of the environment, after which a check cannot go on."""


@contextmanager
def calling(what: str) -> Iterator[None]:
    try:
        yield
    except (Problem, InputError, RunStopped):
        raise
    except Exception as error:
        raise Problem(f"{what} failed: {describe(error)}") from None


@dataclass(slots=True)
class Trace:
    """`frames` has what could be seen at the start and after each of the `actions`, as plain data."""

    last: Observation
    actions: list[Action] = field(default_factory=list)
    frames: list[dict[str, Any]] = field(default_factory=list)
    verdict: Verdict | None = None
    """None if a step raised."""
    flaws: dict[str, str] = field(default_factory=dict)
    """The first violation of the interface, for each method or field."""


def random_policy(env: Env, seed: int) -> Policy:
    rng, texts = Random(seed), list[str]()

    def policy(seen: Observation) -> Action:
        texts.append(f"{seen.goal or ''} {seen.text}")
        return random_action(env.tools, seen, "\n".join(texts), rng)

    return policy


def scripted(actions: Iterable[Choice]) -> Policy:
    rest = iter(actions)
    return lambda _: next(rest, None)


def start(env: Env, task: str, seed: int) -> Observation:
    with calling("reset()"):
        return env.reset(task, seed)


def solution_of(env: Env) -> list[Action] | None:
    with calling("solution()"):
        solution = env.solution()
    if solution is None:
        return None
    try:
        if isinstance(solution, list | tuple):
            return [as_action(action) for action in solution]
    except ValueError as error:
        raise Problem(f"solution() returned something that is not an action: {error}") from None
    raise Problem(f"solution() returned {solution!r:.100}, not a list of actions or None.")


def record(env: Env, seen: Observation, policy: Policy, steps: int | None = None, *, judge: bool = True) -> Trace:
    """Play on from `seen`, for at most `steps` steps and the environment's budget."""
    trace = Trace(seen)
    steps = env.max_steps if steps is None else min(steps, env.max_steps)
    while True:
        trace.frames.append(_frame(env, seen, trace.flaws))
        if seen.done or len(trace.actions) >= steps or "choices" in trace.flaws or (choice := policy(seen)) is None:
            break
        action = as_action(choice)
        if misfit(action, env.tools):  # a draw that missed its schema, which no run would pass on either
            steps -= 1
            trace.frames.pop()
            continue
        trace.actions.append(action)
        try:
            seen = trace.last = env.step(Action(action.tool, dict(action.args)))
        except RunStopped:
            raise
        except Exception as error:
            trace.flaws["step"] = (
                f"step() failed on {action!s:.200}, which fits its tool's schema. "
                f"Answer a bad action with Observation(why, refused=True).\n{describe(error)}"
            )
            return trace
    if judge:
        with calling("evaluate()"):
            trace.verdict = env.evaluate()
            if not 0 <= trace.verdict.score <= 1:
                trace.flaws["score"] = f"evaluate() gave the score {trace.verdict.score}; scale it to run from 0 to 1."
    return trace


def _frame(env: Env, seen: Observation, flaws: dict[str, str]) -> dict[str, Any]:
    with calling("state()"):
        state = env.state()
    try:
        plain = json.loads(json.dumps(state, allow_nan=False))
        if not isinstance(state, dict):
            flaws.setdefault("state", f"state() returned {state!r:.100}, not a dict.")
    except (TypeError, ValueError) as error:
        flaws.setdefault("state", f"state() must be plain JSON data: {error}.")
        plain = None
    for name, value in ("refused", seen.refused), ("done", seen.done):
        if value not in (True, False):
            flaws.setdefault(name, f"An observation's `{name}` is {value!r:.100}, not True or False.")
    if flaw := _choices_flaw(env, seen.choices):
        flaws.setdefault("choices", flaw)
    choices = None if flaw or seen.choices is None else [str(choice) for choice in seen.choices]
    shown = {"goal": seen.goal, "text": seen.text, "choices": choices, "refused": seen.refused, "done": seen.done}
    return {**shown, "state": plain}


def _choices_flaw(env: Env, choices: object) -> str | None:
    if choices is None:
        return None
    if not isinstance(choices, list | tuple):
        return f"An observation's `choices` is a {type(choices).__name__}, not a list or None."
    for choice in choices[:_MAX_CHOICES_CHECKED]:
        if not isinstance(choice, Action | str):
            return f"The choice {choice!r:.100} is neither an Action nor a string."
        if problem := misfit(as_action(choice), env.tools):
            return f"The offered choice {str(choice)!r:.100} does not fit the tools. {problem}"
    return None


def difference(one: Trace, other: Trace) -> str | None:
    """Describe the first difference between two traces of the same actions, or return None."""
    for step, (ours, theirs) in enumerate(zip(one.frames, other.frames, strict=False)):
        if found := _first_difference(ours, theirs, ""):
            return f"after step {step}, {one.actions[step - 1]!s:.200}: {found}" if step else f"at the start: {found}"
    if one.actions == other.actions and one.verdict and other.verdict and one.verdict != other.verdict:
        return f"in the verdict: it was {one.verdict}, then {other.verdict}"
    return None


def _first_difference(one: object, other: object, path: str) -> str | None:
    if one == other:
        return None
    parts: list[tuple[object, object, str]] = []
    if isinstance(one, dict) and isinstance(other, dict):
        parts = [(one.get(key), other.get(key), f"{path}.{key}".lstrip(".")) for key in {**one, **other}]
    elif isinstance(one, list) and isinstance(other, list):
        parts = [(ours, theirs, f"{path}[{i}]") for i, (ours, theirs) in enumerate(zip_longest(one, other))]
    elif isinstance(one, str) and isinstance(other, str):
        parted = next(i for i, (ours, theirs) in enumerate(zip_longest(one, other)) if ours != theirs)
        if (cut := parted - 40) > 0:
            one, other = f"…{one[cut:]}", f"…{other[cut:]}"
    found = (_first_difference(*part) for part in parts)
    return next(filter(None, found), f"{path} was {one!r:.120}, then {other!r:.120}")
