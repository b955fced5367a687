"""Templates and the stock set, through `evaluate`."""

import json
import sys
from contextlib import closing
from pathlib import Path

import pytest
from refunds import Refunds

import envrig
from envrig import Action, Harness, InputError, Observation
from envrig.harness.stock import STOCK
from envrig.report.run import Run
from envrig.report.tasks import eval_section
from envrig.runtime.store import Store
from envrig.runtime.template_result import stored_pairings

ROOT = Path(__file__).parents[2]
FORMATS = ROOT / "tests" / "formats"
FIND, REFUND = Action("find_order", {"item": "lamp"}), Action("refund", {"order_id": "A17"})
REPLY = Action("reply", {"text": "Done."})


class NoSolution(Refunds):
    def solution(self):
        return None


async def only_lamps(session):
    """Wins one task of two, and never retries."""
    for action in FIND, REFUND, REPLY:
        await session.step(action)


def template(kit, **params):
    return Harness.model_validate({"components": [{"contract": {"kit": kit, "params": params}}]})


def shown(name, *actions):
    episode = envrig.play(actions, env=Refunds, task="lamp", harness=STOCK[name].harness)
    return episode, [episode.first.text, *(step.shown.text for step in episode.steps)]


def test_every_stock_template_is_certified_and_acts_and_can_be_won():
    result = envrig.evaluate(env=Refunds, task="lamp", agent="reference", harness="stock")
    assert {one.name: (one.success_rate, one.changed) for one in result.templates} == dict.fromkeys(STOCK, (1, 1))


@pytest.mark.slow
def test_at_dial_0_no_stock_template_is_reported_as_tested():
    result = envrig.evaluate(env=Refunds, task="lamp", agent="reference", harness="stock", dial=0)
    assert all(one.success_rate is None and one.note.startswith("Not tested") for one in result.templates)


@pytest.mark.slow
def test_templates_come_worst_first_against_the_same_tasks_and_an_unwinnable_pairing_is_not_played():
    given = ["stock:noise", "STOCK:timeout", template("block", pattern="^refund")]
    result = envrig.evaluate(env=NoSolution, agent=only_lamps, harness=given, rollouts=2)
    timeout, noise, blocked = result.templates
    assert (timeout.name, timeout.bare_rate, timeout.success_rate, timeout.difference) == ("timeout", 1, 0, -1)
    assert (noise.difference, noise.tasks, noise.note) == (
        0,
        1,
        "Left out: 1 unsolved. The rest were played bare again.",
    )
    assert "never won the bare task" in noise.left_out[0].message
    assert blocked.success_rate is None
    assert len(blocked.left_out) == 2
    assert result.episodes == 2 * (2 + 1 + 1)


class ManyLamps(NoSolution):
    def tasks(self, split):
        return [f"lamp-{number}" for number in range(24)]

    def reset(self, task, seed):
        return super().reset("lamp", seed)


async def tosses_a_coin(session):
    if session.random.random() < 0.5:
        await only_lamps(session)


@pytest.mark.slow
def test_the_wins_that_chose_the_tasks_do_not_make_a_harmless_template_look_harmful(tmp_path):
    given = {"env": ManyLamps, "agent": tosses_a_coin, "harness": "stock:noise", "out": tmp_path}
    result = envrig.evaluate(**given)
    (noise,) = result.templates
    assert noise.difference_interval[0] < 0 < noise.difference_interval[1]
    assert noise.bare_rate < 0.8
    assert result.episodes == 24 + noise.tasks
    assert envrig.evaluate(**given) == result
    with closing(Store.read(tmp_path)) as store:
        assert store.count() == 24 + 2 * noise.tasks
        assert eval_section(Run(tmp_path, store))["progress"] == [result.episodes, result.episodes, "episodes"]


def test_a_template_that_does_not_apply_says_so():
    given = ["stock:terse_user", "stock:distracting_tool"]
    result = envrig.evaluate(env="house", limit=1, agent="reference", harness=given)
    assert [(one.difference, one.note) for one in result.templates] == [
        (None, "Not tested. It needs a named tool that writes."),
        (None, "Not tested. It needs a reply tool."),
    ]


