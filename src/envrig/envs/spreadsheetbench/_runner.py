"""Runs the agent's code: on the first test case as it is written, and later on each further case."""

import re
import shlex
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from envrig.core.args import env_arg
from envrig.core.errors import EpisodeError, InputError
from envrig.envs.spreadsheetbench._programs import Programs
from envrig.sandbox.workspace import Limits, Result

INPUT, OUTPUT = "input.xlsx", "output.xlsx"
LIMITS = Limits(seconds=60, output=12_000)

_CASE_SECONDS = 120
_CACHE_SIZE = 500
_SCRIPT = "/dev/shm/call.py"
_LISTING = rf"find . /tmp /dev/shm -path {_SCRIPT} -o -type d -print -o -printf '%p\t%s %C@\n'"
_LISTING_BYTES = 2**22
_HAS_OPENPYXL = "-c 'import importlib.util as u; raise SystemExit(not u.find_spec(\"openpyxl\"))'"
_ADDRESS = re.compile(r"(?<= at 0x)[0-9a-f]{6,}")


@dataclass(frozen=True, slots=True)
class Progress:
    """The state of an episode."""

    workbook: Path
    calls: tuple[tuple[str, str], ...] = ()
    """Each call's code, and what it printed."""
    edits: tuple[str, ...] = ()
    """The calls that changed a file. Together they are the agent's solution."""
    saved: bool = False
    input_intact: bool = True


class CodeRunner:
    """Caches calls, which the certifier repeats many times, and updates the workspace only when a new call needs it."""

    def __init__(self, programs: Programs) -> None:
        self._python, self._workspace = programs.python, programs.workspace(LIMITS)
        self._equipped = False
        self._cache: dict[tuple[Progress, str], Progress] = {}
        self._held: tuple[str, ...] | None = None
        """The edits that this episode has made in the workspace, once its workbook is there."""
        self._files: dict[str, str] = {}

    def clear(self) -> None:
        self._workspace.reset()
        self._held = None

    def call(self, progress: Progress, code: str) -> Progress:
        if known := self._cache.get((progress, code)):
            return known
        if self._held != progress.edits:
            self._catch_up(progress)
            self._files = self._listing()
        result = self._run(code, LIMITS.seconds)
        # Objects' addresses would differ in a replay.
        calls = (*progress.calls, (code, _ADDRESS.sub("…", str(result))))
        if result.stopped == "broken":
            self.clear()
            return Progress(progress.workbook, calls)
        before, self._files = self._files, self._listing()
        self._held = progress.edits if self._files == before else (*progress.edits, code)
        intact = progress.input_intact and self._files.get(f"./{INPUT}") == before.get(f"./{INPUT}")
        after = Progress(progress.workbook, calls, self._held, f"./{OUTPUT}" in self._files, intact)
        if not result.stopped:  # a busy machine may have stopped it
            if len(self._cache) >= _CACHE_SIZE:
                del self._cache[next(iter(self._cache))]
            self._cache[progress, code] = after
        return after

    def results(self, progress: Progress, others: Sequence[Path]) -> list[bytes | None]:
        """Return the episode's workbook, and those that its edits produce from the other inputs."""
        if not progress.edits:
            return [workbook.read_bytes() for workbook in (progress.workbook, *others)]
        made = []
        for workbook in progress.workbook, *others:
            in_time = self._catch_up(replace(progress, workbook=workbook))
            made.append(self._workspace.read(OUTPUT if progress.saved else INPUT) if in_time else None)
            self.clear()
        return made

    def close(self) -> None:
        self.clear()

    def _catch_up(self, progress: Progress) -> bool:
        """Make the edits that the workspace lacks. False if they took too long."""
        if self._held is None:
            self._set_up(progress.workbook)
        lacking, self._held = progress.edits[len(self._held or ()) :], progress.edits
        deadline = time.monotonic() + _CASE_SECONDS
        for code in lacking:
            if (left := deadline - time.monotonic()) <= 0:
                return False
            self._run(code, min(left, LIMITS.seconds))
        return True

    def _set_up(self, workbook: Path) -> None:
        # Without this, every import would fail and the run would blame the agent.
        if not self._equipped and self._workspace.run(f"{self._python} {_HAS_OPENPYXL}").exit_code:
            raise InputError(
                f"The workspace's {self._python} cannot import openpyxl. Install 'envrig[spreadsheetbench]' in a "
                f"virtual environment, not with --user, or add Python and openpyxl to the image of {env_arg('image')}."
            )
        self._equipped = True
        if not self._workspace.write(INPUT, workbook.read_bytes()):
            raise EpisodeError(f"{workbook} could not be copied into the workspace.")

    def _listing(self) -> dict[str, str]:
        """By path, each file's size and the time of its last change."""
        lines = self._workspace.run(_LISTING, output=_LISTING_BYTES).output.splitlines()
        return {path: stamp for path, _, stamp in (line.partition("\t") for line in lines)}

    def _run(self, code: str, seconds: float) -> Result:
        # From a file, so that a traceback quotes the agent's lines.
        command = f"printf %s {shlex.quote(code)} > {_SCRIPT} && {self._python} {_SCRIPT}"
        return self._workspace.run(command, seconds=seconds)
