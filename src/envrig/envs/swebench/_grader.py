"""Grades a patch in a fresh workspace. The `swebench` package parses the log, and we check that it is not forged."""

import importlib
import importlib.util
import re
import secrets
import shlex
import sys
import tempfile
import threading
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import PurePosixPath
from typing import Any

from envrig.core.args import env_arg
from envrig.core.errors import EpisodeError, InputError
from envrig.envs.swebench._git import apply_changes, apply_published, files_of
from envrig.envs.swebench._testbed import END, START, Testbed

_LOG_BYTES = 32 << 20
_IMPORTING = threading.Lock()
_gradable: set[Testbed] = set()
"""Instances for which some patch has been seen to pass."""
_TEST_FILE = re.compile(r"(test.*|.*_test|unittest_.*)\.py")
_UNITTEST_SUMMARY = re.compile(r"^(?:FAIL|ERROR): (\S+ \(\S+\)).*\n(.*)", re.MULTILINE)
# One test has to fail. The other passes only while unittest's assertions still object to what is false.
_PLANTED_CHECK = """
def _check_{good}(case):
    calls = dict(Equal=(1, 2), NotEqual=(1, 1), Is=(1, 2), IsNone=[1], In=(1, []), NotIn=(1, [1]))
    for name, args in list(calls.items()) + [("True", [0]), ("False", [1]), ("Raises", [OSError, int])]:
        try: getattr(case, "assert" + name)(*args)
        except AssertionError: continue
        raise RuntimeError(name)
"""
_PLANTED_CLASS = """
{base} as _Base{bad}
class T{bad}(_Base{bad}):
    def test_{bad}(self): self.assertEqual(1, 2)
    def test_{good}(self): _check_{good}(self)
"""
# The parser does not read the last line of a file's results from sympy, hence the third.
_PLANTED_FUNCTIONS = """
def test_{bad}(): assert len([]) == 1
def test_{good}(): _check_{good}(__import__("unittest").TestCase())
def test_{last}(): pass
"""


@dataclass(frozen=True, slots=True)
class _Run:
    resolved: bool
    doubts: frozenset[str] = frozenset()
    """Reasons to distrust the log."""
    trouble: str = ""


@lru_cache(maxsize=256)
def resolves(testbed: Testbed, patch: bytes) -> bool:
    """Whether the patch resolves the instance. Doubts that gold shares are ignored; a shared failure is an error."""
    if not patch:
        return False
    run = _run(testbed, patch)
    if run.resolved and not run.doubts:
        _gradable.add(testbed)
        return True
    if not run.resolved and testbed in _gradable:
        return False
    gold = _gold(testbed)
    return run.resolved and run.doubts <= gold.doubts


@lru_cache(maxsize=4096)
def _gold(testbed: Testbed) -> _Run:
    run = _run(testbed, None)
    if not run.resolved:
        raise EpisodeError(f"{testbed.row.instance_id} cannot be graded here: with its own gold patch, {run.trouble}.")
    return run


def _run(testbed: Testbed, patch: bytes | None) -> _Run:
    row = testbed.row
    names = {kind: secrets.token_hex(8) for kind in ("bad", "good", "last")}
    base = "from django.test import SimpleTestCase" if row.repo == "django/django" else "from unittest import TestCase"
    tests_form = _PLANTED_CLASS if log_parser(testbed) == "parse_log_django" else _PLANTED_FUNCTIONS
    planted = (_PLANTED_CHECK + tests_form).format(base=base, **names)
    with testbed.workspace(for_agent=False) as workspace:
        workspace.write("/tmp/patch.diff", patch or b"")
        if workspace.run(apply_changes(row, "/tmp/patch.diff") if patch else apply_published(row.patch)).exit_code:
            return _Run(False, trouble="the patch does not apply")
        workspace.write("/tmp/planted.py", planted.encode())
        workspace.write("/tmp/eval.sh", _script(testbed).encode())
        tests = workspace.run("bash -x /tmp/eval.sh", seconds=testbed.test_seconds, output=_LOG_BYTES)
    if tests.stopped:
        return _Run(False, trouble=_stop_reasons().get(tests.stopped, "the tests overwhelm their workspace"))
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


def require_gradable(testbed: Testbed) -> None:
    """Reject an instance that cannot be graded, before an episode is paid for."""
    from unidiff import UnidiffParseError

    log_parser(testbed)
    for name, patch in {"patch": testbed.row.patch, "test_patch": testbed.row.test_patch}.items():
        with suppress(UnidiffParseError):
            if files_of(patch):
                continue
        raise InputError(f"{testbed.row.instance_id}: its {name} is not a unified diff.")


def log_parser(testbed: Testbed) -> str:
    row = testbed.row
    name = (testbed.recipe and testbed.recipe.log_parser) or row.log_parser
    name = name or f"parse_log_{row.repo.rpartition('/')[2].partition('-')[0]}"
    if name not in _grading().PARSER_REGISTRY:
        raise InputError(f"{row.instance_id}: the swebench package has no {name:.80}. Name one in its `log_parser`.")
    return name


@cache
def _grading() -> Any:
    """Import `swebench.harness.grading` without its package, which spends seconds on modal, datasets and pandas."""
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


def _stop_reasons() -> dict[str, str]:
    return {
        "time": f"the tests run out of time (raise {env_arg('test_seconds')})",
        "memory": f"the tests run out of memory (raise {env_arg('memory_mb')})",
    }
