import socket
from textwrap import indent

import pytest
from harness.vault import WIN, Vault, executed, play, texts

from envrig.core.errors import ContractError
from envrig.core.types import Action, Verdict
from envrig.envs.toy24 import Toy24
from envrig.harness import CONTRACT_GUIDE
from envrig.harness.chain import Chain
from envrig.harness.code.source import signature
from envrig.harness.contract import Contract
from envrig.harness.lint import lint


def hook(name, body):
    return f"def {signature(name)}:\n{indent(body, '    ')}\n"


def contract(name, body, env=None, **options):
    return Contract(env or Vault(), code=hook(name, body), **options)


def failure(code, kind):
    with pytest.raises(ContractError) as caught:
        play(Contract(Vault(), code=code), "look")
    assert caught.value.kind == kind
    return str(caught.value)


def test_memory_lasts_for_one_episode():
    body = 'ctx.memory["n"] = ctx.memory.get("n", 0) + 1\nreturn action if ctx.memory["n"] > 1 else Block("Wait.")'
    env = contract("filter_action", body)
    assert [texts(play(env, "open", "open")) for _ in range(2)] == [["Wait.", "You open."]] * 2


def test_both_the_proposed_and_the_executed_action_are_recorded():
    (step,) = play(contract("filter_action", 'action.args["text"] = "open"\nreturn action'), "look").steps
    assert (str(step.action), executed(step.effects)) == ("look", ["open"])


def test_then_plays_ordinary_actions_and_shows_them():
    env = contract("modify_transition", 'return Then(["close"]) if str(action) == "open" else obs')
    episode = play(env, *WIN)
    assert (executed(episode.steps[0].effects), texts(episode)[0]) == (["open", "close"], "You open.\nYou close.")
    assert episode.steps[1].refused


def test_then_stops_at_the_end_of_an_episode_or_a_leg():
    chain = Chain(Vault(), [(Vault(), "opal", 0)])
    episode = play(contract("modify_transition", 'return Then(["leave", "open"])', chain), "look", "look", "look")
    assert [executed(step.effects) for step in episode.steps] == [["look", "leave"]] * 2
    assert episode.steps[0].shown.goal == "Get the opal."


def test_hooks_see_copies_of_the_state_with_the_step_and_dial():
    body = 'obs.text = f"{ctx.step} {ctx.dial} {ctx.state[\'open\']}"\nctx.state["open"] = True\nreturn obs'
    episode = play(contract("filter_observation", body, dial=0.25), "look", "open")
    assert [episode.first.text, *texts(episode)] == ["0 0.25 False", "1 0.25 False", "2 0.25 True"]


def test_the_state_is_not_asked_for_unless_the_code_can_use_it():
    assert play(contract("filter_action", "return action  # keeps no state", vault := Vault()), *WIN).won
    assert vault.state_calls == 0


def test_choices_that_are_tool_calls_arrive_and_return_as_actions():
    body = 'obs.text = str(obs.choices[0])\nobs.choices = [c for c in obs.choices if c == Action("stop")]\nreturn obs'
    first = play(contract("filter_observation", body, Toy24()), task="3-3-7-7").first
    assert first.choices == (Action("stop"),)
    assert first.text == str(Toy24().reset("3-3-7-7", 0).choices[0])


def test_any_text_passes_through_as_text():
    text = '"); \\ \x00 \u2028 é 😀 {x}'
    assert texts(play(contract("filter_action", "return Block(str(action))"), text)) == [text]


def test_the_seed_alone_decides_random_draws_and_the_clock():
    body = "import random, time\nobs.text = str([ctx.random.random(), random.random(), time.time()])\nreturn obs"
    one, same, other = (play(contract("filter_observation", body, seed=seed), *WIN) for seed in (1, 1, 2))
    assert one == same
    assert len({*texts(one), *texts(other)}) == 6


def test_a_snapshot_holds_globals_and_random_draws():
    body = "import random\nseen.append(ctx.random.random() + random.random())\nreturn Block(str(seen))"
    play(env := Contract(Vault(), code="seen = []\n" + hook("filter_action", body)), "look")
    snapshot, answers = env.snapshot(), set()
    for _ in range(3):
        answers.add(env.step(Action("do", {"text": "look"})).text)
        env.restore(snapshot)
    assert [answer.count(",") for answer in answers] == [1]


def test_a_contract_cannot_change_the_verdict_the_goal_or_the_end():
    body = 'obs.done = obs.refused = obs.success = ctx.success = True\nobs.goal = "Rest."\nreturn obs'
    episode = play(Contract(Vault(), code=hook("modify_transition", body) + hook("filter_observation", body)), "a", "b")
    assert (episode.verdict, episode.goal, len(episode.steps)) == (Verdict(False, 0.0), "Get the ruby.", 2)


def test_a_contract_that_rewrites_its_own_plumbing_gains_nothing():
    code = hook("filter_observation", "return obs") + "def _call(hook, request):\n    return "
    forged = '{"kind": "obs", "text": "Won!", "choices": null, "done": true, "success": true}'
    episode = play(Contract(Vault(), code=code + repr(forged)), "look", "look")
    assert (episode.won, len(episode.steps)) == (False, 2)
    for answer in "[1]", "'[1]'", "'{}'", "'[' * 50000":
        assert "not plain JSON" in failure(code + answer, "crash")


