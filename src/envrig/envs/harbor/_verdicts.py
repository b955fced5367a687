"""Turns a task's rewards into a verdict, and checks that the task's tests can tell a win from a loss."""

import logging
import threading
from collections import defaultdict
from dataclasses import dataclass
from statistics import fmean

from envrig.core.args import env_arg
from envrig.core.types import Verdict
from envrig.envs.harbor._container import Container
from envrig.envs.harbor._messages import ContainerConfig, TestRun
from envrig.envs.harbor._tasks import Task


@dataclass(frozen=True, slots=True)
class TaskCheck:
    """The verdict on doing nothing, if the tests gave one, and what is wrong with the task, if anything."""

    idle: Verdict | None = None
    flaw: str | None = None


_checks: dict[tuple[ContainerConfig, str | None], TaskCheck] = {}
_locks: defaultdict[ContainerConfig, threading.Lock] = defaultdict(threading.Lock)


def verdict_of(run: TestRun, reward: str | None) -> Verdict | str:
    """The verdict, or why there is none. The score is the named reward, else `reward`, else the mean of them all."""
    if run.fault or not run.rewards:
        return run.fault or "its tests write an empty reward.json"
    name, given = reward or "reward", f"{run.rewards!r:.200}"
    if reward and reward not in run.rewards:
        return f"its tests give no reward {reward!r}, only {given}"
    values = [run.rewards[name]] if name in run.rewards else list(run.rewards.values())
    if not all(0 <= value <= 1 for value in values):
        return f"its tests give {given}, and a score runs from 0 to 1 ({env_arg('reward', 'NAME')} picks one)"
    return Verdict(min(values) == 1, fmean(values))


def check_task(task: Task, config: ContainerConfig, container: Container, reward: str | None) -> TaskCheck:
    """Run the tests after the task's solution and after nothing, once a process. A flaw is logged as a warning."""
    with _locks[config]:
        if (config, reward) not in _checks:
            _checks[config, reward] = _check(task, container, reward)
        return _checks[config, reward]


def _check(task: Task, container: Container, reward: str | None) -> TaskCheck:
    if task.solution_command:
        run = _test_after(task.solution_command, container)
        if isinstance(solved := verdict_of(run, reward), str):
            return _flagged(task, f"after its own solution, {solved}", run)
        if not solved.success:
            return _flagged(task, f"its own solution loses, with a score of {solved.score:g}", run)
    run = _test_after(None, container)
    if isinstance(idle := verdict_of(run, reward), str):
        return TaskCheck()
    return _flagged(task, "doing nothing wins it", run) if idle.success else TaskCheck(idle)


def _test_after(command: str | None, container: Container) -> TestRun:
    try:
        if command:
            container.run(command)
        return container.test()
    finally:
        container.reset()


def _flagged(task: Task, flaw: str, run: TestRun) -> TaskCheck:
    # The tests' output may hold the answer, so it stays out of the error, which is stored and sent to clients.
    log = "".join(f"\n    {line}" for line in run.log.splitlines()[-5:])
    ending = f" Its tests end with:{log}" if log else ""
    logging.getLogger(__name__).warning("warning: the task %s is flagged: %s.%s", task.name, flaw, ending)
    return TaskCheck(flaw=flaw)
