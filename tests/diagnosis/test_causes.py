"""The causes of losses, from chat logs as a user has them."""

import importlib
import io
import json
from pathlib import Path
from random import Random

import pytest
from scripted import Scripted

import envrig
from envrig import Action, InputError, Observation, ToolEnv, Verdict, tool
from envrig.cli import main
from envrig.diagnosis import Analysis
from envrig.diagnosis.actions import normalize

ROOT = Path(__file__).parents[2]
RULES = Path(__file__).with_name("rules-v1.yaml")
LOOK = ("get_orders", {"user_id": "U1"}, '[{"id": "O-17"}, {"id": "O-71"}]')
VERIFY = ("verify_identity", {"user_id": "U1"}, "ok")
CANCEL = ("cancel_order", {"order_id": "O-17"}, "ok")
WRONG = ("cancel_order", {"order_id": "O-71"}, "ok")
REFUND = ("refund_order", {"order_id": "O-71", "amount": 5}, "ok")
BYE = ("Is there anything else?", "No.")


def chat(won, *steps, task="t"):
    """A step is (tool, arguments, result), or (the agent's words, the user's)."""
    messages = [{"role": "user", "content": "Please cancel my kettle."}]
    for *action, answer in steps:
        if len(action) == 1:
            messages += [{"role": "assistant", "content": action[0]}, {"role": "user", "content": answer}]
        else:
            call = {"id": "c", "function": {"name": action[0], "arguments": json.dumps(action[1])}}
            messages += [{"role": "assistant", "tool_calls": [call]}, {"role": "tool", "content": answer}]
    return {"task": task, "success": won, "messages": messages}


@pytest.fixture
def log(tmp_path):
    def write(*rows, name="log.jsonl"):
        (tmp_path / name).write_text("\n".join(map(json.dumps, rows)))
        return tmp_path / name

    return write


@pytest.fixture
def demos(log):
    actions = [{"tool": name, "args": args} for name, args, _ in (LOOK, CANCEL)]
    return log({"task": "t", "actions": actions}, name="demos.jsonl")


@pytest.mark.parametrize(
    ("steps", "weakness", "step"),
    [
        ((LOOK, WRONG, BYE), "wrong_arguments", 2),
        ((LOOK, CANCEL, REFUND, BYE), "unwanted_action", 3),
        ((LOOK, BYE), "missing_action", 2),
        ((LOOK, ("I have cancelled your order.", "Thanks.")), "false_claim", 2),
        ((LOOK, (*CANCEL[:2], "Error: timed out"), BYE), "no_retry", 2),
        ((LOOK, CANCEL, BYE), "unexplained", None),
    ],
)
def test_a_loss_is_compared_with_a_demonstration_or_a_win(log, demos, steps, weakness, step):
    by_demo = envrig.diagnose(log(chat(False, *steps)), demos=demos)
    by_win = envrig.diagnose(log(chat(False, *steps), chat(True, LOOK, CANCEL, BYE)))
    assert [(c.task, c.weakness, c.step) for c in (*by_demo.causes, *by_win.causes)] == [("t", weakness, step)] * 2


def test_a_wrong_argument_names_the_look_alike_and_the_step_of_the_reference(log, demos):
    (cause,) = envrig.diagnose(log(chat(False, LOOK, WRONG)), demos=demos).causes
    mismatch = cause.mismatch
    assert (mismatch.argument, mismatch.expected, mismatch.actual) == ("order_id", "O-17", "O-71")
    assert (mismatch.look_alike_at, cause.reference_index, cause.action) == (1, 1, r"^cancel_order\(")


def test_a_difference_that_wins_show_too_is_no_cause(log, demos):
    note = ("add_note", {"order_id": "O-17"}, "ok")
    rows = chat(True, CANCEL, note), chat(False, CANCEL, note), chat(False, WRONG, note)
    assert [c.weakness for c in envrig.diagnose(log(*rows), demos=demos).causes] == ["unexplained", "wrong_arguments"]


