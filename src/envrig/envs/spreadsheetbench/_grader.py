"""Reads the agent's workbooks in a workspace of its own, where LibreOffice recalculates those that need it."""

import json
from collections.abc import Sequence
from importlib.resources import files
from typing import Any

from envrig.core.errors import EpisodeError
from envrig.envs.spreadsheetbench._key import Expected
from envrig.envs.spreadsheetbench._programs import Programs
from envrig.sandbox.workspace import Limits

_LIMITS = Limits(seconds=120, memory_mb=4096, output=600)
_PROFILE = "/tmp/office"
# By default LibreOffice keeps the results that a file holds.
_ALWAYS_RECALCULATE = b"""<?xml version="1.0"?>
<oor:items xmlns:oor="http://openoffice.org/2001/registry">
<item oor:path="/org.openoffice.Office.Calc/Formula/Load">
<prop oor:name="OOXMLRecalcMode"><value>0</value></prop>
</item>
</oor:items>
"""


class Grader:
    """Its workspace lasts from one episode to the next, as LibreOffice is slow to make a profile."""

    def __init__(self, programs: Programs) -> None:
        self._programs, self._workspace = programs, programs.workspace(_LIMITS)

    def passed(self, key: Sequence[Expected], workbooks: Sequence[bytes | None]) -> list[bool]:
        """A verdict for each case. A workbook that is missing or unreadable fails."""
        verdicts, edited = [False] * len(key), {}
        for number, (case, data) in enumerate(zip(key, workbooks, strict=True)):
            if data == case.input.read_bytes():
                verdicts[number] = case.holds_for(case.input)
            elif data is not None:
                edited[number] = data
        if edited:
            for number, values in self._read(key, edited).items():
                verdicts[number] = values == key[number].values
        return verdicts

    def close(self) -> None:
        self._workspace.close()

    def _read(self, key: Sequence[Expected], workbooks: dict[int, bytes]) -> dict[int, Any]:
        self._run("rm -rf ./*", "The workspace could not be cleared")
        self._write("cells.py", files(__package__).joinpath("_cells.py").read_bytes())
        for number, data in workbooks.items():
            self._write(f"{number}.xlsx", data)
        found = self._values(key, list(workbooks), recalculated=False)
        if stale := [number for number, values in found.items() if values == "stale"]:
            self._recalculate(" ".join(f"{number}.xlsx" for number in stale))
            found |= self._values(key, stale, recalculated=True)
        return found

    def _values(self, key: Sequence[Expected], numbers: Sequence[int], recalculated: bool) -> dict[int, Any]:
        jobs = [(f"{'fresh/' * recalculated}{number}.xlsx", key[number].areas, recalculated) for number in numbers]
        self._write("jobs.json", json.dumps(jobs).encode())
        self._run(f"{self._programs.python} cells.py", "The agent's workbooks could not be read")
        if (values := self._workspace.read("values.json")) is None:
            raise EpisodeError("The answer's cells hold too much to be compared.")
        return dict(zip(numbers, json.loads(values), strict=True))

    def _recalculate(self, names: str) -> None:
        self._write(f"{_PROFILE}/user/registrymodifications.xcu", _ALWAYS_RECALCULATE)
        options = f"-env:UserInstallation=file://{_PROFILE} --headless --norestore --convert-to xlsx --outdir fresh"
        # It exits with 0 when it cannot convert a file.
        command = f"{self._programs.office} {options} {names} && cd fresh && ls {names}"
        self._run(command, "LibreOffice (with Calc, Debian's libreoffice-calc) did not recalculate the workbooks")

    def _write(self, name: str, data: bytes) -> None:
        if not self._workspace.write(name, data):
            self._workspace.reset()
            raise EpisodeError(f"{name} could not be copied into the grader's workspace.")

    def _run(self, command: str, problem: str) -> None:
        result = self._workspace.run(command)
        if result.exit_code or result.stopped:
            self._workspace.reset()
            raise EpisodeError(f"{problem}: {' '.join(str(result).split())}")
