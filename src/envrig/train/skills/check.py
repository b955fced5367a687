"""Tests new skills on training tasks, by playing the same episodes with and without each."""

from collections.abc import Awaitable, Callable, Sequence

from envrig.core.episode import Episode
from envrig.train.skills.skill import Skill


async def helpful_skills(
    skills: Sequence[Skill],
    play: Callable[[Sequence[Skill]], Awaitable[Sequence[Episode] | None]],
    value: Callable[[Episode], float],
) -> list[Skill]:
    """The skills that help. `play` plays with the given skills added, and returns None once its budget is spent."""
    without = await play(()) if skills else None
    kept = []
    for skill in skills if without else ():
        if (shown := await play([skill])) and without and _helps(shown, without, value):
            kept.append(skill)
    return kept


def _helps(shown: Sequence[Episode], without: Sequence[Episode], value: Callable[[Episode], float]) -> bool:
    """Whether the agent did better, or did as well and won in fewer steps."""
    pairs = [(a, b) for a, b in zip(shown, without, strict=True) if a.verdict and b.verdict]
    gain = round(sum(value(a) - value(b) for a, b in pairs), 9)
    saved = sum(len(b.steps) - len(a.steps) for a, b in pairs if a.won and b.won)
    return (gain, saved) > (0, 0)