def test_a_template_that_the_agent_never_meets_is_not_called_harmless():
    async def skips_the_read(session):
        await session.step(REFUND)

    (result,) = envrig.evaluate(env=Refunds, task="lamp", agent=skips_the_read, harness="stock:cut_off").templates
    assert (result.difference, result.changed, result.note) == (None, 0, "Not tested. It changed none of the episodes.")


def test_an_agent_that_crashes_under_a_template_is_not_called_unharmed():
    async def parses(session):
        json.loads((await session.step(FIND)).text)

    (result,) = envrig.evaluate(env=Refunds, agent=parses, harness="stock:timeout").templates
    assert result.difference is None
    assert "2 of its episodes ended in an error" in result.note


def test_an_environment_that_is_not_deterministic_gets_a_live_witness():
    class Live(NoSolution):
        deterministic = False

    (result,) = envrig.evaluate(env=Live, agent=only_lamps, harness="stock:timeout").templates
    assert (result.difference, [one.task for one in result.left_out]) == (-1, ["kettle"])


def test_an_environment_that_crashes_in_one_check_loses_only_that_pairing():
    class Fragile(Refunds):
        def solution(self):
            return super().solution() if self.item == "lamp" else {}["no such order"]

    (result,) = envrig.evaluate(env=Fragile, agent=only_lamps, harness="stock:timeout").templates
    assert (result.tasks, result.note) == (1, "Left out: 1 crash.")
    assert "no such order" in result.left_out[0].message


def test_a_resumed_run_plays_and_certifies_nothing_again(tmp_path):
    class Counted(Refunds):
        resets = 0

        def reset(self, task: str, seed: int) -> Observation:
            Counted.resets += 1
            return super().reset(task, seed)

    given = {"env": Counted, "agent": "reference", "harness": FORMATS / "v2" / "template.yaml", "out": tmp_path}
    first, resets = envrig.evaluate(**given), Counted.resets
    assert envrig.evaluate(**given).templates == first.templates
    assert Counted.resets == resets
    assert first.templates[0].name == "template"
    with pytest.raises(InputError, match="other settings"):
        envrig.evaluate(**given, dial=0.5)


def test_the_stored_note_opens():
    with closing(Store.begin(None, {})) as store:
        store.put_note("template", "timeout", json.loads((FORMATS / "notes-v1" / "template.json").read_text()))
        assert stored_pairings(store)["timeout"].certified["0a1b"].changed == 1


def test_a_template_is_saved_in_format_2_without_a_task(tmp_path):
    envrig.save_harness(STOCK["timeout"].harness, tmp_path / "t.yaml")
    assert (tmp_path / "t.yaml").read_text().startswith("format: 2\ndial: 1.0\ncomponents:")
    with pytest.raises(InputError, match="this is a template"):
        envrig.check(tmp_path / "t.yaml")


def test_wrong_names_and_dials_are_refused():
    with pytest.raises(InputError, match="Did you mean `timeout`"):
        envrig.evaluate(agent="idle", harness="stock:timout")
    with pytest.raises(InputError, match="gives none"):
        envrig.evaluate(agent="idle", dial=0.5)


def test_a_write_that_reports_failure_went_through_and_its_answer_comes_late():
    episode, texts = shown("false_failure", REFUND, FIND)
    assert "error" in json.loads(texts[1])
    assert '"refunded": "A17"' in json.loads(texts[2])["note"]
    assert episode.won
    assert not shown("false_failure", REFUND, REFUND)[0].won


def test_a_result_that_was_cut_off_comes_whole_the_second_time():
    _, (_, first, second) = shown("cut_off", FIND, FIND)
    assert "A17" not in first
    assert "…" in first
    assert json.loads(second)["order_id"] == "A17"


def test_a_look_alike_is_marked_and_has_an_id_of_its_own():
    record = json.loads(shown("look_alike", FIND)[1][1])
    assert record["order_id"] == "A17" != record["similar_record"]["order_id"]
    assert "archived" in record["similar_record"]["record_state"]


