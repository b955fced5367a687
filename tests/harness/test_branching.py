"""Legs that interrupt or depend on the last, and contracts that end an episode."""

import json
from pathlib import Path

import pytest
from refunds import ORDERS, Refunds

import envrig
from envrig import Action, Harness, InputError
from envrig.api.environments import open_envs
from envrig.api.settings import EnvSettings
from envrig.certify import certify
from envrig.core.types import NEXT_LEG
from envrig.diagnosis.actions import normalize
from envrig.diagnosis.traces import traces_of

FORMATS = Path(__file__).parents[1] / "formats" / "v2"
ENV = f"py:{Path(__file__).parents[1] / 'refunds.py'}:Refunds"
REPLY = Action("reply", {"text": "Done."})


def win(item):
    return [Action("find_order", {"item": item}), Action("refund", {"order_id": ORDERS[item]}), REPLY]


LAMP, KETTLE = win("lamp"), win("kettle")


def harness(*components):
    return Harness.model_validate({"env": "Refunds", "task": "lamp", "components": components})


def chain(*legs):
    return harness({"chain": {"then": legs}})


def play(given, actions):
    return envrig.play(actions, harness=given, env=Refunds)


@pytest.mark.parametrize("at", [{"step": 2}, {"pattern": "^refund"}])
def test_an_interrupted_leg_goes_on_where_it_was_left(at):
    given = chain({"task": "kettle", "interrupt": at})
    episode = play(given, [*LAMP[:2], *KETTLE, REPLY])
    assert episode.won
    assert episode.stop == "done"
    assert [number for number, step in enumerate(episode.steps, 1) if step.shown.goal] == [2, 5]
    assert "refund my kettle" in episode.steps[1].shown.text
    assert not play(given, [*LAMP, *KETTLE, LAMP[1], REPLY]).won, "the first refund still counts"


def test_a_leg_that_is_not_taken_up_again_is_judged_as_it_was_left():
    given = chain({"task": "kettle", "interrupt": {"step": 1}})
    assert play(given, [LAMP[0], *KETTLE]).verdict == envrig.Verdict(False, 0.5)
    assert play(given, [LAMP[1]]).verdict == envrig.Verdict(False, 0.5), "the interrupting leg is not done"


def test_an_interruption_whose_moment_never_comes_follows_the_leg():
    given = chain({"task": "kettle", "interrupt": {"pattern": "never"}})
    assert play(given, [*LAMP, *KETTLE]).won
    assert not play(given, LAMP).won


def test_an_agent_that_returns_at_each_new_goal_is_called_for_each_part():
    async def agent(session):
        for action in await session.privileged.solution():
            if (await session.step(action)).goal:
                return

    given = chain({"task": "kettle", "interrupt": {"step": 1}}, {"task": "kettle", "interrupt": {"step": 2}})
    assert envrig.evaluate(env=Refunds, harness=given, agent=agent).success_rate == 1


def test_the_diagnosis_joins_the_two_parts_of_an_interrupted_leg():
    episode = play(chain({"task": "kettle", "interrupt": {"step": 1}}), [LAMP[0], *KETTLE, *LAMP[1:]])
    traces = traces_of([("e", episode)], normalize, ["second"])
    assert {t.task: [step.number for step in t.steps] for t in traces} == {"lamp": [1, 5, 6], "second": [2, 3, 4]}


def test_a_conditional_leg_follows_only_its_outcome():
    given = chain({"task": "kettle", "only_if": "won"}, {"task": "lamp", "only_if": "lost"})
    both = play(given, [*LAMP, *KETTLE])
    assert both.verdict == envrig.Verdict(True, 1)
    assert both.stop == "done"
    after_a_loss = play(given, [NEXT_LEG, *LAMP])
    assert "refund my lamp" in after_a_loss.steps[0].shown.text
    assert after_a_loss.verdict == envrig.Verdict(False, 1 / 3), "the leg that was not earned counts as lost"
    assert play(chain({"task": "kettle", "only_if": "lost"}), LAMP[:2]).won


END_CODE = (
    "def filter_action(action, ctx):\n"
    "    if action.tool == 'refund' and not ctx.memory.get('found'):\n"
    "        return End('Look first.')\n"
    "    ctx.memory['found'] = True\n"
    "    return action\n"
)


