import json
from collections import Counter
from pathlib import Path

import pytest
from docs_examples import blocks, commands

import envrig
from envrig import Action, InputError, import_envharness
from envrig.cli import main

MUG = "valid_unseen/pick_clean_then_place_in_recep-Mug-None-CoffeeMachine-10/trial_T20190907_221208_560499"
HEAD = "class _Rules(Rules):\n"
LIVE = HEAD + "    def filter_action(self, action, env_state):\n        return action\n"
TRANSITION = HEAD + "    def modify_transition(self, action, response, env_state):\n"


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def checkpoint(code=LIVE, actions=(), numbers=(3, 3, 7, 7)):
    layers = [{"type": "setup", "state": {"actions": actions}}, {"type": "rules", "state": {"rules_code": code}}]
    state = {"reset_seed": 1, "reset_options": {"numbers": numbers}}
    return {"schema_version": 1, "env": {"type": "toy24", "state": state}, "harnesses": layers}


def imported(*rows, between="\n", before="", **options):
    text = between.join(row if isinstance(row, str) else json.dumps(row) for row in rows)
    Path("rows.jsonl").write_bytes((before + text).encode())
    return import_envharness("rows.jsonl", out="out", **options)


@pytest.mark.slow
def test_the_manuals_example_runs_and_keeps_the_code_as_it_was():
    Path("checkpoint.json").write_text(text := blocks("docs/guides/connect.md#Import from EnvHarness", "json")[0])
    for command in commands("docs/guides/connect.md#Import from EnvHarness"):
        assert main(command) == 0
    stage, contract = envrig.load_harness(*Path("imported").iterdir()).components
    assert stage.stage.actions == (Action("combine", {"i": 2, "j": 3, "op": "add"}),)
    assert contract.contract.code == json.loads(text)["harnesses"][1]["state"]["rules_code"]


