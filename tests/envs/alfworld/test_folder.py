import subprocess
import sys

import pytest

from envrig.core.errors import InputError
from envrig.envs.alfworld import open_alfworld
from envrig.runtime.lookup import Source


def test_splits_start_with_train_and_list_their_games_in_order(alfworld_dir, mug):
    env = Source.of(f"alfworld:{alfworld_dir}").make()
    counts = [(split, len(env.tasks(split))) for split in env.splits]
    assert counts == [("train", 54), ("valid_train", 200), ("valid_seen", 140), ("valid_unseen", 134)]
    tasks = env.tasks("valid_unseen")
    assert mug in tasks
    assert len({task.partition("-")[0] for task in tasks[:6]}) == 6


def test_the_data_folder_itself_will_do_and_only_its_splits_are_offered(edited, tmp_path, mug):
    edited()
    env = open_alfworld(tmp_path / "json_2.1.1")
    assert env.splits == ("valid_unseen",)
    assert env.tasks("valid_unseen") == [mug]
    with pytest.raises(InputError, match=r"no split 'train'\. Choose from valid_unseen"):
        env.tasks("train")


def test_a_game_not_marked_solvable_is_left_out(edited, tmp_path, mug):
    edited(solvable=False)
    env = open_alfworld(tmp_path)
    assert env.tasks("valid_unseen") == []
    with pytest.raises(InputError, match="not marked solvable"):
        env.reset(mug, 0)


def test_a_wrong_folder_or_engine_is_named(tmp_path):
    with pytest.raises(InputError, match="alfworld:DIR"):
        Source.of("alfworld").make()
    with pytest.raises(InputError, match="no such folder"):
        open_alfworld(tmp_path / "absent")
    with pytest.raises(InputError, match=r"has no json_2\.1\.1"):
        open_alfworld(tmp_path)
    with pytest.raises(InputError, match="no engine 'turbo'"):
        open_alfworld(tmp_path, engine="turbo")
    (tmp_path / "train").mkdir()
    with pytest.raises(InputError, match=r"no TASK/TRIAL/game\.tw-pddl"):
        open_alfworld(tmp_path).tasks("train")


@pytest.mark.parametrize("task", ["", "train", "train/a/b", "train/a/b\0", "train/a/" + "b" * 5000])
def test_an_unknown_task_is_refused(env, task):
    with pytest.raises(InputError, match="SPLIT/TASK/TRIAL"):
        env.reset(task, 0)


def test_a_task_cannot_leave_the_folder(edited, tmp_path):
    outside = tmp_path / "a" / "b"
    outside.mkdir(parents=True)
    (outside / "game.tw-pddl").write_bytes(edited().read_bytes())
    for task in ("../a/b", str(outside), "valid_unseen/../../a/b"):
        with pytest.raises(InputError, match="is no alfworld task"):
            open_alfworld(tmp_path).reset(task, 0)


@pytest.mark.parametrize("content", [b"", b'{"solvable": tr', b"[]", b'{"solvable": true}', b"\xff\xfe"])
def test_a_broken_file_is_named(edited, tmp_path, mug, content):
    edited().write_bytes(content)
    env = open_alfworld(tmp_path)
    for call in (lambda: env.reset(mug, 0), lambda: env.tasks("valid_unseen")):
        with pytest.raises(InputError, match=r"game\.tw-pddl is not a readable ALFWorld game"):
            call()


@pytest.mark.parametrize(
    "damage",
    [
        lambda problem: "",
        lambda problem: problem[: len(problem) // 2],
        lambda problem: problem.replace("(:init", "(:init ()"),
        lambda problem: problem.replace("(:init", "(:init (inReceptacle agent1)"),
    ],
)
def test_a_broken_problem_is_named(edited, tmp_path, mug, damage):
    edited(pddl_problem=damage)
    with pytest.raises(InputError, match="is not a readable ALFWorld game"):
        open_alfworld(tmp_path).reset(mug, 0)


def test_a_file_saved_on_windows_plays_the_same(env, edited, tmp_path, mug):
    path = edited(**dict.fromkeys(("pddl_domain", "pddl_problem", "grammar"), lambda text: text.replace("\n", "\r\n")))
    path.write_text(path.read_text(), encoding="utf-8-sig")
    assert open_alfworld(tmp_path).reset(mug, 0) == env.reset(mug, 0)


def test_a_changed_file_is_read_again(edited, tmp_path, mug):
    edited()
    env = open_alfworld(tmp_path)
    before = env.reset(mug, 0).goal
    edited(grammar=lambda grammar: grammar.replace(before, "wash up."))
    assert env.reset(mug, 0).goal == "wash up."


def test_a_missing_extra_says_what_to_install(alfworld_dir, monkeypatch):
    monkeypatch.setitem(sys.modules, "textworld", None)
    with pytest.raises(InputError, match=r"pip install 'envrig\[alfworld\]'"):
        open_alfworld(alfworld_dir, engine="official")


def test_the_fast_engine_never_imports_textworld(alfworld_dir, mug):
    code = (
        "import sys; from envrig.envs.alfworld import open_alfworld;"
        "open_alfworld(sys.argv[1]).reset(sys.argv[2], 0); sys.exit('textworld' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code, alfworld_dir, mug], check=False).returncode == 0
