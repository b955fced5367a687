import json
from contextlib import closing
from pathlib import Path

import pytest
from authored_files import LOCKED, MANUALS_FILE, PAYS, REFUNDS, edited
from docs_examples import commands
from scripted import Scripted, call

import envrig
from envrig import Action, InputError
from envrig.cli import main
from envrig.core.errors import EpisodeError
from envrig.duels.pool import open_authored, sound_sources
from envrig.envs.authored import Authored, Program

slow = pytest.mark.slow
LEAKY = 'def tool_junk(state) -> list:\n    return [name for name in state["files"] if name not in state["keep"]]\n'


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def printed(capsys, *args):
    assert main([*args, "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def queried(*statements):
    actions = [Action("query", {"statement": statement}) for statement in statements]
    episode = envrig.play(actions, task="0", env="authored:sound/stock")
    assert not episode.error
    return [step.shown.text for step in episode.steps], episode


@pytest.mark.parametrize("env", ["authored:sound/stock", pytest.param("authored:sound", marks=slow)])
def test_it_passes_check_env(env):
    envrig.check_env(env)


def test_a_folder_serves_each_file_with_its_own_tools_and_steps():
    with closing(open_authored("sound")) as env:
        assert env.tasks("held_out")[:2] == ["backups/32", "disk/32"]
        assert not set(env.tasks("train")) & set(env.tasks("held_out"))
        assert env.max_steps == 22
        env.reset("disk/3", 0)
        assert ([tool.name for tool in env.tools], env.max_steps) == (["shell", "submit"], 8)
        with pytest.raises(InputError, match="A task is NAME/SEED"):
            env.reset("3", 0)


@pytest.mark.parametrize("hint", [False, True])
def test_a_model_sees_no_code_tests_or_state_and_the_hint_only_if_asked(hint):
    with Scripted([call("shell", {"command": "ls"}), call("submit")]) as server:
        result = envrig.evaluate(
            env="authored:sound/disk", options={"hint": hint}, agent=server.spec, task="0", rollouts=1
        )
    sent = json.dumps(server.requests)
    assert (result.episodes, result.success_rate) == (1, 0)
    assert ("Another command does" in sent) is hint
    assert "web.log" in sent
    assert not [word for word in ("test_", "def ", "state[", "'keep'", "rm web.log", "logger has") if word in sent]


def test_an_error_in_a_run_quotes_neither_code_nor_state():
    source = edited((PAYS, "    raise KeyError(str(state))\n"))
    with closing(Authored(Program.of(source, "refunds"))) as env:
        env.reset("0", 0)
        assert env.state() == {"calls": {}, "submitted": False}
        with pytest.raises(EpisodeError) as error:
            env.step(Action("refund", {"order_id": "ord-964"}))
    assert str(error.value).endswith("refunds broke on seed 0: its tool refund raised KeyError at line 22.")


def test_the_tests_judge_an_episode_that_runs_out_of_steps():
    with closing(open_authored("sound/disk")) as env:
        env.reset("5", 0)
        work = env.solution()[:-1]
    episode = envrig.play([*work, *[Action("shell", {"command": "ls"})] * 8], task="5", env="authored:sound/disk")
    assert (episode.won, len(episode.steps)) == (True, 8)


def test_a_solver_who_wrecks_the_database_loses_and_the_next_episode_is_whole():
    assert not queried("drop table item")[1].won
    assert queried("select count(*) from item")[0] == ["[(3,)]"]


def test_a_query_cannot_write_files_or_run_for_ever(tmp_path):
    endless = "with recursive n(x) as (select 1 union all select x from n) select count(*) from n"
    replies, _ = queried("attach 'a.db' as a", "vacuum into 'b.db'", "pragma temp_store = file", endless)
    assert all(reply.startswith("error: ") for reply in replies), replies
    assert not list(tmp_path.glob("*.db"))


def test_a_snapshot_brings_back_the_database_with_its_open_transaction():
    def query(statement):
        return env.step(Action("query", {"statement": statement})).text

    with closing(open_authored("sound/stock")) as env:
        env.reset("0", 0)
        query("begin")
        query("delete from item")
        snapshot, drawn = env.snapshot(), query("select random(), datetime('now')")
        env.restore(snapshot)
        assert query("select random(), datetime('now')") == drawn
        assert query("select count(*) from item") == "[(0,)]"
        query("rollback")
        assert query("select count(*) from item") == "[(3,)]"


def test_a_choice_names_no_record_before_the_episode_has_shown_it():
    with closing(open_authored("sound/disk", choices=True)) as env:
        before, after = env.reset("0", 0).choices, env.step(Action("shell", {"command": "ls"})).choices
    removals = [[choice for choice in choices if "rm " in str(choice)] for choices in (before, after)]
    assert [len(found) for found in removals] == [0, 5]


def test_a_file_saved_on_windows_is_the_same_file():
    Path("DISK.PY").write_bytes(sound_sources()["disk"].replace("\n", "\r\n").encode("utf-8-sig"))
    with closing(open_authored(".")) as saved, closing(open_authored("sound/disk")) as clean:
        assert saved.reset("DISK/4", 0) == clean.reset("4", 0)


@pytest.mark.parametrize(
    ("path", "says"),
    [
        ("", "name a file or a folder"),
        ("gone.py", "gone.py: No such file"),
        ("sound/gone", "The bundled environments are backups, disk"),
        ("empty", "holds no authored environments"),
        ("wide.py", "not UTF-8"),
    ],
)
def test_a_bad_path_is_bad_input(path, says, capsys):
    Path("empty").mkdir()
    Path("wide.py").write_text(REFUNDS, encoding="utf-16")
    assert main(["eval", "--env", f"authored:{path}", "--agent", "idle"]) == 2
    assert says in capsys.readouterr().err


@slow
def test_one_refused_file_keeps_its_whole_folder_out():
    Path("disk.py").write_text(sound_sources()["disk"])
    Path("locked.py").write_text(LOCKED)
    with pytest.raises(InputError, match=r"refuses 1 of 2 files(?s:.*)locked: unsolvable"):
        open_authored(".")
    assert not Path("cache").exists()


@slow
@pytest.mark.parametrize(
    "source",
    [f"{REFUNDS}\nassert list({{8, 1}}) == [8, 1] and list({{1, 8}}) == [1, 8]\n", sound_sources()["disk"] + LEAKY],
    ids=["needs Monty's ordered sets", "has a leak"],
)
def test_a_file_that_an_earlier_audit_passed_is_still_served(source):
    Path("old.py").write_text(source)
    assert envrig.evaluate(env="authored:old.py", agent="reference", task="0", rollouts=1).success_rate == 1


@slow
def test_a_run_does_not_resume_on_another_file():
    same = {"agent": "idle", "task": "0", "rollouts": 1, "out": "run"}
    for name in "disk", "disk":
        Path("env.py").write_text(sound_sources()[name])
        assert envrig.evaluate(env="authored:env.py", **same).episodes == 1
    Path("env.py").write_text(sound_sources()["stock"])
    with pytest.raises(InputError, match="authored #"):
        envrig.evaluate(env="authored:env.py", **same)


@slow
def test_the_manuals_commands_run(capsys):
    Path("refunds.py").write_text(MANUALS_FILE)
    audit, random, reference = (printed(capsys, *command) for command in commands("docs/guides/duels.md#The file"))
    assert (audit["ok"], audit["warnings"]) == (True, [])
    assert (random["errors"], len(random["tasks"])) == (0, 4)
    assert (reference["episodes"], reference["success_rate"]) == (12, 1)
    assert len(list(Path("cache/envrig/audited").iterdir())) == 1


async def hasty(session):
    """Clears the disk, and never looks at whether a removal worked."""
    busy, files = [(await session.step(Action("shell", {"command": line}))).text.split() for line in ("lsof", "ls")]
    for name in files:
        if name.endswith(".log") and name not in busy:
            await session.step(Action("shell", {"command": f"rm {name}"}))
    await session.step(Action("submit"))


@slow
def test_rig_writes_a_harness_that_check_accepts(capsys):
    (task,) = envrig.rig(env="authored:sound/disk", agent=hasty, task="0", out="run").tasks
    assert task.outcome == "rigged"
    assert printed(capsys, "check", "--env", "authored:sound/disk", "run")["ok"]


@slow
def test_evolve_trains_the_learner_on_choices_that_nobody_had_to_ask_for(capsys):
    options = ["--limit", "2", "--held-out-sample", "2", "--seeds", "1", "--steps", "150", "--checkpoints", "1"]
    arms = printed(capsys, "evolve", "--env", "authored:sound/disk", *options, "--components", "stage")["arms"]
    assert [arm for arm in arms if arms[arm]["held_out"]["mean_steps"] >= 1] == ["none", "original", "rigged"]
