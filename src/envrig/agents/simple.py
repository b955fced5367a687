"""Baseline agents: `reference` plays the solution, `random` acts at random, and `idle` does nothing."""

from envrig.agents.blind import random_action
from envrig.core.args import arg
from envrig.core.errors import InputError
from envrig.core.session import Session
from envrig.core.types import as_action


async def reference(session: Session) -> None:
    """Play the environment's `solution()`, repeating a blocked step and asking again after any other surprise."""
    hidden = session.privileged
    solution = await hidden.solution()
    if solution is None and not hidden.steps and not hidden.staged:
        if not hidden.secret_solution:  # one that declares a solution lacks it for this task alone
            raise InputError(
                f"{arg('agent', 'reference')} plays solution(), and task {hidden.task} has none. Use another agent."
            )
        session.warn(f"Task {hidden.task} has no solution(), so reference does nothing there.")
    plan = list(solution or ())
    while plan:
        legs_left = session.legs_left
        meant = session._play.env._to_original(as_action(plan[0]))
        await session.step(plan[0])
        if session.done:
            return
        step = hidden.steps[-1]
        executed = [effect.action for effect in step.effects]
        if session.legs_left != legs_left or step.refused or executed not in ([], [step.action], [meant]):
            plan = list(await hidden.solution() or ())
        elif executed:
            del plan[0]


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
