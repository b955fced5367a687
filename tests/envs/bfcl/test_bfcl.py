import builtins
import itertools
import json
import pickle
import shutil
import subprocess
import sys
from pathlib import Path
from random import Random

import pytest

import envrig
from envrig import Action
from envrig.agents.blind import random_action
from envrig.core.playthrough import Playthrough, replay
from envrig.envs.bfcl import Bfcl

bfcl_eval = pytest.importorskip("bfcl_eval", reason="needs: pip install --no-deps bfcl-eval")
pytest.importorskip("mpmath")

REPLY = Action("reply", {"text": "Done."})
_names = itertools.count()


@pytest.fixture(scope="module")
def env():
    return Bfcl()


def reference(env, task):
    env.reset(task, 0)
    return env.solution()


def official_verdict(env, task, actions):
    """`multi_turn_checker` on calls that this test wrote."""
    from bfcl_eval.eval_checker.multi_turn_eval import multi_turn_checker, multi_turn_utils

    found = env._dataset.tasks[task]
    turns = [[] for _ in range(len(found.ground_truth) + 1)]
    number = 0
    for action in actions:
        if action.tool == "reply":
            number += 1
        else:
            turns[number].append([f"{action.tool}({', '.join(f'{k}={v!r}' for k, v in action.args.items())})"])
    before = set(vars(multi_turn_utils))
    try:
        row = dict(found.row)
        return multi_turn_checker.multi_turn_checker(turns, found.ground_truth, row, "", f"m{next(_names)}")["valid"]
    finally:
        for name in set(vars(multi_turn_utils)) - before:
            delattr(multi_turn_utils, name)
        # BFCL's own run leaves what `mention` added in the default value of `post_tweet`.
        for default in sys.modules[
            multi_turn_utils.CLASS_FILE_PATH_MAPPING["TwitterAPI"]
        ].TwitterAPI.post_tweet.__defaults__:
            default.clear()


def spoiled(actions, rng):
    """The actions with one dropped, repeated, moved or given another's argument."""
    actions, place = list(actions), rng.randrange(len(actions))
    match rng.randrange(4):
        case 0:
            del actions[place]
        case 1:
            actions.insert(place, actions[place])
        case 2:
            actions.insert(rng.randrange(len(actions)), actions.pop(place))
        case _ if action := actions[place].args and actions[place]:
            key = rng.choice(sorted(action.args))
            others = [v for a in actions for v in a.args.values() if type(v) is type(action.args[key])]
            actions[place] = Action(action.tool, action.args | {key: rng.choice(others)})
    return actions


@pytest.mark.slow
def test_the_reference_wins_all_800_and_doing_nothing_wins_none(env):
    tasks = env.tasks("all")
    assert len(tasks) == 800
    for task in tasks:
        actions = reference(env, task)
        episode = replay(env, task, 0, actions)
        assert episode.won, task
        assert episode.stop == "done"
        assert all(step.worked for step in episode.steps) or task.endswith("_188"), task
        assert [a for a in actions if a.tool != "reply"] == [c for t in env._dataset.tasks[task].turns for c in t.calls]
        assert not replay(env, task, 0, []).won
        assert not replay(env, task, 0, [REPLY] * 10).won


@pytest.mark.slow
def test_verdicts_are_those_of_the_official_checker(env):
    rng, verdicts = Random(0), []
    for task in env.tasks("all"):
        episode = replay(env, task, 0, spoiled(reference(env, task), rng))
        assert episode.won == official_verdict(env, task, episode.actions), (task, episode.actions)
        verdicts.append(episode.won)
    assert 100 < sum(verdicts) < 700


@pytest.mark.slow
def test_it_conforms():
    envrig.check_env("bfcl")


@pytest.mark.slow
def test_a_tool_is_a_write_exactly_if_it_changes_the_state(env):
    rng, changed, called = Random(0), set(), set()
    rare = [
        Action("adjustClimateControl", {"temperature": 3}),
        Action("edit_ticket", {"ticket_id": 1, "updates": {"title": "new"}}),
        Action("unfollow_user", {"username_to_unfollow": "alice"}),
        Action("mkdir", {"dir_name": "new"}),
        Action("rmdir", {"dir_name": "new"}),
    ]
    for task in env.tasks("base"):
        actions = reference(env, task)[:-1]
        seen, text = env.reset(task, 0), json.dumps(env.state()) + str(actions)
        tools = [tool for tool in env.tools if tool.name != "reply"]
        for action in [*actions, *rare, *(random_action([tool], seen, text[-1500:], rng) for tool in tools)]:
            before = env.state() | {"calls": 0}
            if not env.step(action).refused and action.tool != "reply":
                called.add(action.tool)
                changed |= {action.tool} if env.state() | {"calls": 0} != before else set()
    roles = {tool.name: tool.role for tool in Bfcl().tools}
    assert changed == {name for name, role in roles.items() if role == "write"}
    assert len(called) > 120


