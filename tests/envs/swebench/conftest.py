"""A made-up instance, whose `add` subtracts, with a package index and a stand-in image of its own."""

import difflib
import hashlib
import json
import os
import platform
import shutil
import subprocess
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from importlib.util import find_spec
from pathlib import Path

import pytest
from engines import StandIn, require_bubblewrap

SOURCE = "def add(a, b):\n    return a - b\n"
FIXED = "def add(a, b):\n    return a + b  # golden\n"
TESTS = """import unittest

from calc import add


class Add(unittest.TestCase):
    def test_zero(self):
        self.assertEqual(add(1, 0), 1)
"""
HIDDEN = f"{TESTS}\n    def test_unseen(self):\n        self.assertEqual(add(1, 2), 3)\n"


def _diff(path, before, after):
    lines = difflib.unified_diff(before.splitlines(True), after.splitlines(True), f"a/{path}", f"b/{path}")
    return f"diff --git a/{path} b/{path}\n{''.join(lines)}"


def _tree(folder):
    for name, text in {"calc.py": SOURCE, "tests/__init__.py": "", "tests/test_calc.py": TESTS}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


@pytest.fixture(autouse=True)
def _apart(tmp_path_factory, monkeypatch):
    """Away from the user's cache and container engine."""
    if not find_spec("swebench"):
        pytest.skip("needs the swebench extra")
    base = tmp_path_factory.getbasetemp()
    monkeypatch.setenv("XDG_CACHE_HOME", str(base / "swebench-cache"))
    for name in "DOCKER_HOST", "CONTAINER_HOST":
        monkeypatch.setenv(name, f"unix://{base}/no.sock")


@pytest.fixture
def save(tmp_path):
    def save(name, *records):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("".join(f"{json.dumps(record)}\n" for record in records))
        return tmp_path / name

    return save


@pytest.fixture
def row():
    return {
        "instance_id": "made__Calc-1",
        "repo": "made/calc",
        "base_commit": "abc123",
        "problem_statement": "add(1, 2) is not 3.",
        "patch": _diff("calc.py", SOURCE, FIXED),
        "test_patch": _diff("tests/test_calc.py", TESTS, HIDDEN),
        "FAIL_TO_PASS": json.dumps(["test_unseen (tests.test_calc.Add.test_unseen)"]),
        "PASS_TO_PASS": json.dumps(["test_zero (tests.test_calc.Add.test_zero)"]),
    }


class _Index(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        self.server.asked.append(self.path)


@pytest.fixture(scope="session")
def index(tmp_path_factory):
    folder = tmp_path_factory.mktemp("index")
    _tree(folder / "calc-1.0")
    archive = shutil.make_archive(folder / "calc/calc-1.0", "gztar", folder, "calc-1.0")
    with HTTPServer(("127.0.0.1", 0), partial(_Index, directory=folder)) as server:
        server.asked, server.sha256 = [], hashlib.sha256(Path(archive).read_bytes()).hexdigest()
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def recipe(row, index, monkeypatch):
    monkeypatch.setenv("PIP_INDEX_URL", f"http://127.0.0.1:{index.server_port}")
    return {
        "instance_id": row["instance_id"],
        "sdist": "calc-1.0",
        "sdist_sha256": index.sha256,
        "python": platform.python_version(),
        "test_command": "python -m unittest -v tests.test_calc",
        "log_parser": "parse_log_django",
    }


@pytest.fixture
def built(save, row, recipe):
    """The rows file of an instance that is built from its recipe, and tested by unittest."""
    require_bubblewrap()
    save("data/recipes.jsonl", recipe)
    return save("data/rows.jsonl", row)


@pytest.fixture
def docker(tmp_path, monkeypatch):
    """Its image's repository has the fix in a later commit, on a branch and under a tag."""
    require_bubblewrap()
    image = _tree(tmp_path / "image")
    history = f"""git init -q; git add -A; git commit -qm before; git tag before; printf '{FIXED}' > calc.py
        git commit -qam after; git tag v2; git branch later; git reset -q --hard before; git gc -q"""
    people = {f"GIT_{role}_{part}": "x" for role in ("AUTHOR", "COMMITTER") for part in ("NAME", "EMAIL")}
    subprocess.run(["bash", "-ec", history], cwd=image, env={"PATH": os.environ["PATH"], **people}, check=True)
    engine = StandIn(tmp_path / "engine", image=image)
    monkeypatch.setenv("PATH", str(engine.folder), prepend=os.pathsep)
    return engine


@pytest.fixture
def image_row(row):
    names = {"FAIL_TO_PASS": "test_unseen", "PASS_TO_PASS": "test_zero"}
    tests = {kind: [f"tests/test_calc.py::Add::{name}"] for kind, name in names.items()}
    return row | tests | {"log_parser": "parse_log_pytest"}


@pytest.fixture
def imaged(save, image_row, docker):
    """The rows file of an instance that runs in the stand-in's image, and is tested by pytest."""
    return save("data/rows.jsonl", image_row)
