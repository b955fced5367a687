import socket
from contextlib import closing

import pytest

from envrig.duels.pool import sound_sources
from envrig.envs.authored import Program
from envrig.envs.authored.engines import default_engine
from envrig.envs.authored.solving import solve
from envrig.envs.authored.world import World
from envrig.sandbox.cpython import CPythonInterpreter
from envrig.sandbox.interpreter import CodeError, Refusal

needs_cpython = pytest.mark.usefixtures("cpython")


def run(code, **options):
    with closing(CPythonInterpreter("tests", **options)) as interpreter:
        return interpreter.run(code)


@needs_cpython
def test_ordinary_python_runs():
    code = """
import fnmatch, functools, hashlib, heapq, string
class Base:
    def names(self):
        yield from ("b a", "c")
class Child(Base):
    @functools.cached_property
    def words(self):
        return [word for line in map(str.split, super().names()) for word in line]
words = Child().words
del words[-1]
heapq.heapify(words)
[min(words, key=size), any(1 / n for n in (1, 0)), hashlib.md5(b"").hexdigest()[:4], string.digits[-1]]
"""
    assert run(code, functions={"size": len}) == ["a", True, "d41d", "9"]


@needs_cpython
def test_it_has_no_files_network_processes_or_environment(tmp_path, monkeypatch):
    monkeypatch.setenv("A_SECRET", "x")
    (tmp_path / "mine").write_text("x")
    with socket.create_server(("127.0.0.1", 0)) as server:
        for code in (
            f"open({str(tmp_path / 'mine')!r}).read()",
            "with open('/tmp/kept', 'w') as file: file.write('x')",
            f"import socket; socket.create_connection({server.getsockname()!r}, 5)",
            "import os; os.fork()",
            "import os; os.environ['A_SECRET']",
            "import envrig",
        ):
            with pytest.raises(CodeError):
                run(code)


@needs_cpython
def test_a_snapshot_replays_the_hosts_replies_without_asking_again():
    asked = []

    def ask(value):
        asked.append(value)
        if not value:
            raise Refusal("no")
        return [(value, b"\xff")]

    with closing(CPythonInterpreter("tests", functions={"ask": ask})) as first:
        first.run("kept = ask(b'a')\ntry:\n    ask(0)\nexcept ValueError as error:\n    kept.append(str(error))")
        snapshot = first.snapshot()
    assert run("repr(kept)", snapshot=snapshot) == repr([(b"a", b"\xff"), "no"])
    assert asked == [b"a", 0]


@needs_cpython
def test_the_clock_and_chance_are_the_callers():
    code = (
        "import datetime, random, uuid\nf'{datetime.datetime.now()} {random.random()} {uuid.uuid4()} {set(\"abcdef\")}'"
    )
    assert run(code) == run(code) != run(code, seed=1)
    assert run(code).startswith("2000-01-01 00:00:00 ")


@pytest.mark.slow
@needs_cpython
@pytest.mark.parametrize(
    ("code", "says"),
    [
        ("while True:\n    try:\n        while True: pass\n    except BaseException: pass", "time limit"),
        ("sum(range(10**12))", "time limit"),
        ("'x' * 2**30", "MemoryError"),
        ("import os; os._exit(0)", "ended its interpreter"),
        ("import os; os.write(4, b'junk\\n')", "own pipe"),
    ],
)
def test_code_that_ends_its_process_costs_its_neighbours_nothing(code, says):
    with closing(CPythonInterpreter("tests")) as neighbour:
        neighbour.run("kept = 7")
        with pytest.raises(CodeError, match=says):
            run(code)
        assert neighbour.run("kept") == 7


@pytest.mark.slow
@needs_cpython
def test_groups_share_no_module_and_outlast_their_process(monkeypatch):
    monkeypatch.setattr("envrig.sandbox.cpython.MAX_PROCESSES", 1)
    with closing(CPythonInterpreter("one")) as one, closing(CPythonInterpreter("other")) as other:
        one.run("import json; json.hidden = kept = 7")
        assert other.run("import json; hasattr(json, 'hidden')") is False
        assert one.run("kept") == 7


@pytest.mark.slow
@needs_cpython
@pytest.mark.parametrize("name", sound_sources())
def test_a_bundled_environment_is_the_same_on_both_engines(name):
    def episode(engine, seed):
        with World(program := Program.of(sound_sources()[name], name, engine), seed) as world:
            return solve(program, world.call).calls, world.judge()

    assert [episode("cpython", seed) for seed in (0, 40)] == [episode("monty", seed) for seed in (0, 40)]


def test_without_bubblewrap_files_run_on_monty(monkeypatch):
    monkeypatch.setattr("envrig.envs.authored.engines.why_unavailable", lambda: "There is no bubblewrap.")
    monkeypatch.delenv("ENVRIG_AUTHORED_ENGINE", raising=False)
    assert default_engine() == "monty"