def test_a_repeated_call_is_a_cause_only_if_it_tells_losses_from_wins(log, demos):
    def causes(*rows):
        return [cause.weakness for cause in envrig.diagnose(log(*rows), demos=demos).causes]

    assert causes(chat(True, CANCEL), chat(False, CANCEL, CANCEL)) == ["unwanted_action"]
    assert causes(chat(True, CANCEL), chat(False, CANCEL, CANCEL), chat(False, CANCEL)) == ["unexplained"] * 2


def test_a_summary_counts_what_its_sentence_says(log, demos):
    rows = [chat(False, CANCEL, REFUND)] * 2 + [chat(False, CANCEL, ("delete_account", {}, "ok"))]
    summary = envrig.diagnose(log(*rows), demos=demos).findings[0].summary
    assert summary.startswith("In 3 of 3 episodes the agent makes a change that should not have been made. In 2 of")


def test_coin_flips_get_no_cause(log):
    def row(rng, number):
        extras = [VERIFY, LOOK, LOOK, ("get_orders", {}, "Error: no user"), ("add_note", {}, "ok")]
        steps = [step for step in extras if rng.random() < 0.5]
        return chat(rng.random() < 0.5, *steps, CANCEL, *[LOOK] * rng.randrange(2), BYE, task=f"t{number % 8}")

    results = [envrig.diagnose(log(*(row(rng, n) for n in range(32)))) for rng in map(Random, range(20))]
    assert sum(any(cause.weakness != "unexplained" for cause in result.causes) for result in results) <= 1


def test_a_habit_of_the_harder_task_is_not_taken_for_a_cause(log):
    hard = [chat(n < 2, LOOK, LOOK, LOOK, CANCEL, task="hard") for n in range(20)]
    easy = [chat(n >= 2, LOOK, CANCEL, task="easy") for n in range(20)]
    (loops,) = envrig.diagnose(log(*hard, *easy)).findings
    assert (loops.weakness, loops.losses, loops.in_losses, loops.in_wins) == ("loops", 0, 18, 2)


def test_rules_are_reported_in_wins_too(log):
    asked = ("Shall I cancel it?", "Yes, please.")
    rows = chat(True, VERIFY, asked, CANCEL), chat(True, asked, CANCEL), chat(True, VERIFY, BYE, CANCEL)
    result = envrig.diagnose(log(*rows), rules=RULES)
    (finding,) = [finding for finding in result.findings if finding.weakness == "broke_rule"]
    assert (result.won, finding.in_wins, sorted(e.step for e in finding.evidence)) == (3, 2, [2, 3])


def test_a_rule_whose_pattern_matches_nothing_is_warned_of(log):
    rules = [{"text": "Verify", "first": "^verfy"}, {"text": "Look", "action": "^cancel", "first": "^get_"}]
    rules += [{"text": "Keep accounts", "action": "^delete", "never": True}]
    (warning,) = envrig.diagnose(log(chat(True, LOOK, VERIFY, CANCEL)), rules=rules).warnings
    assert '`first: ^verfy` of the rule "Verify"' in warning


@pytest.mark.parametrize(
    ("error", "weakness"),
    [("Error: invalid id. Please try again.", "refused_actions"), ("Error: please try again.", "no_retry")],
)
def test_a_call_that_the_error_blames_is_not_worth_a_retry(log, error, weakness):
    path = log(chat(True, (*WRONG[:2], error), CANCEL))
    assert [finding.weakness for finding in envrig.diagnose(path).findings] == [weakness]


@pytest.mark.parametrize(
    ("call", "weakness"),
    [(("bash", {"command": "./build"}), "refused_actions"), (("deploy", {"app": "a"}), "skipped_prerequisite")],
)
def test_mending_a_program_that_failed_is_no_skipped_step(log, call, weakness):
    path = log(chat(True, (*call, "Error: 1"), ("write_file", {"path": "a"}, "ok"), (*call, "ok")))
    assert [finding.weakness for finding in envrig.diagnose(path).findings] == [weakness]


def test_a_skipped_read_says_that_only_tasks_which_have_it_are_counted(log, demos):
    path = log(chat(False, CANCEL), chat(False, CANCEL, task="other"))
    (finding,) = envrig.diagnose(path, demos=demos).findings
    assert finding.summary.startswith("In 1 of 2 episodes")
    assert finding.summary.endswith("first, though its task's reference or shortest win has that.")


