"""`check_env`: runs every check on an environment."""

import textwrap
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from envrig.core.env import Env
from envrig.core.errors import InputError
from envrig.core.schema import misfit
from envrig.core.types import Action
from envrig.runtime.conformance.declarations import declaration_problems, is_list_of
from envrig.runtime.conformance.resets import LEAK_ADVICE, RANDOMNESS_ADVICE, check_resets, fresh_start, require_same
from envrig.runtime.conformance.trace import (
    Problem,
    Trace,
    calling,
    random_policy,
    record,
    scripted,
    solution_of,
    start,
)
from envrig.runtime.lookup import Source
from envrig.runtime.pool import EnvPool

_SEED = 0
_STEPS = 30


def check_env(
    env: str | Callable[..., Env], *, options: Mapping[str, Any] | None = None, tasks: Sequence[str] | None = None
) -> None:
    """Raise an InputError that lists every problem found with an environment's class, or its name as `--env` takes it.

    It plays `tasks`, by default the first, middle and last of each split, with random actions and with `solution()`.
    """
    if tasks is not None and not (is_list_of(tasks, str) and tasks):
        raise InputError(f"check_env: `tasks` is {tasks!r:.100}; give a list of task ids, or leave it out.")
    source, found = Source.of(env, options), _Findings()
    envs = EnvPool([source])
    try:
        # Two leases give two instances, hosted as a run would host them.
        with envs.lease() as acquire, envs.lease() as acquire_another:
            _check(acquire(source.name), lambda: acquire_another(source.name), tasks, found)
    finally:
        with found.collecting(), calling("close()"):
            envs.close()
    if found.problems:
        count = f"{len(found.problems)} problem{'s' * (len(found.problems) > 1)}"
        listed = "\n".join(f"- {textwrap.indent(problem, '  ').lstrip()}" for problem in found.problems.values())
        raise InputError(f"Environment {source.name} has {count}:\n{listed}")


class _Findings:
    """Keeps a problem once, with the first task that showed it."""

    def __init__(self) -> None:
        self.problems: dict[str, str] = {}

    def add(self, problem: str, task: str | None = None, key: str | None = None) -> None:
        self.problems.setdefault(key or problem, problem if task is None else f"Task {task}: {problem}")

    def add_flaws(self, traces: Sequence[Trace], task: str) -> None:
        for trace in traces:
            for part, flaw in trace.flaws.items():
                self.add(flaw, task, part)

    @contextmanager
    def collecting(self, task: str | None = None) -> Iterator[None]:
        try:
            yield
        except (Problem, InputError) as problem:
            self.add(str(problem), task, str(problem).partition(". ")[0])


def _check(env: Env, another: Callable[[], Env], tasks: Sequence[str] | None, found: _Findings) -> None:
    for problem in declaration_problems(env):
        found.add(problem)
    playable = not found.problems
    sample = _sample_tasks(env, found) if is_list_of(env.splits, str) else []
    if not playable:
        return
    tasks = tasks or sample
    plays: dict[str, Trace] = {}
    for task in tasks:
        with found.collecting(task):
            traces = check_resets(env, task, _SEED, _STEPS)
            found.add_flaws(traces, task)
            plays[task] = traces[1]
        if task not in plays:
            with found.collecting(task):  # what is wrong beside the resets
                found.add_flaws([record(env, start(env, task, _SEED), random_policy(env, _SEED), _STEPS)], task)
        for check in _check_solution, _check_snapshots:
            with found.collecting(task):
                check(env, task)
    for task, played in plays.items():
        with found.collecting(task):
            require_same(
                env, played, fresh_start(env, task, _SEED, " after other tasks"), "Other tasks change it", LEAK_ADVICE
            )
            if not env._one_episode_at_a_time:
                _check_instances(env, another(), task, tasks[-1], played)


def _sample_tasks(env: Env, found: _Findings) -> list[str]:
    sample: list[str] = []
    for split in env.splits:
        with found.collecting(), calling(f"tasks({split!r})"):
            tasks = env.tasks(split)
            if not is_list_of(tasks, str) or not tasks:
                raise Problem(f"tasks({split!r}) returned {tasks!r:.100}, not a list of at least one string.")
            sample += [tasks[0], tasks[len(tasks) // 2], tasks[-1]]
            if repeated := [task for task, count in Counter(tasks).items() if count > 1]:
                raise Problem(f"tasks({split!r}) lists {repeated[0]!r} more than once.")
            if list(tasks) != list(env.tasks(split)):
                raise Problem(f"tasks({split!r}) changes from call to call; return the same ids in the same order.")
    return list(dict.fromkeys(sample))


def _check_solution(env: Env, task: str) -> None:
    # None is a fair answer in any state, but actions that are given must win.
    for steps, when in (0, "from the start"), (3, "after a few random actions"):
        before = record(env, start(env, task, _SEED), random_policy(env, _SEED), steps, judge=False)
        if "step" in before.flaws or before.last.done or (solution := solution_of(env)) is None:
            return
        if len(solution) > env.max_steps:
            if steps:
                return
            raise Problem(f"solution() is longer than max_steps. It has {len(solution)} actions for {env.max_steps}.")
        after = record(env, before.last, scripted(_fitting(solution, env)))
        if not (after.verdict and after.verdict.success):
            played = ", ".join(map(str, before.actions + after.actions)) or "nothing"
            raise Problem(
                f"solution() does not win {when}. It must start from the current state, or return None. "
                f"{after.flaws.get('step') or f'Played: {played:.400}'}"
            )


def _fitting(solution: Sequence[Action], env: Env) -> Iterator[Action]:
    """Checks each action when its turn comes, since a tool may appear during the episode."""
    for action in solution:
        if problem := misfit(action, env.tools):
            raise Problem(f"An action of solution() does not fit the tools. {problem}")
        yield action


def _check_snapshots(env: Env, task: str) -> None:
    policy = random_policy(env, _SEED)
    before = record(env, start(env, task, _SEED), policy, 1, judge=False)
    with calling("snapshot()"):
        snapshot = env.snapshot()
    if snapshot is None or "step" in before.flaws:
        return
    solution = None if before.last.done else solution_of(env)
    first = record(env, before.last, scripted(solution) if solution else policy, _STEPS)
    for which in "restore()", "a second restore() of one snapshot":
        with calling("restore()"):
            env.restore(snapshot)
        again = record(env, before.last, scripted(first.actions))
        require_same(
            env, first, again, f"Play after {which} differs", "Copy what step() changes, both out and back in."
        )


def _check_instances(env: Env, other: Env, task: str, other_task: str, played: Trace) -> None:
    """Runs play many instances side by side, so one must not notice another."""
    if not env.deterministic:
        return
    theirs = record(other, start(other, task, _SEED), scripted(played.actions))
    require_same(env, played, theirs, "A second instance plays the same actions differently", RANDOMNESS_ADVICE)
    seen = start(env, task, _SEED)
    record(other, start(other, other_task, _SEED), random_policy(other, _SEED + 1), _STEPS, judge=False)
    advice = "Keep an episode's data on the instance, not on its class, in its module or in a shared file."
    require_same(
        env, played, record(env, seen, scripted(played.actions)), "Play in one instance changes another", advice
    )
