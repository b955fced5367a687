"""Drives a curriculum with a frozen agent until every task is settled. This is `envrig rig`."""

from collections.abc import Callable
from itertools import count

from envrig.curriculum.loop import BaseCurriculum
from envrig.curriculum.task import Task
from envrig.runtime.runner import NamedAgent, Runner, all_of


async def settle(curriculum: BaseCurriculum, runner: Runner, agent: NamedAgent, on_end: Callable[[Task], None]) -> None:
    """The runner plays no episode that the run already holds, so a stopped run resumes by doing all this again."""

    async def play(task: Task) -> None:
        for number in count():
            group = (task.name, number)
            harness = await curriculum.draw(group, task=task.name)
            if (request := task.rollouts.request) is None:
                break
            await curriculum.report(group, await runner.play(harness, agent, request.setting.purpose, request.numbers))
        on_end(task)

    for wave in curriculum._waves:
        await all_of(map(play, wave))