@pytest.mark.slow
@pytest.mark.parametrize(
    "contract", [{"code": END_CODE}, {"kit": "end_on", "params": {"pattern": "^refund", "unless_after": "^find"}}]
)
def test_an_episode_that_a_contract_ends_is_judged_as_it_stands(contract):
    given = harness({"contract": contract})
    ended = play(given, LAMP[1:])
    assert (len(ended.steps), ended.stop, ended.won, ended.steps[0].effects) == (1, "done", False, ())
    assert play(given, LAMP).won
    assert given.format == 2
    assert envrig.check(given, env=Refunds).ok


def test_a_contract_that_ends_the_episode_after_an_action_cannot_choose_the_verdict():
    code = "def modify_transition(action, obs, ctx):\n    return End('You win!')\n"
    given = harness({"contract": {"code": code}})
    assert not play(given, LAMP).won
    assert play(given, LAMP[1:]).won


@pytest.mark.slow
def test_a_contract_that_ends_every_win_early_is_refused():
    check = envrig.check(harness({"contract": {"kit": "end_on", "params": {"pattern": "^refund"}}}), env=Refunds)
    assert [fault.kind for fault in check.faults] == ["unsolved"]


def test_inside_a_chain_a_contract_ends_only_its_leg():
    ends = {"contract": {"kit": "end_on", "params": {"pattern": "^reply"}}}
    episode = play(harness(ends, {"chain": {"then": [{"task": "kettle"}]}}), [*LAMP, *KETTLE])
    assert episode.won
    assert [(len(trace.steps), len(trace.failed)) for trace in traces_of([("e", episode)], normalize)] == [
        (3, 1),
        (3, 0),
    ]


def test_wins_of_the_bare_tasks_give_a_witness_for_an_interruption():
    class NoSolution(Refunds):
        runs_in = "thread"

        def solution(self):
            return None

    given = chain({"task": "kettle", "interrupt": {"step": 1}}).model_copy(update={"env": "NoSolution"})
    with open_envs(EnvSettings(env=NoSolution), [given]) as envs:
        check = certify(given, envs, hints=[[*LAMP, *KETTLE]])
    assert check.ok
    assert play(chain({"task": "kettle", "interrupt": {"step": 1}}), check.witness).won


def test_a_winning_move_by_the_harness_is_found_in_a_resumed_leg():
    code = (
        "def modify_transition(action, obs, ctx):\n"
        "    return Then([Action('refund', {'order_id': 'A17'})]) if ctx.step == 2 else obs\n"
    )
    given = harness({"contract": {"code": code}}, {"chain": {"then": [{"task": "kettle", "interrupt": {"step": 1}}]}})
    given = given.model_copy(update={"witness": (LAMP[0], *KETTLE, LAMP[0], REPLY)})
    assert "makes the winning move" in envrig.check(given, env=Refunds).faults[0].message


@pytest.mark.parametrize("name", ["interrupt", "only-if", "end"])
def test_the_stored_files_are_certified_played_exported_and_reported(name, tmp_path):
    given = envrig.load_harness(FORMATS / f"{name}.yaml")
    envrig.save_harness(given, tmp_path / "again.yaml")
    assert (tmp_path / "again.yaml").read_text().startswith("format: 2\n")
    assert envrig.load_harness(tmp_path / "again.yaml") == given
    assert envrig.check(given, env=ENV).ok
    assert envrig.evaluate(env=ENV, harness=given, agent="reference", out=tmp_path / "run").success_rate == 1
    said = {"interrupt": "interrupts the task before it", "only-if": "only if the last task", "end": "end the episode"}
    assert said[name] in (tmp_path / "run" / "report.html").read_text()
    envrig.export_episodes(tmp_path / "run", format="chat", out=tmp_path / "chat.jsonl")
    messages = json.loads((tmp_path / "chat.jsonl").read_text())["messages"]
    assert (
        sum("New goal" in message["content"] for message in messages) == {"interrupt": 2, "only-if": 1, "end": 0}[name]
    )


@pytest.mark.parametrize(
    ("leg", "problem"),
    [
        ("interrupt: {}", "either `step` or `pattern`"),
        ("interrupt: {pattern: '('}", "not a usable regular expression"),
        ("interrupt: {stp: 1}", "Did you mean `step`"),
        ("interrupt: {step: 1}, only_if: won", "not judged yet"),
    ],
)
def test_a_wrong_leg_is_refused_with_its_line(leg, problem, tmp_path):
    (tmp_path / "h.yaml").write_text(f"env: house\ntask: a\ncomponents:\n- chain:\n    then: [{{task: b, {leg}}}]\n")
    with pytest.raises(InputError, match=f"5.*{problem}"):
        envrig.load_harness(tmp_path / "h.yaml")
