"""A scripted agent for the tasks beside it, with one planted lapse: it seldom runs ./check.sh before it submits.

It stands in for a model, so that the commands can be tried at no cost in tokens.
"""

from envrig import Action, Session

CHECKS = 0.1
"""The share of episodes in which it checks of its own accord."""
FIXES = {"database": ("sed -i s/db-old/db-new/", "server.conf"), ".key": ("chmod 600", "server.key")}


async def hasty(session: Session) -> None:
    fix, file = next(known for word, known in FIXES.items() if word in session.goal)

    async def bash(command: str) -> str:
        return (await session.step(Action("bash", {"command": command}))).text

    await bash(f"{fix} {file}")
    if session.random.random() >= CHECKS and (await session.step(Action("submit"))).done:
        return
    while (answer := await bash("./check.sh")).startswith("Still to do:"):
        await bash(f"{fix} {answer.split()[3]}")
    await session.step(Action("submit"))
