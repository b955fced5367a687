"""Agents that learn nothing: the ceiling and the floors against which others are read."""

from envrig.core.blind import random_action
from envrig.core.errors import InputError
from envrig.core.session import Session


async def reference(session: Session) -> None:
    """Play the environment's `solution()`, and ask again whenever a step does not go as planned."""
    play = session._play
    plan = list(await session._solution() or ())
    if not plan and not play.steps:
        raise InputError(f"--agent reference plays solution(), and task {play.task} has none. Use another agent.")
    while plan:
        seen = await session.step(plan.pop(0))
        if seen.done or seen.goal is not None:
            return
        step = play.steps[-1]
        if not plan or not step.worked or [effect.action for effect in step.effects] != [step.action]:
            plan = list(await session._solution() or ())


async def random_agent(session: Session) -> None:
    """Pick among the choices; without any, call a tool with arguments drawn from its schema and the words shown."""
    texts = [session.goal, session.observation.text]
    while not session.done:
        seen = session.observation
        seen_text = "" if seen.choices else "\n".join(texts)
        seen = await session.step(random_action(session.tools, seen, seen_text, session.random))
        texts += [seen.goal or "", seen.text]


async def idle(session: Session) -> None:
    """Stop at once."""
