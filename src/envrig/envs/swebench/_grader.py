"""Grades a patch in a fresh workspace. The `swebench` package reads the log, and guards see that the log is true."""

import importlib
import importlib.util
import re
import secrets
import shlex
import sys
import tempfile
import threading
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import PurePosixPath
from typing import Any

from envrig.core.errors import EpisodeError, InputError
from envrig.envs.swebench._git import apply_changes, apply_published, files_of
from envrig.envs.swebench._testbed import END, START, Testbed

_LOG_BYTES = 32 << 20
_IMPORTING = threading.Lock()
_TEST_FILE = re.compile(r"(test.*|.*_test|unittest_.*)\.py")
_UNITTEST_SUMMARY = re.compile(r"^(?:FAIL|ERROR): (\S+ \(\S+\)).*\n(.*)", re.MULTILINE)
_PLANTED_CLASS = """
import unittest as _unittest
class T{bad}(_unittest.TestCase):
    def test_{bad}(self): self.assertEqual(1, 2)
    def test_{good}(self): self.assertEqual(1, 1)
"""
# The parser does not read the last line of a file's results from sympy, hence the third.
_PLANTED_FUNCTIONS = """
def test_{bad}(): assert len([]) == 1
def test_{good}(): assert len([]) == 0
def test_{last}(): pass
"""


@dataclass(frozen=True, slots=True)
class _Run:
    resolved: bool
    doubts: frozenset[str] = frozenset()
    """What speaks against the log."""
    trouble: str = ""


@lru_cache(maxsize=256)
def resolves(testbed: Testbed, patch: bytes, seconds: float) -> bool:
    """A doubt that the gold patch raises too is the instance's own, and a failure that it shares is an error."""
    if not patch:
        return False
    run = _run(testbed, patch, seconds)
    if run.resolved and not run.doubts:
        return True
    gold = _gold(testbed, seconds)
    return run.resolved and run.doubts <= gold.doubts


@lru_cache(maxsize=4096)
def _gold(testbed: Testbed, seconds: float) -> _Run:
    run = _run(testbed, None, seconds)
    if not run.resolved:
        raise EpisodeError(f"{testbed.row.instance_id} cannot be graded here: with its own gold patch, {run.trouble}.")
    return run


def _run(testbed: Testbed, patch: bytes | None, seconds: float) -> _Run:
    row = testbed.row
    names = {kind: secrets.token_hex(8) for kind in ("bad", "good", "last")}
    planted = (_PLANTED_CLASS if row.repo == "django/django" else _PLANTED_FUNCTIONS).format(**names)
    with testbed.workspace(for_agent=False) as workspace:
        workspace.write("/tmp/patch.diff", patch or b"")
        if workspace.run(apply_changes(row, "/tmp/patch.diff") if patch else apply_published(row.patch)).exit_code:
            return _Run(False, trouble="the patch does not apply")
        workspace.write("/tmp/planted.py", planted.encode())
        workspace.write("/tmp/eval.sh", _script(testbed).encode())
        tests = workspace.run("bash /tmp/eval.sh", seconds=seconds, output=_LOG_BYTES)
    if tests.stopped:
        option = "-o test_seconds and --timeout" if tests.stopped == "time" else "-o memory_mb"
        return _Run(False, trouble=f"the tests pass the limit on {tests.stopped} (see {option})")
    return _read(testbed, tests.output, names)


def _script(testbed: Testbed) -> str:
    """The eval script, made to plant two tests and to record the exit code as `swebench` does."""
    files = [path for path in files_of(testbed.row.test_patch) if _TEST_FILE.fullmatch(PurePosixPath(path).name)]
    plant = f'for f in {shlex.join(files)}; do [ -f "$f" ] && cat /tmp/planted.py >> "$f"; done; rm /tmp/planted.py'
    record = f'code=$?\n{END}\necho ">>>>> Test Exit Code: $code"'
    return testbed.eval_script().replace(START, f"{plant}\n{START}", 1).replace(END, record, 1)


def _read(testbed: Testbed, log: str, names: dict[str, str]) -> _Run:
    row, grading = testbed.row, _grading()
    spec = grading.TestSpec(
        *(row.instance_id, row.image or "", [], row.repo, row.version, list(row.fail_to_pass), list(row.pass_to_pass)),
        log_parser=log_parser(testbed),
        eval_type=row.eval_type or "pass_and_fail",
    )
    with tempfile.NamedTemporaryFile("w", errors="replace") as file:
        file.write(log)
        file.flush()
        prediction = {"instance_id": row.instance_id, "model_patch": ""}
        report = grading.get_eval_report(spec, prediction, file.name, True)[row.instance_id]
        statuses, _ = grading.get_logs_eval(spec, file.name)
    if not report["resolved"]:
        failed = sum(len(part["failure"]) for part in report.get("tests_status", {}).values())
        return _Run(False, trouble=f"{failed} of its tests fail" if failed else "its tests do not start")
    doubts = _contradicted(spec, log)
    for kind, status in ("bad", "FAILED"), ("good", "PASSED"):
        if {found for test, found in statuses.items() if f"test_{names[kind]}" in test} != {status}:
            doubts.add(f"planted {kind}")
    return _Run(True, frozenset(doubts))


def _contradicted(spec: Any, log: str) -> set[str]:
    """The required tests that some line reports as failed. A parser believes whatever is printed last."""
    parse = _grading().PARSER_REGISTRY[spec.log_parser]
    reports = {report for line in set(log.split("\n")) for report in parse(f"{line}\n", spec).items()}
    failed = {test for test, status in reports if status in ("FAILED", "ERROR")}
    failed |= {test.partition(".py:")[2] for test in failed}  # as sympy's summary names them
    failed |= {test.strip() for heading in _UNITTEST_SUMMARY.findall(log) for test in heading}
    skipped = {test for test, status in reports if status == "SKIPPED"}
    return failed & {*spec.FAIL_TO_PASS, *spec.PASS_TO_PASS} | skipped & {*spec.FAIL_TO_PASS}


def log_parser(testbed: Testbed) -> str:
    row = testbed.row
    name = (testbed.recipe and testbed.recipe.log_parser) or row.log_parser
    name = name or f"parse_log_{row.repo.rpartition('/')[2].partition('-')[0]}"
    if name not in _grading().PARSER_REGISTRY:
        raise InputError(f"{row.instance_id}: the swebench package has no {name:.80}. Name one in its `log_parser`.")
    return name


@cache
def _grading() -> Any:
    """`swebench.harness.grading`, without its package's start, which spends seconds on modal, datasets and pandas."""
    package = "swebench.harness"
    with _IMPORTING:
        if package in sys.modules or (spec := importlib.util.find_spec(package)) is None:
            return importlib.import_module(f"{package}.grading")
        sys.modules[package] = importlib.util.module_from_spec(spec)
        try:
            return importlib.import_module(f"{package}.grading")
        finally:  # so that the user's own import gets the whole package
            for name in [name for name in list(sys.modules) if name.startswith(package)]:
                del sys.modules[name]
