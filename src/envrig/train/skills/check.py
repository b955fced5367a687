"""Tries new skills on training tasks: the same episodes with and without each."""

from collections.abc import Callable, Sequence

from envrig.core.episode import Episode
from envrig.harness.spec import Harness
from envrig.runtime.runner import NamedAgent
from envrig.train.skills.bank import Bank
from envrig.train.skills.purse import OutOfSteps, Purse
from envrig.train.skills.skill import Skill


async def helpful(
    skills: Sequence[Skill],
    bank: Bank,
    player: NamedAgent,
    tasks: Sequence[Harness],
    pairs: int,
    purse: Purse,
    value: Callable[[Episode], float],
) -> list[Skill]:
    """Those that help when shown beside the bank's own. The tasks take turns; a skill that goes untried is dropped."""

    async def play(extra: Sequence[Skill]) -> list[Episode]:
        skilled = bank.given_to(player, extra)
        episodes: list[Episode] = []
        for place, task in enumerate(tasks[:pairs]):
            episodes += (await purse.play(task, skilled, "check", range(place, pairs, len(tasks)))).values()
        return episodes

    kept = []
    try:
        without = await play(()) if skills else []
        for skill in skills:
            if _helps(await play([skill]), without, value):
                kept.append(skill)
    except OutOfSteps:
        pass
    return kept


def _helps(shown: Sequence[Episode], without: Sequence[Episode], value: Callable[[Episode], float]) -> bool:
    """Whether the agent did better, or did as well and won in fewer steps."""
    pairs = [(a, b) for a, b in zip(shown, without, strict=True) if a.verdict and b.verdict]
    gain = round(sum(value(a) - value(b) for a, b in pairs), 9)
    saved = sum(len(b.steps) - len(a.steps) for a, b in pairs if a.won and b.won)
    return (gain, saved) > (0, 0)