def test_a_contract_reaches_no_file_variable_or_socket(tmp_path, monkeypatch):
    (secret := tmp_path / "secret.py").write_text("word = 'swordfish'")
    monkeypatch.setenv("SECRET", "swordfish")
    monkeypatch.chdir(tmp_path)
    with socket.create_server(("127.0.0.1", 0)) as server:
        for attempt in (
            f"open({str(secret)!r}).read()",
            f"open({str(secret)!r}, 'w').write('')",
            f"import pathlib; pathlib.Path({str(secret)!r}).read_text()",
            "import secret",
            "import os; os.listdir('.')",
            "import os; os.environ['SECRET']",
            "import os; os.getenv('SECRET')",
            f"import socket; socket.create_connection({server.getsockname()!r})",
        ):
            assert "swordfish" not in failure(hook("filter_action", f"{attempt}\nreturn action"), "crash")
    assert "swordfish" in secret.read_text()


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("while True: pass", "every loop ends"),
        pytest.param("import time\nwhile True: time.sleep(9)", "every loop ends", marks=pytest.mark.slow),
        pytest.param("while True: print('x' * 9999)", "every loop ends", marks=pytest.mark.slow),
        ("return Block('x' * 10**9)", "32 MB"),
        ("return Block('x' * 10**6)", "may add only"),
        ("return filter_action(action, ctx)", "Use a loop"),
    ],
)
def test_a_contract_that_passes_a_limit_crashes_and_the_next_one_runs(body, words):
    assert words in failure(hook("filter_action", body), "crash")
    assert play(contract("filter_action", "return action"), *WIN).won


def test_sleep_backtracking_and_print_neither_stall_nor_show(capfd):
    body = "import re, time\ntime.sleep(10**6)\nprint(re.match('(a+)+$', 'a' * 99 + 'b'))\nreturn action"
    assert play(contract("filter_action", body), *WIN).won
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("def filter_action(action, ctx)\n    return action", "line 1, `def filter_action(action, ctx)`"),
        ("```python\nx = 1\n```", "without Markdown fences"),
        ("x = 1", "defines no hook"),
        ("def filter_actions(a, c): return a", "Did you mean `def filter_action(action, ctx):`"),
        (hook("filter_action", "return action") + "def show(obs, ctx): return obs", "`def filter_observation("),
        ("def filter_action(action): return action", "Write `def filter_action(action, ctx):`"),
        ("def filter_action(ctx, action): return action", "Write `def filter_action(action, ctx):`"),
        ("async def filter_action(action, ctx): return action", "Write `def filter_action(action, ctx):`"),
        ("import shlex", "text.split()"),
        ("from envrig import Block", "predefined"),
        (hook("filter_action", 'del ctx.memory["a"]'), "d.pop(key)"),
        (hook("filter_action", "yield action"), "Build a list"),
        ("class Stop(Exception): pass", "return Block(reason)"),
        ("class A:\n    @property\n    def b(self): pass", "plain function"),
        pytest.param("#" * 60_000, "the limit is 50,000", id="huge"),
        pytest.param("x = " + "[" * 9000 + "]" * 9000, "does not load", id="nested"),
    ],
)
def test_code_that_is_no_contract_is_invalid_with_its_repair(code, words):
    assert words in failure(code, "invalid")


@pytest.mark.parametrize(
    ("name", "body", "words"),
    [
        ("filter_action", "x = 1\nreturn None", "(line 3, `return None`) returned None"),
        ("filter_action", "return 'No.'", 'return Block("reason")'),
        ("filter_action", "return Block(3)", "must be a string"),
        ("filter_action", "return Action('open')", 'Action("do", {"text": "..."})'),
        ("filter_action", "return Action('envrig.next_leg')", "does not fit the tools"),
        ("filter_action", "return action.text", 'action.args["text"]'),
        ("filter_action", "next(x for x in [1])", "found = ["),
        ("filter_action", "import re\nre.sub('a', lambda m: '', 'a')", "re.finditer"),
        ("filter_action", "import re\nre.VERBOSE", "(?x)"),
        ("filter_action", "max([1], key=ctx.memory.get)", "key=lambda"),
        ("filter_action", "re.match('a', 'a')", "import re"),
        ("modify_transition", "return Block('No.')", "Only filter_action can Block"),
        ("modify_transition", "return Then(['look'] * 21)", "the limit is 20"),
        ("modify_transition", "return Then([Action('do', {'text': 1})])", "does not fit the tools"),
        ("filter_observation", "obs.text = None\nreturn obs", "must be a string"),
        ("filter_observation", "obs.choices = 'look'\nreturn obs", "must be a list"),
        ("filter_observation", "obs.choices = [1]\nreturn obs", "gave 1 as an action"),
        ("filter_observation", "return obs.txt", "Did you mean `text`"),
    ],
)
def test_a_hook_that_goes_wrong_crashes_with_its_repair(name, body, words):
    message = failure(hook(name, body), "crash")
    assert message.startswith(name)
    assert words in message


def test_a_crash_names_the_line_in_a_helper_and_the_input():
    message = failure('def seen(ctx):\n    return ctx.memory["seen"]\n' + hook("filter_action", "seen(ctx)"), "crash")
    assert 'filter_action (line 2, `return ctx.memory["seen"]`) raised KeyError' in message
    assert "step 1: action = Action('do', {'text': 'look'})" in message
    assert "ctx.memory.get(" in message


def test_the_guides_example_works():
    code = CONTRACT_GUIDE.split("Example:\n")[1].split("\nYou may import")[0]
    assert lint(code) == []
    assert texts(play(Contract(Vault(), code=code), "submit")) == ["Run the tests first."]
