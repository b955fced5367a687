"""The agent's shell, and the patch that its commands have made."""

from collections.abc import Callable

from envrig.core.errors import EpisodeError
from envrig.envs._cached_shell import CachedShell
from envrig.envs.swebench._git import CHANGES, WRITE_CHANGES
from envrig.envs.swebench._testbed import Testbed
from envrig.sandbox.workspace import Workspace

_PATCH_BYTES = 8 << 20


class AgentShell(CachedShell[Workspace]):
    def __init__(self, testbed: Testbed, use_cache: bool) -> None:
        super().__init__(testbed, testbed.workspace(for_agent=True), use_cache)

    def judged(self, judge: Callable[[bytes], bool]) -> bool:
        """What `judge` says of the patch that the commands so far have made."""
        return self.verdict(lambda: judge(self._patch() if self.commands else b""))

    def _patch(self) -> bytes:
        """The agent's patch. It is empty if the repository is broken, or the changes are too large for a fix."""
        workspace = self.up_to_date()
        written = workspace.run(WRITE_CHANGES, seconds=120)
        if written.stopped in ("broken", "time"):  # none of the agent's processes is still running
            raise EpisodeError("The workspace died or hung before the agent's changes could be read.")
        return b"" if written.exit_code else workspace.read(CHANGES, _PATCH_BYTES) or b""
