"""The environment: the agent works on the first case, and what it did is done again on the others."""

import logging
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from os import PathLike
from pathlib import Path
from typing import Any

from envrig.core.args import arg
from envrig.core.errors import EpisodeError, InputError
from envrig.core.types import Action, Observation, Verdict
from envrig.envs._splits import divided
from envrig.envs.spreadsheetbench._dataset import GET_DATA, Task, find_index, read_tasks
from envrig.envs.spreadsheetbench._grader import Grader
from envrig.envs.spreadsheetbench._key import KINDS, Expected, cases_of, kind_of
from envrig.envs.spreadsheetbench._programs import find_programs
from envrig.envs.spreadsheetbench._reference import reference_code
from envrig.envs.spreadsheetbench._runner import INPUT, LIMITS, OUTPUT, CodeRunner, Progress
from envrig.envs.typed_tools import ToolEnv, tool

_TRAIN_SHARE = 0.25  # 100 of Verified-400, as many as EnvHarness trains on
_FLAWS = {
    "trivial": "doing nothing passes task %s of %s: its input has the answer's values, so a submit at once wins",
    "unwinnable": "no program passes task %s of %s: two cases have the same input and different answers",
}
_GOAL = f"""\
{{instruction}}

Do this with Python: read {INPUT}, save the changed workbook as {OUTPUT}, and call submit. Only the values in \
{{position}} are checked. Formulas are recalculated by LibreOffice; macros are not run."""
_OTHER_CASES = f""" Your calls that changed a file are then run again, in order, with other data in {INPUT}, and must \
be right there too. So compute the result from the workbook, and do not type it in."""


class SpreadsheetBench(ToolEnv):
    """`where` holds dataset.json. `engine` runs the workspaces, and `image` replaces this machine's programs there."""

    max_steps = 24
    secret_solution = True
    local_options = ("engine", "image")
    about = (
        f"The agent edits an Excel workbook. run_python runs code in a folder that holds {INPUT}; files last between "
        f"calls and variables do not. The agent saves {OUTPUT} and calls submit, which ends the episode; without it "
        "the score is 0. The calls that changed a file are run again on hidden workbooks with other data, and the "
        "episode is won if the answer's cells are right in all of them. The right values are secret. Agents go wrong "
        "by not looking at the data first, by typing in results, and by submitting without reading their output."
    )

    def __init__(self, where: str | PathLike[str] | None = None, engine: str = "auto", image: str | None = None):
        if where is None:
            raise InputError(f"Write {arg('env', 'spreadsheetbench:DIR')}. {GET_DATA} into DIR.")
        if not find_spec("openpyxl"):
            raise InputError("spreadsheetbench needs openpyxl. Run: pip install 'envrig[spreadsheetbench]'")
        self._index = find_index(Path(where).expanduser())
        self._tasks = read_tasks(self._index)
        self._splits = divided(list(self._tasks), _TRAIN_SHARE)
        self.splits = tuple(self._splits)
        self.held_out = ("test",) if "test" in self.splits else ()
        programs = find_programs(self._index.parent, engine, image)
        self._runner, self._grader = CodeRunner(programs), Grader(programs)
        self._task: Task | None = None
        self._key: tuple[Expected, ...] = ()
        self._kind = "sound"
        self._reference: str | None = None
        self._verdicts: dict[tuple[str, ...], Verdict] = {}
        """This task's verdicts by solution, cached since the certifier submits the same one many times."""
        self._progress, self._submitted = Progress(Path()), False

    def tasks(self, split: str) -> list[str]:
        # These are not among `splits`, as it takes reading the workbooks to know whether they have any task.
        if split in KINDS and split not in self._splits:
            self._splits |= {kind: [] for kind in KINDS}
            for name, task in self._tasks.items():
                with suppress(EpisodeError):  # a task that cannot be graded is of no kind
                    self._splits[kind_of(self._index.parent, task)].append(name)
        if not self._splits.get(split):
            known = ", ".join(name for name in (*self.splits, *KINDS) if name != split)
            raise InputError(f"{self._index} has no task in a split {split!r}. Choose from {known}.")
        return list(self._splits[split])

    def reset(self, task: str, seed: int) -> Observation:
        if (found := self._tasks.get(task)) is None:
            raise InputError(f"{self._index} has no task {task!r:.80}. One is {next(iter(self._tasks))}.")
        if found is not self._task:
            key = tuple(cases_of(self._index.parent, found))
            self._kind = kind_of(self._index.parent, found)
            if self._kind in _FLAWS:
                _flag(self._index, task, self._kind)
            self._task, self._key, self._verdicts, self._reference = found, key, {}, None
        self._runner.clear()
        self._progress, self._submitted = Progress(self._key[0].input), False
        goal = _GOAL.format(instruction=found.instruction.strip(), position=found.answer_position)
        packages = "openpyxl and pandas" if find_spec("pandas") else "openpyxl"
        text = f"The folder holds {INPUT}. Python has {packages}, no network, and {LIMITS.seconds:g} seconds a call."
        return Observation(text, goal=goal + _OTHER_CASES * (len(self._key) > 1))

    @tool
    def run_python(self, code: str) -> str:
        """Run a Python script and see what it prints. Files last from call to call, and variables do not."""
        self._progress = self._runner.call(self._progress, code)
        return self._progress.calls[-1][1]

    @tool
    def submit(self) -> Observation:
        """Hand in the workbook and end the task."""
        self._submitted = True
        return Observation("Submitted.", done=True)

    def evaluate(self) -> Verdict:
        if not self._submitted:
            return Verdict(False, 0.0)
        if (edits := self._progress.edits) not in self._verdicts:
            made = self._runner.results(self._progress, [case.input for case in self._key[1:]])
            passed = self._grader.passed(self._key, made)
            self._verdicts[edits] = Verdict(all(passed), sum(passed) / len(passed))
        return self._verdicts[edits]

    def state(self) -> dict[str, Any]:
        progress = self._progress
        return {
            "calls": len(progress.calls),
            "edits": len(progress.edits),
            "saved": progress.saved,
            "submitted": self._submitted,
        }

    def solution(self) -> list[Action] | None:
        if self._submitted or not self._progress.input_intact or self._kind == "unwinnable":
            return None
        code = self._reference = self._reference or reference_code(self._key)
        steps = [Action("run_python", {"code": code}), Action("submit")]
        return steps[1:] if self._progress.edits[-1:] == (code,) else steps

    def close(self) -> None:
        self._runner.close()
        self._grader.close()


@cache
def _flag(index: Path, task: str, kind: str) -> None:
    logging.getLogger(__name__).warning(
        f"warning: {_FLAWS[kind]}. {arg('split', 'sound')} leaves such tasks out.", task, index
    )