def test_no_scenario_is_in_both_train_and_test(env):
    train, test = ({task.rpartition("_")[2] for task in env.tasks(split)} for split in ("train", "test"))
    assert not train & test
    assert len(train) + len(test) == 200
    assert min(len(train), len(test)) >= 98
    assert ("40" in train) == ("43" in train)


def test_a_held_back_tool_appears_at_its_turn(env):
    play = Playthrough(env, "multi_turn_miss_func_0", 0)
    assert "no tool 'sort'" in play.step(Action("sort", {"file_name": "a"})).text
    for _ in range(3):
        assert "sort" not in [tool.name for tool in env.tools]
        seen = play.step(REPLY)
    assert "more functions" in seen.text
    assert "sort" in [tool.name for tool in env.tools]


def test_a_models_text_is_never_evaluated(env, monkeypatch):
    actions = reference(env, "multi_turn_base_0")
    monkeypatch.setattr(builtins, "eval", lambda *_: pytest.fail("eval was called"))
    text = "') + str(1 / 0) + ls('"
    episode = replay(env, "multi_turn_base_0", 0, [Action("echo", {"content": text}), *actions])
    assert json.loads(episode.steps[0].shown.text) == {"terminal_output": text}
    assert episode.won
    assert env.step(Action("_load_scenario", {"scenario": {}})).refused


def test_an_episode_leaves_nothing_in_bfcls_modules(env):
    import mpmath
    from bfcl_eval.eval_checker.multi_turn_eval import multi_turn_utils
    from bfcl_eval.eval_checker.multi_turn_eval.func_source_code import long_context, posting_api

    def shared():
        cards, defaults = long_context.CREDIT_CARD_EXTENSION, posting_api.TwitterAPI.post_tweet.__defaults__
        return pickle.dumps((cards, defaults, sorted(vars(multi_turn_utils)), mpmath.mp.dps))

    before = shared()
    env.reset("multi_turn_base_0", 0)
    env.step(Action("authenticate_twitter", {"username": "analyst_pro", "password": "Kj8#mP9$vL2"}))
    env.step(Action("post_tweet", {"content": "a"}))
    assert not env.step(Action("mention", {"tweet_id": 3, "mentioned_usernames": ["b"]})).refused
    env.reset("multi_turn_base_15", 0)
    assert not env.step(Action("logarithm", {"value": 2, "base": 3, "precision": 50})).refused
    task = "multi_turn_long_context_151"
    booking = next(action for action in reference(env, task) if action.tool == "book_flight")
    card = max(long_context.CREDIT_CARD_EXTENSION.items(), key=lambda item: item[1]["balance"])[0]
    assert not env.step(Action("book_flight", booking.args | {"card_id": card})).refused
    env.evaluate()
    assert shared() == before


@pytest.mark.parametrize(
    ("task", "action"),
    [
        ("multi_turn_base_0", Action("cd", {"folder": "nowhere"})),
        ("multi_turn_base_0", Action("ls", {"unknown": 1})),
        ("multi_turn_base_0", Action("authenticate_twitter", {"username": "a", "password": "b"})),
        ("multi_turn_base_15", Action("power", {"base": 9, "exponent": 10**12})),
    ],
)
def test_a_failed_call_is_refused(env, task, action):
    env.reset(task, 0)
    assert action.tool in [tool.name for tool in env.tools]
    assert env.step(action).refused


def test_the_solution_goes_on_after_a_detour_and_gives_up_after_a_failed_turn(env):
    task = "multi_turn_base_0"
    detour = [*reference(env, task)[:2], Action("cd", {"folder": ".."}), Action("cd", {"folder": "archive"})]
    replay(env, task, 0, detour)
    assert replay(env, task, 0, detour + env.solution()).won
    replay(env, task, 0, [REPLY])
    assert env.solution() is None


def test_a_folder_copied_into_itself_still_has_a_state(env):
    replay(env, "multi_turn_base_0", 0, [Action("cp", {"source": "archive", "destination": "archive"})])
    assert "archive" in json.loads(json.dumps(env.state()))["GorillaFileSystem"]["root"]["archive"]


def test_a_missing_package_gives_one_line(monkeypatch, tmp_path):
    with pytest.raises(envrig.InputError, match="holds no folder bfcl_eval"):
        Bfcl(tmp_path)
    monkeypatch.setitem(sys.modules, "bfcl_eval", None)
    with pytest.raises(envrig.InputError, match=r"\A[^\n]*pip install --no-deps bfcl-eval==\S+\Z"):
        Bfcl()


@pytest.mark.slow
def test_an_unpacked_wheel_is_used_in_place_of_the_installed_one(tmp_path):
    shutil.copytree(Path(bfcl_eval.__path__[0]), tmp_path / "bfcl_eval")
    code = (
        "import sys; from envrig.envs.bfcl import Bfcl; env = Bfcl(sys.argv[1]); env.reset('multi_turn_base_0', 0);"
        "assert env.solution(); print(*(m.__file__ for n, m in sys.modules.items() if n.endswith('turn_checker')))"
    )
    printed = subprocess.run([sys.executable, "-c", code, tmp_path], capture_output=True, text=True, check=True).stdout
    assert printed.startswith(str(tmp_path))