def test_only_the_new_names_work_and_the_environment_gets_the_old():
    for name, call in {
        "renamed_tool": Action("refund_v2", REFUND.args),
        "renamed_argument": Action("refund", {"orderId": "A17"}),
    }.items():
        episode, _ = shown(name, REFUND, call)
        assert episode.steps[0].slip
        assert episode.steps[1].effects[0].action == REFUND
        assert episode.won


def test_a_distracting_tool_reaches_no_environment():
    episode, _ = shown("distracting_tool", Action("refund_dry_run", REFUND.args))
    assert not episode.steps[0].slip
    assert not episode.steps[0].effects
    assert not episode.won


def test_an_export_lists_the_tools_that_were_shown(tmp_path):
    envrig.evaluate(env=Refunds, task="lamp", agent="reference", harness="stock:renamed_argument", out=tmp_path / "r")
    envrig.export_episodes(tmp_path / "r", format="chat", out=tmp_path / "chat.jsonl")
    rows = [json.loads(line) for line in (tmp_path / "chat.jsonl").read_text().splitlines()]
    assert sorted("orderId" in json.dumps(row["tools"]) for row in rows) == [False, True]


def test_a_terse_user_says_all_when_asked_and_one_who_interrupts_does_not_repeat():
    assert shown("terse_user", REPLY)[1] == ["Customer: Please refund my…", "Customer: Please refund my lamp."]
    first, second = shown("interrupting_user", REPLY)[1]
    assert "lamp" in first
    assert first.endswith("?")
    assert "lamp" not in second


@pytest.mark.slow
def test_rig_saves_a_draft_that_worked_on_several_tasks_apart_from_its_harnesses(tmp_path):
    async def seldom_retries(session):
        for action in await session.privileged.solution():
            while "this time" in (await session.step(action)).text:
                if session.random.random() < 0.7:
                    return

    envrig.rig(env=Refunds, agent=seldom_retries, focus="no_retry", max_rollouts=200, out=tmp_path)
    (file,) = (tmp_path / "templates").iterdir()
    assert envrig.load_harness(file).task == ""
    assert not envrig.evaluate(env=Refunds, agent="reference", harness=tmp_path).templates
    assert envrig.evaluate(env=Refunds, agent="reference", harness=file.parent).templates[0].tasks == 2


@pytest.mark.slow
def test_on_the_desk_each_template_finds_its_flaw_and_spares_a_sound_agent(monkeypatch):
    monkeypatch.setattr(sys, "path", [str(ROOT / "benchmarks"), *sys.path])
    from stock_templates import DESK, Clerk, measure

    for name in STOCK:
        flawed, sound = measure(name, Clerk, env=f"py:{DESK / 'desk.py'}:Desk", task="address-refund-later")
        assert (name, flawed.difference, sound.difference) == (name, -1, 0)


def test_more_templates_on_the_same_tasks_do_not_narrow_the_overall_interval():
    given = {"env": Refunds, "agent": "reference", "task": ["lamp", "kettle"]}
    stressed = envrig.evaluate(harness=[template("add_noise", lines=lines) for lines in (1, 2, 3)], **given)
    assert (stressed.episodes, stressed.interval) == (8, envrig.evaluate(**given).interval)


@pytest.mark.parametrize("template", ["renamed_tool", "renamed_argument"])
def test_a_renamed_call_is_diagnosed_as_the_call_that_it_stands_for(template, tmp_path):
    async def refunds_the_kettle(session):
        find, refund, _ = session.tools
        for tool, value in ((find, "lamp"), (refund, "B42")):
            await session.step(envrig.Action(tool.name, dict.fromkeys(tool.parameters["properties"], value)))
        await session.reply("Done.")

    run = envrig.evaluate(env=Refunds, agent=refunds_the_kettle, harness=f"stock:{template}", limit=1, out=tmp_path).run
    causes = envrig.diagnose(run, env=Refunds).causes
    assert [(cause.weakness, cause.step) for cause in causes] == [("wrong_arguments", 2)] * 2
