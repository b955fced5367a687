"""Where the agent's code runs: first as it is written, and then again on each further case."""

import re
import shlex
import time
from collections.abc import Sequence
from pathlib import Path

from envrig.core.errors import EpisodeError, InputError
from envrig.envs.spreadsheetbench._programs import Programs
from envrig.sandbox.workspace import Limits, Result

INPUT, OUTPUT = "input.xlsx", "output.xlsx"
LIMITS = Limits(seconds=60, output=12_000)

_CASE_SECONDS = 120
_SCRIPT = "/dev/shm/call.py"
_LISTING = rf"find . /tmp /dev/shm -path {_SCRIPT} -o -type d -print -o -printf '%p\t%s %C@\n'"
_LISTING_BYTES = 2**22
_HAS_OPENPYXL = "-c 'import importlib.util as u; raise SystemExit(not u.find_spec(\"openpyxl\"))'"
_ADDRESS = re.compile(r"(?<= at 0x)[0-9a-f]{6,}")


class Desk:
    """Nothing starts before the first call, so an episode that runs no code costs no process."""

    def __init__(self, programs: Programs) -> None:
        self._python, self._workspace = programs.python, programs.workspace(LIMITS)
        self._equipped = False
        self._workbook = Path()
        self._at_first: dict[str, str] = {}
        self._files: dict[str, str] = {}
        self.edits: tuple[str, ...] = ()
        """The calls that changed a file. Together they are the agent's solution."""

    @property
    def saved(self) -> bool:
        return f"./{OUTPUT}" in self._files

    @property
    def input_intact(self) -> bool:
        return self._files.get(f"./{INPUT}") == self._at_first.get(f"./{INPUT}")

    def clear(self, workbook: Path) -> None:
        self._workspace.reset()
        self._workbook, self._at_first, self._files, self.edits = workbook, {}, {}, ()

    def call(self, code: str) -> str:
        """What the code printed, without the objects' addresses, which would differ in a replay."""
        if not self._at_first:
            self._lay_out()
            self._at_first = self._files = self._listing()
        result = self._run(code, LIMITS.seconds)
        if result.stopped == "broken":
            self.clear(self._workbook)
        elif (files := self._listing()) != self._files:
            self._files, self.edits = files, (*self.edits, code)
        return _ADDRESS.sub("…", str(result))

    def results(self, others: Sequence[Path]) -> list[bytes | None]:
        """The workbook on the desk, and those that the same edits make of other inputs. It uses the desk up."""
        if not self.edits:
            return [workbook.read_bytes() for workbook in (self._workbook, *others)]
        name = OUTPUT if self.saved else INPUT
        return [self._workspace.read(name), *(self._redo(workbook, name) for workbook in others)]

    def close(self) -> None:
        self._workspace.close()

    def _redo(self, workbook: Path, name: str) -> bytes | None:
        self._workspace.reset()
        self._workbook = workbook
        self._lay_out()
        deadline = time.monotonic() + _CASE_SECONDS
        for code in self.edits:
            if (left := deadline - time.monotonic()) <= 0:
                return None
            self._run(code, min(left, LIMITS.seconds))
        return self._workspace.read(name)

    def _lay_out(self) -> None:
        # Without this, every import would fail and the run would blame the agent.
        if not self._equipped and self._workspace.run(f"{self._python} {_HAS_OPENPYXL}").exit_code:
            raise InputError(
                f"The workspace's {self._python} cannot import openpyxl. Install 'envrig[spreadsheetbench]' in a "
                "virtual environment, not with --user, or add Python and openpyxl to the image of -o image."
            )
        self._equipped = True
        if not self._workspace.write(INPUT, self._workbook.read_bytes()):
            raise EpisodeError(f"{self._workbook} could not be copied into the workspace.")

    def _listing(self) -> dict[str, str]:
        """By path, each file's size and the time of its last change."""
        lines = self._workspace.run(_LISTING, output=_LISTING_BYTES).output.splitlines()
        return {path: stamp for path, _, stamp in (line.partition("\t") for line in lines)}

    def _run(self, code: str, seconds: float) -> Result:
        # From a file, so that a traceback quotes the agent's lines.
        command = f"printf %s {shlex.quote(code)} > {_SCRIPT} && {self._python} {_SCRIPT}"
        return self._workspace.run(command, seconds=seconds)
