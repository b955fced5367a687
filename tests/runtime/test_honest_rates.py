import json
import re
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from corridor import Corridor, careless, walker
from scripted import Scripted, call, error

import envrig
from envrig.cli import main
from envrig.runtime.project_files import project_files
from envrig.runtime.store import Store
from envrig.system import imports

NOTES = Path(__file__).parents[1] / "formats" / "notes-v1" / "errors-and-code.json"


class RaisesOnLosses(Corridor):
    def evaluate(self):
        if not (verdict := super().evaluate()).success:
            raise KeyError("answer")
        return verdict


async def wins_every_other_try(session):
    TRIES.append(None)
    await walker(len(TRIES) % 2)(session)


TRIES = []


def in_report(folder):
    return json.loads(re.search(r'"error_ranges":(\["Errors.*?"\])', (folder / "report.html").read_text())[1])[1:]


@pytest.mark.slow
def test_errors_that_were_played_again_stay_counted_with_the_range_of_the_rate(tmp_path, capsys):
    TRIES.clear()
    env, agent = (f"py:{__file__}:{name}" for name in ("RaisesOnLosses", "wins_every_other_try"))
    command = ["eval", "--env", env, "--agent", agent, "--out", str(tmp_path)]
    while main(command):
        pass
    assert "success: 0.52 to 1.00 (11 errors)" in capsys.readouterr().out.rpartition("Success 1.00")[2]
    assert in_report(tmp_path) == ["  success: 0.52 to 1.00 (11 errors)"]
    assert main([*command, "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert (result["success_rate"], result["errors"], result["replayed_errors"]) == (1, 0, 11)
    assert result["error_ranges"] == [{"of": "success", "errors": 11, "low": 12 / 23, "high": 1}]


def test_a_run_without_errors_has_no_range():
    assert envrig.evaluate(env=Corridor, agent=careless).error_ranges == ()


def test_an_unknown_400_in_mid_episode_is_shown_as_able_to_bias_the_rate():
    script = [call("do", {"text": "open blue 0"}), call("do", {"text": "open blue 0"}), error(400, "odd history")]
    with Scripted(script) as server:
        result = envrig.evaluate(env=Corridor, agent=server.spec, task=["1-a", "2-a"], concurrency=1)
    assert (result.success_rate, result.error_ranges) == (1, (envrig.ErrorRange("success", 1, 0.5, 1),))
    assert "can bias the rate" in result.error_messages[0]


def failing_at_first(times, agent):
    calls = []

    async def flaky(session):
        calls.append(None)
        if len(calls) <= times:
            raise ConnectionError("down")
        await agent(session)

    return flaky


def test_rig_keeps_the_errors_behind_a_tasks_rate(tmp_path):
    options = {"env": Corridor, "agent": failing_at_first(2, walker(1)), "task": "2-a", "rounds": 1, "out": tmp_path}
    envrig.rig(**options)
    result = envrig.rig(**options)
    (found,) = result.error_ranges
    assert (result.tasks[0].before, result.errors + result.replayed_errors) == (1, 2)
    assert (found.of, found.errors, found.high) == ("2-a before", 2, 1)
    assert found.low < 1
    assert in_report(tmp_path) == [f"  2-a before: {found.low:.2f} to 1.00 (2 errors)"]


@pytest.mark.slow
def test_a_tournament_keeps_the_errors_behind_a_solvers_rate(tmp_path):
    async def gives_up(session):
        pass

    options = {"solver": failing_at_first(4, gives_up), "pool": "sound/disk", "seeds": 2, "out": tmp_path}
    assert envrig.duel(**options).errors == 4
    result = envrig.duel(**options)
    assert result.errors == 0
    assert [(each.errors, each.low, each.high) for each in result.error_ranges] == [(2, 0, 0.5)] * 2
    assert len(in_report(tmp_path)) == 2


@pytest.mark.slow
def test_evolve_keeps_the_errors_behind_a_held_out_rate(tmp_path):
    class Outage(Corridor):
        splits = ("train", "test")

        def tasks(self, split):
            return [f"1-{split}{n}" for n in range(2)]

        def reset(self, task, seed):
            if down and task == "1-test0":
                raise ConnectionError("down")
            return super().reset(task, seed)

    down = True
    options = {"env": Outage, "steps": 16, "seeds": 1, "checkpoints": 1, "rollouts": 2, "out": tmp_path}
    assert envrig.evolve(**options).errors == 6
    down = False
    result = envrig.evolve(**options)
    assert result.errors == 0
    assert [(each.of, each.errors) for each in result.error_ranges] == [(f"{arm} on test", 2) for arm in result.arms]
    assert result.error_ranges[0].low == pytest.approx(result.arms["none"]["test"].success_rate * 4 / 6)
    assert len(in_report(tmp_path)) == 3


@pytest.mark.parametrize(
    ("verdict", "field"),
    [
        ((True, 100.0), "score"),
        ((False, -1), "score"),
        ((True, "1"), "score"),
        ((True, float("nan")), "score"),
        (("False", 0.0), "success"),
        ((None, 0.0), "success"),
        ((0.5, 0.5), "success"),
        (([], 0.0), "success"),
    ],
)
def test_a_verdict_that_cannot_be_read_is_an_error_that_names_the_field(verdict, field):
    class Odd(Corridor):
        def evaluate(self):
            return envrig.Verdict(*verdict)

    result = envrig.evaluate(env=Odd, agent="idle", limit=1)
    assert (result.errors, result.success_rate) == (1, None)
    assert f"`{field}` is" in result.error_messages[0]


@pytest.mark.parametrize("verdict", [(1, 1), (np.True_, np.float32(1)), (True, 1 + 1e-12), (True, True)])
def test_other_kinds_of_number_make_a_verdict(verdict):
    class Usual(Corridor):
        def evaluate(self):
            return envrig.Verdict(*verdict)

    result = envrig.evaluate(env=Usual, agent="idle", limit=1)
    assert (result.success_rate, result.mean_score) == (1, 1)


@pytest.mark.parametrize("command", [envrig.evaluate, envrig.rig, envrig.evolve])
def test_a_task_id_that_is_not_unicode_gets_a_message(command):
    class Listed(Corridor):
        splits = ("train", "test")

        def tasks(self, split):
            return [f"1-{split}", f"1-{split}\udcff"]

    with pytest.raises(envrig.InputError, match=r"'1-\w+\\udcff' is not valid Unicode"):
        command(env=Listed)


LIB = """
def make(answer):
    async def agent(session):
        from rules.door import DOOR
        await session.step(f"open {DOOR} 0" if answer == "yes" else "open red 0")
    return agent
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    """Gives a function that evaluates the project's agent, with its modules loaded anew as in a new process."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    Path("rules").mkdir()
    files = {"named.py": 'import making\nagent = making.make("no")\n', "making.py": LIB, "unused.py": ""}
    files |= {"rules/door.py": "from .colour import DOOR\n", "rules/colour.py": 'DOOR = "blue"\n'}
    for name, text in files.items():
        Path(name).write_text(text)

    def evaluate(**options):
        try:
            return envrig.evaluate(env=Corridor, agent="py:named.py:agent", task="1-a", **options)
        finally:
            imports._load_file.cache_clear()
            for module in ("named", "making", "rules", "rules.door", "rules.colour"):
                sys.modules.pop(module, None)

    return evaluate


def edit(name, old, new):
    Path(name).write_bytes(Path(name).read_bytes().replace(old.encode(), new.encode()))


@pytest.mark.parametrize(("file", "old", "new"), [("named.py", "no", "yes"), ("rules/colour.py", "blue", "red")])
def test_an_edit_to_the_named_file_or_one_that_it_imports_is_refused_on_resuming(project, file, old, new):
    first = project(out="run")
    edit("unused.py", "", "x = 1")
    edit(file, "\n", "\r\n")
    assert project(out="run") == first
    edit(file, old, new)
    with pytest.raises(envrig.InputError, match=f"{file}: edited"):
        project(out="run")


def test_an_edit_starts_another_default_folder_and_undoing_it_returns_to_the_first(project):
    first = project(runs="runs")
    edit("named.py", "no", "yes")
    second = project(runs="runs")
    assert (first.success_rate, second.success_rate) == (0, 1)
    assert project(runs="runs").run == second.run != first.run
    edit("named.py", "yes", "no")
    assert project(runs="runs") == first


def test_a_run_without_a_list_of_files_resumes_in_its_default_folder(project):
    first = project(runs="runs")
    with closing(Store(Path(first.run, "run.sqlite"))) as store:
        store._run("DELETE FROM notes WHERE kind = 'code'")
    assert project(runs="runs") == first


def test_installed_packages_are_not_the_projects_files():
    assert project_files([np.ndarray, pytest.approx, json.dumps, envrig.Learner, "house", None]) == {}


def test_the_stored_notes_of_format_1_are_read(project):
    project(out="run")
    with closing(Store(Path("run/run.sqlite"))) as store:
        for kind, key, value in json.loads(NOTES.read_text()):
            store.put_note(kind, key, value)
        assert store.edited({"agent": {"00112233445566ff": "a.py", "ff": "b.py"}, "new": {"ee": "c.py"}}) == ["b.py"]
        assert store.errors() == {"0123456789abcdef/eval/0": 3, "checkpoint rigged/0/100 test": 2}
        store.put_note("errors", "later", {"format": 2})
        with pytest.raises(envrig.InputError, match="Upgrade envrig"):
            store.errors()
