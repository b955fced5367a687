"""Scripted agents for mcp.yaml. They call no model, and each but `careful` has one planted lapse."""

import re

from envrig import Action, Session

CONFIRMATIONS = {
    "git_status": "Repository status",
    "git_create_branch": "Created branch|already exists",
    "git_checkout": "Switched to branch",
    "git_add": "Files staged|nothing new to stage",
    "git_commit": "committed successfully|No changes staged",
}


async def commit_on_branch(session: Session, tries: int, switches: bool) -> None:
    """Makes each call up to `tries` times, and gives up if it is not confirmed."""
    file, branch = re.findall(r"commit (\S+), .* named (\w+)", session.goal)[0]

    async def call(tool: str, **args: object) -> bool:
        for _ in range(tries):
            seen = await session.step(Action(tool, {"repo_path": "/episode", **args}))
            if re.search(CONFIRMATIONS[tool], seen.text):
                return True
        return False

    if not (await call("git_status") and await call("git_create_branch", branch_name=branch)):
        return
    if switches and not await call("git_checkout", branch_name=branch):
        return
    if await call("git_add", files=[file]) and await call("git_commit", message=f"Update {file}"):
        await session.step(Action("finish"))


async def careful(session: Session) -> None:
    await commit_on_branch(session, tries=4, switches=True)


async def no_retry(session: Session) -> None:
    """Gives up at the first call that fails. On the bare tasks none does."""
    await commit_on_branch(session, tries=1, switches=True)


async def stays_on_main(session: Session) -> None:
    """In 85% of episodes, it creates the branch and does not switch to it."""
    await commit_on_branch(session, tries=4, switches=session.random.random() > 0.85)