@pytest.mark.parametrize(
    ("row", "words"),
    [
        ('{"game_file": "a/b/c", "rules_co', "not JSON"),
        ("[" * 100_000, "not JSON"),
        ("7", "neither kind"),
        ({**checkpoint(), "schema_version": 2}, "`schema_version` is 2"),
        ({**checkpoint(), "harnesses": [{"type": "link", "state": {}}]}, "'setup' or 'rules'"),
        (checkpoint(actions=[{"kwargs": {}}]), "actions.0.name"),
        (checkpoint(actions=[{"name": "stop", "kwargs": {"x": float("nan")}}]), "Out of range"),
        (checkpoint(actions=[{"name": "stop", "kwargs": json.loads('{"a":' * 600 + "1" + "}" * 600)}]), "nested"),
        (checkpoint(numbers=None), "task="),
        (checkpoint("class _Rules(Rules:"), "SyntaxError"),
        (checkpoint("x = 1"), "defines no `class _Rules"),
        (checkpoint("import subprocess\n" + LIVE), "subprocess"),
        (checkpoint(LIVE + "x = 1" + "+1" * 20_000), "does not load"),
        (checkpoint(LIVE + "#" * 50_000), "the limit is 50,000"),
        (checkpoint(LIVE.replace(", env_state", "")), "defined wrongly"),
        (checkpoint(LIVE.replace("return action", "return self.inner.step(action)")), "the environment itself"),
        (checkpoint(LIVE + "#\ud83d"), "unicode"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "row",
)
def test_a_broken_row_is_reported_by_its_line_and_the_rest_go_on(row, words):
    result = imported(checkpoint(), row, checkpoint(numbers=[1, 2, 3, 4]))
    (fault,) = result.faults
    assert (result.ok, fault.source, fault.kind) == (False, "rows.jsonl:2", "broken")
    assert words in fault.message
    assert [harness.task for harness in result.harnesses] == ["3-3-7-7", "1-2-3-4"]


@pytest.mark.parametrize(
    ("code", "kind", "line"),
    [
        (LIVE + "    def setup_initial_state(self, env_state):\n        pass\n", "dead_hook", 4),
        (LIVE + "    def filter_observations(self, obs, env_state):\n        return obs\n", "dead_hook", 4),
        (LIVE + "def filter_observation(obs, env_state):\n    return obs\n", "dead_hook", 4),
        (LIVE + "    def evaluate(self):\n        return True\n", "reward", 4),
        (TRANSITION + "        response.reward = 1.0\n        return response\n", "reward", 3),
        (TRANSITION + "        response.reward += 1.0\n        return response\n", "reward", 3),
        (TRANSITION + "        response.info['won'] = True\n        return response\n", "reward", 3),
        (TRANSITION + "        return EnvResponse(response.observation, 1.0)\n", "reward", 3),
        (TRANSITION + "        return response.model_copy(update={'terminated': True})\n", "reward", 3),
    ],
)
def test_what_has_no_effect_is_reported_and_the_row_is_written(code, kind, line):
    result = imported(checkpoint(code))
    assert [(fault.kind, f"line {line}," in fault.message) for fault in result.faults] == [(kind, True)]
    episode = envrig.play([Action("reset"), Action("stop")], harness=result.harnesses[0].file)
    assert (len(episode.steps), episode.verdict) == (2, envrig.Verdict(False, 0.0))


def test_passing_the_reward_on_is_no_attempt_to_set_it():
    passed = "reward=response.reward, terminated=response.terminated, truncated=response.truncated, info=response.info"
    assert imported(checkpoint(TRANSITION + f"        return EnvResponse(Observation(text='?'), {passed})\n")).ok


def test_code_in_the_syntax_of_python_3_12_is_imported_by_any_python():
    (one,) = imported(
        checkpoint(LIVE.replace("return action", 'return Blocked(f"No {action.kwargs.get("x")}.")'))
    ).harnesses
    assert envrig.play([Action("stop")], harness=one.file).steps[0].shown.text == "No None."


def test_code_runs_only_in_the_sandbox(tmp_path):
    result = imported(checkpoint(f"open({str(tmp_path / 'mark')!r}, 'w').write('x')\n{LIVE}"))
    assert [fault.kind for fault in result.faults] == ["broken"]
    assert not (tmp_path / "mark").exists()


@pytest.mark.parametrize(
    ("row", "saved"),
    [
        (checkpoint(), {"before": "\ufeff", "between": "\r\n\r\n"}),
        (checkpoint(), {"between": "\r"}),
        (checkpoint(numbers=[3.0, "3", 7, 7]), {}),
        (checkpoint(" " + LIVE), {}),
        ({key.upper(): value for key, value in checkpoint().items()}, {}),
    ],
)
def test_a_file_as_people_save_it_gives_the_same_harness(row, saved):
    (clean,) = imported(checkpoint()).harnesses
    result = imported(row, row, **saved)
    assert [envrig.load_harness(one.file) for one in result.harnesses] == [envrig.load_harness(clean.file)] * 2


def test_importing_again_changes_nothing_and_spares_an_edited_file():
    first = imported(checkpoint())
    assert first == imported(checkpoint())
    file = Path(first.harnesses[0].file)
    file.write_text(edited := file.read_text().replace("3-3-7-7", "1-2-3-4"))
    assert [fault.kind for fault in imported(checkpoint()).faults] == ["exists"]
    assert file.read_text() == edited


@pytest.mark.parametrize(("text", "words"), [("", "nothing to import"), ("env: toy24", "is not JSON")])
def test_a_file_without_a_row_is_bad_input(text, words):
    with pytest.raises(InputError, match=rf"^rows\.jsonl: .*{words}"):
        imported(text)


def test_a_misspelt_environment_is_refused_before_any_file_names_it():
    with pytest.raises(InputError, match="env='tyo24': no such environment"):
        imported(checkpoint(), env="tyo24")
    assert not Path("out").exists()


@pytest.mark.slow
def test_upstreams_files_are_converted_and_each_fault_is_reported(shared, capsys):
    assert main(["import", str(shared / "data/envharness"), "--out", "out", "--json"]) == 1
    result = json.loads(capsys.readouterr().out)
    assert Counter((Path(fault["source"]).stem, fault["kind"]) for fault in result["faults"]) == {
        ("example_corpus", "dead_hook"): 5,
        ("example_corpus", "empty"): 3,
        ("example_corpus", "unknown_tool"): 2,
        ("checkpoint_accepted_with_syntax_error", "broken"): 1,
        ("traces_ok", "broken"): 1,
    }
    toy, *games = result["harnesses"]
    assert [game["source"][-2:] for game in games] == [":3", ":5", ":6"]
    assert games[0]["task"] == "train/pick_and_place_simple-AlarmClock-None-Desk-310/trial_T20190909_115859_563203"
    step = envrig.play([Action("combine", {"i": 0, "j": 1, "op": "div"})], harness=toy["file"]).steps[0]
    assert (step.blocked, step.shown.text, envrig.check(toy["file"]).ok) == (True, "no div", True)


@pytest.mark.slow
def test_upstreams_corpus_runs_unchanged_on_alfworld(shared, alfworld_dir):
    result = import_envharness(shared / "data/envharness/example_corpus.jsonl", out="out", task=MUG)
    moves, env = ["go to countertop 2", "look", "go to countertop 2"], f"alfworld:{alfworld_dir}"
    bare = envrig.play(moves, task=MUG, env=env)
    looks_first, redacts, delays = (envrig.play(moves, harness=one.file, env=env) for one in result.harnesses)
    assert [str(step.effects[0].action) for step in looks_first.steps] == ["look", *moves[1:]]
    assert [step.blocked for step in delays.steps] == [False, True, False]
    # The row splits the list at line ends, and upstream writes it on one line: it never acted there either.
    assert [step.shown for step in redacts.steps] == [step.shown for step in bare.steps]


def test_upstreams_traces_are_diagnosed(shared):
    result = envrig.diagnose(shared / "data/envharness/traces_ok.jsonl")
    assert (result.episodes, result.won) == (6, 6)
