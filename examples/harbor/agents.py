"""Scripted agents for the tasks beside them, each with one planted lapse.

They stand in for a model, so that the commands can be tried at no cost in tokens.
"""

from envrig import Action, Session

CHECKS = 0.1
"""The share of episodes in which `hasty` checks of its own accord."""
FIXES = {
    "database": ("sed -i s/db-old/db-new/", "server.conf", "jobs/backup.conf"),
    ".key": ("chmod 600", "server.key", "old/client.key"),
}


def _known_fix(session: Session) -> tuple[str, ...]:
    return next(known for word, known in FIXES.items() if word in session.goal)


async def _bash(session: Session, command: str) -> str:
    return (await session.step(Action("bash", {"command": command}))).text


async def hasty(session: Session) -> None:
    """Overlooks a file, and seldom runs ./check.sh, which would name it."""
    fix, file, _ = _known_fix(session)
    await _bash(session, f"{fix} {file}")
    if session.random.random() >= CHECKS and (await session.step(Action("submit"))).done:
        return
    while (answer := await _bash(session, "./check.sh")).startswith("Still to do:"):
        await _bash(session, f"{fix} {answer.split()[3]}")
    await session.step(Action("submit"))


async def no_retry(session: Session) -> None:
    """Knows the whole fix, and never looks at whether its command ran."""
    await _bash(session, " ".join(_known_fix(session)))
    await session.step(Action("submit"))