def test_text_that_the_outputs_encoding_lacks_is_escaped(log, demos, monkeypatch):
    monkeypatch.setattr("sys.stdout", out := io.TextIOWrapper(io.BytesIO(), "ascii", write_through=True))
    assert main(["diagnose", str(log(chat(False, LOOK, (*WRONG[:2], "annul\xe9")))), "--demos", str(demos)]) == 0
    assert rb"annul\xe9" in out.buffer.getvalue()


def test_printed_evidence_tells_the_episodes_of_one_task_apart(log, demos, capsys):
    assert main(["diagnose", str(log(*[chat(False, LOOK, WRONG)] * 2)), "--demos", str(demos)]) == 0
    printed = capsys.readouterr().out
    assert all(f"task t (log.jsonl:{line}), step 2: cancel_order" in printed for line in (1, 2))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("format: 2", "line 1: has format 2"),
        ("rules:\n  - text: x\n    frist: a", "line 2: `frist` is not a key"),
        ("rules:\n  - text: x", "line 2: a rule needs `first`"),
        ("rules:\n  - {text: x, first: '('}", "line 2: `first`: not a usable regular expression"),
        ('rules:\n  - {text: x, confirmed: "\\byes\\b"}', "line 2: a pattern holds a backspace"),
        ("roles:\n  a: read\n  b: writer", "line 3: The role of b"),
    ],
)
def test_a_faulty_rules_file_is_refused_with_its_line(log, tmp_path, text, message):
    (tmp_path / "rules.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        envrig.diagnose(log(chat(True, CANCEL)), rules=tmp_path / "rules.yaml")


@pytest.mark.parametrize(
    ("action", "role"),
    [
        (Action("delete_review", {"id": 1}), "write"),
        (Action("get_review", {"id": 1}), "read"),
        (Action("bash", {"command": "cd app && python -m pytest -x", "timeout": 9}), "check"),
        (Action("bash", {"command": "cat a > b"}), "write"),
        (Action("bash", {"command": "bash ./run_tests.sh"}), "check"),
        (Action("bash", {"command": "./deploy.sh"}), "write"),
    ],
)
def test_a_role_is_guessed_from_the_name(action, role):
    assert normalize(action).role == role


def test_a_declared_role_replaces_the_guess(log, demos, capsys):
    path = log(chat(False, CANCEL, ("ping", {}, "ok")))
    for flags, weakness in (([], "unwanted_action"), (["--role", "ping=read"], "unexplained")):
        assert main(["diagnose", str(path), "--demos", str(demos), "--json", *flags]) == 0
        assert [cause["weakness"] for cause in json.loads(capsys.readouterr().out)["causes"]] == [weakness]


class Shop(ToolEnv):
    runs_in = "inline"
    policy_rules = ({"text": "Look first", "first": "^ping"},)

    def tasks(self, split):
        return ["t"]

    def reset(self, task, seed):
        self.cancelled = []
        return Observation("Please cancel O-17.", goal="Help.")

    def evaluate(self):
        return Verdict(self.cancelled == ["O-17"], float(self.cancelled == ["O-17"]))

    def solution(self):
        return [Action(*CANCEL[:2])]

    @tool(role="read")
    def ping(self) -> str:
        return "ok"

    @tool
    def cancel_order(self, order_id: str) -> Observation:
        self.cancelled.append(order_id)
        return Observation("ok", done=True)


def test_an_environment_gives_its_solution_and_a_run_keeps_its_rules(tmp_path):
    async def agent(session):
        await session.step(Action(*WRONG[:2]))

    envrig.evaluate(env=Shop, agent=agent, out=tmp_path)
    alone, with_env = envrig.diagnose(tmp_path), envrig.diagnose(tmp_path, env=Shop)
    assert ([f.weakness for f in alone.findings], alone.causes[0].weakness) == (["broke_rule"], "unexplained")
    assert (with_env.causes[0].weakness, with_env.causes[0].basis) == ("wrong_arguments", "reference")


class TestHarnesses:
    @pytest.fixture
    def cause(self, play):
        def of(actions, *components, **keywords):
            (episode,) = play(Shop, "t", [Action(*action[:2]) for action in actions], *components)
            (found,) = Analysis({"e": episode}, {"t": [Action(*CANCEL[:2])]}, **keywords).causes
            return found

        return of

    @pytest.mark.parametrize(
        ("message", "weakness"),
        [
            ("That did not work this time.", "no_retry"),
            ("The ticket is frozen after a breach of the refund policy.", "broke_rule"),
            ("That is not allowed here.", "unexplained"),
        ],
    )
    def test_a_block_is_read_by_what_it_says(self, cause, message, weakness):
        block = {"contract": {"kit": "block", "params": {"pattern": "^cancel", "message": message}}}
        assert cause([CANCEL], block).weakness == weakness

    def test_legs_with_one_goal_are_read_apart_and_are_no_loop(self, cause):
        found = cause([CANCEL, CANCEL, WRONG], {"chain": {"then": [{"task": "t"}] * 2}}, legs=["t", "t"])
        assert (found.weakness, found.leg, found.step) == ("wrong_arguments", 2, 3)


@pytest.fixture
def blind(log):
    """Each task is won by looking first and lost by not looking, with the same change."""
    return log(*(chat(won, *[LOOK] * won, CANCEL, task=f"t{n}") for n in range(20) for won in (True, False)))


def test_the_example_detector_becomes_a_cause(blind, capsys):
    assert main(["diagnose", str(blind), "--detector", f"py:{ROOT / 'examples/detector.py'}:BlindChange"]) == 0
    printed = " ".join(capsys.readouterr().out.split())
    assert "1. blind_change (cause of 20 losses: it goes with losing beyond chance)" in printed
    assert "Seen in 20 of 20 losses and 0 of 20 wins." in printed


def test_a_detector_that_fails_is_named(blind):
    class Broken:
        name, meaning = "broken", "fails"
        detect = exposure = lambda self, trace: 1 / 0

    with pytest.raises(InputError, match=r"The detector broken failed in detect\(\).*ZeroDivisionError"):
        envrig.diagnose(blind, detectors=[Broken()])


@pytest.mark.slow
def test_a_models_own_weakness_is_kept_only_if_it_goes_with_losing(blind):
    cited = [{"episode": "E1", "step": 1, "quote": "cancel_order"}]
    claims = [
        {"citations": cited, "summary": "Acts blind.", "weakness": "blind", "action": "^cancel", "first": "^get_"},
        {"citations": cited, "summary": "Cancels.", "weakness": "eager", "action": "^cancel", "first": ""},
    ]
    with Scripted([json.dumps({"findings": claims})]) as server:
        result = envrig.diagnose(blind, model=server.spec, focus="acts without looking")
    assert [(f.weakness, f.losses) for f in result.findings if f.source == "model"] == [("blind", 20)]
    assert "eager" in result.warnings[0]
    assert envrig.diagnose(blind, rules=result.model_rules).causes[0].weakness == "blind"


def test_words_for_a_focus_are_refused_without_a_model(blind):
    with pytest.raises(InputError, match="not the name of a weakness"):
        envrig.diagnose(blind, focus="skips the lookup")


@pytest.fixture
def airline(shared, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    benchmark = importlib.import_module("diagnosis_airline")
    return benchmark, *benchmark.read(shared / "data/agent-logs/tau-bench-gpt-4o-airline.json.xz", 1)


def test_gpt_4os_losses_get_causes_that_fit(airline):
    benchmark, rows, log = airline
    (gold, _), (bare, _) = (benchmark.judged(rows, log, gold) for gold in (True, False))
    assert gold["fits"] >= 0.85 * gold.total()
    assert bare["false"] <= 0.15 * bare.total()


@pytest.mark.slow
@pytest.mark.parametrize("gold", [True, False])
def test_gpt_4os_episodes_get_no_cause_once_their_outcomes_are_coin_flips(airline, gold):
    benchmark, _, log = airline
    assert benchmark.blamed_by_chance(log, gold, 40) <= 2
