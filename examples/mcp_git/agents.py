"""Scripted agents for mcp.yaml. They call no model, and each but `careful` has one planted lapse."""

import re

from envrig import Action, Session

CONFIRMATIONS = {
    "git_status": "Repository status",
    "git_create_branch": "Created branch|already exists",
    "git_checkout": "Switched to branch",
    "git_add": "Files staged|nothing new to stage",
    "git_commit": "committed successfully|No changes staged",
    "finish": "Finished",
}


async def commit_on_branch(session: Session, tries: int = 4, forgets: bool = False) -> None:
    """Makes each call up to `tries` times, and gives up if it is not confirmed."""
    file, branch = re.findall(r"commit (\S+), .* named (\w+)", session.goal)[0]

    async def call(tool: str, **args: object) -> bool:
        for _ in range(tries):
            seen = await session.step(Action(tool, {} if tool == "finish" else {"repo_path": "/episode", **args}))
            if re.search(CONFIRMATIONS[tool], seen.text):
                return True
        return False

    staged = (
        await call("git_status")
        and await call("git_create_branch", branch_name=branch)
        and await call("git_checkout", branch_name=branch)
        and await call("git_add", files=[file])
    )
    if not staged or (forgets and (await session.step(Action("finish"))).done):
        return
    if await call("git_commit", message=f"Update {file}"):
        await call("finish")


async def careful(session: Session) -> None:
    await commit_on_branch(session)


async def no_retry(session: Session) -> None:
    """Gives up at the first call that fails. On the bare tasks none does."""
    await commit_on_branch(session, tries=1)


async def forgets_commit(session: Session) -> None:
    """In 85% of episodes it finishes with the file only staged. If the episode goes on after that, it commits."""
    await commit_on_branch(session, forgets=session.random.random() < 0.85)
