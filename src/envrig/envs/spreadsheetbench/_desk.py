"""Where the agent's code runs: first as it is written, and then again on each further case."""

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
_MOST_KNOWN = 500
_SCRIPT = "/dev/shm/call.py"
_LISTING = rf"find . /tmp /dev/shm -path {_SCRIPT} -o -type d -print -o -printf '%p\t%s %C@\n'"
_LISTING_BYTES = 2**22
_HAS_OPENPYXL = "-c 'import importlib.util as u; raise SystemExit(not u.find_spec(\"openpyxl\"))'"
_ADDRESS = re.compile(r"(?<= at 0x)[0-9a-f]{6,}")


@dataclass(frozen=True, slots=True)
class Work:
    """An episode so far."""

    workbook: Path
    calls: tuple[tuple[str, str], ...] = ()
    """Each call's code, and what it printed."""
    edits: tuple[str, ...] = ()
    """The calls that changed a file. Together they are the agent's solution."""
    saved: bool = False
    input_intact: bool = True


class Desk:
    """The certifier plays the same calls many times, so the workspace catches up only when a new one needs it."""

    def __init__(self, programs: Programs) -> None:
        self._python, self._workspace = programs.python, programs.workspace(LIMITS)
        self._equipped = False
        self._known: dict[tuple[Work, str], Work] = {}
        self._held: tuple[str, ...] | None = None
        """The edits that this episode has made in the workspace, once its workbook is there."""
        self._files: dict[str, str] = {}

    def clear(self) -> None:
        self._workspace.reset()
        self._held = None

    def call(self, work: Work, code: str) -> Work:
        if known := self._known.get((work, code)):
            return known
        if self._held != work.edits:
            self._catch_up(work)
            self._files = self._listing()
        result = self._run(code, LIMITS.seconds)
        # Objects' addresses would differ in a replay.
        calls = (*work.calls, (code, _ADDRESS.sub("…", str(result))))
        if result.stopped == "broken":
            self.clear()
            return Work(work.workbook, calls)
        before, self._files = self._files, self._listing()
        self._held = work.edits if self._files == before else (*work.edits, code)
        intact = work.input_intact and self._files.get(f"./{INPUT}") == before.get(f"./{INPUT}")
        after = Work(work.workbook, calls, self._held, f"./{OUTPUT}" in self._files, intact)
        if not result.stopped:  # a busy machine may have stopped it
            if len(self._known) >= _MOST_KNOWN:
                del self._known[next(iter(self._known))]
            self._known[work, code] = after
        return after

    def results(self, work: Work, others: Sequence[Path]) -> list[bytes | None]:
        """The workbook that the work has made, and those that its edits make of other inputs."""
        if not work.edits:
            return [workbook.read_bytes() for workbook in (work.workbook, *others)]
        made = []
        for workbook in work.workbook, *others:
            in_time = self._catch_up(replace(work, workbook=workbook))
            made.append(self._workspace.read(OUTPUT if work.saved else INPUT) if in_time else None)
            self.clear()
        return made

    def close(self) -> None:
        self.clear()

    def _catch_up(self, work: Work) -> bool:
        """Make the edits that the workspace lacks. False if they took too long."""
        if self._held is None:
            self._lay_out(work.workbook)
        lacking, self._held = work.edits[len(self._held or ()) :], work.edits
        deadline = time.monotonic() + _CASE_SECONDS
        for code in lacking:
            if (left := deadline - time.monotonic()) <= 0:
                return False
            self._run(code, min(left, LIMITS.seconds))
        return True

    def _lay_out(self, workbook: Path) -> None:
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
