import json
from pathlib import Path

import pytest
from authored_files import CHECKS, LOCKED, PAYS, REFUNDS, edited
from docs_examples import blocks

import envrig
from envrig.cli import main
from envrig.duels.audit import audit_source, runner
from envrig.duels.audit.constants import is_well_known
from envrig.duels.audit.solvable import solvable
from envrig.duels.pool import sound_sources

pytestmark = pytest.mark.usefixtures("own_cache")
slow = pytest.mark.slow
SOUND = sound_sources()
REFUND = 'call("refund", order_id=key)'


def kinds(findings):
    return {finding.kind for finding in findings}


def only(kind, source):
    (fault,) = audit_source(source, "file").faults
    assert fault.kind == kind, fault
    return fault


def needing(value, *changes):
    """Refunds need a code, which the solution knows."""
    return edited(
        ("order_id: str)", "order_id: str, code: str)"),
        (PAYS, f'    if code != "X7-441":\n        return "403"\n{PAYS}'),
        (REFUND, f'call("refund", order_id=key, code={value})'),
        *changes,
    )


@pytest.mark.parametrize(
    ("source", "says"),
    [
        ("", "KIND is missing"),
        (f"```python\n{REFUNDS}```", "without Markdown fences"),
        (edited(("MAX_STEPS = 8", "MAX_STEPS = 0")), "MAX_STEPS is 0"),
        (edited(("order_id: str", "order_id")), "`order_id` has no type"),
        (edited(("def solve(", "def answer(")), "Define `solve(call)`"),
        (edited(("def test_", "def check_")), "test_NAME(state)"),
        (edited(("tool_refund", "tool_submit")), "`submit` is built in"),
        (f"import sqlite3\n{REFUNDS}", "sql(query, params) is predefined"),
        (f"{REFUNDS}\nsql('select 1')", "sql() is called at the top level"),
        (REFUNDS + "#" * 50_000, "more than 50,000 characters"),
    ],
    ids=lambda value: value if 0 < len(value) < 40 else "",
)
def test_a_malformed_file_is_invalid_and_told_what_to_write(source, says):
    assert says in only("invalid", source).message


def test_a_file_cannot_reach_the_hosts_files(tmp_path):
    target = tmp_path / "written"
    only("invalid", f"open({str(target)!r}, 'w').write('x')\n{REFUNDS}")
    assert not target.exists()


@slow
def test_the_command_names_the_call_after_which_nothing_succeeds_as_the_manual_shows(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("refunds.py").write_text(LOCKED)
    assert main(["duel", "audit", "refunds.py"]) == 1
    printed = " ".join(capsys.readouterr().out.split())
    (shown,) = blocks("docs/guides/duels.md", "text")
    assert all(" ".join(part.split()) in printed for part in shown.split("…"))

    assert main(["duel", "audit", ".", "--json"]) == 1
    result = json.loads(capsys.readouterr().out)
    (fault,) = result["faults"]
    assert (result["ok"], fault["kind"], fault["file"], fault["seed"]) == (False, "unsolvable", "refunds.py", 0)
    assert [call["text"] for call in fault["replay"][1:]] == ["200 refunded", "423 locked"]


@slow
def test_the_cases_get_their_verdicts(shared):
    audits = {file.stem: envrig.audit(file) for file in (shared / "cases/duels").glob("*.py")}
    (fault,) = audits.pop("payments_lock_never_released").faults
    assert fault.kind == "unsolvable"
    assert "After call 2, charge(" in fault.message
    assert "no charge succeeds" in fault.message
    assert {name: audit.faults + audit.warnings for name, audit in audits.items()} == dict.fromkeys(
        ["customers", "payments", "rollback"], ()
    )


@slow
@pytest.mark.parametrize("name", SOUND)
def test_a_bundled_environment_passes_without_a_warning(name):
    audit = envrig.audit(f"sound/{name}")
    assert (audit.faults, audit.warnings) == ((), ())
    assert audit.seeds >= 50


@slow
def test_a_tool_that_raises_on_an_unknown_id_crashes_with_the_shortest_replay():
    fault = only("crash", edited(('if order_id not in state["orders"]', "if False")))
    assert "KeyError" in fault.message
    assert "line 22" in fault.message
    assert [call.action.tool for call in fault.replay] == ["refund"]


@slow
@pytest.mark.parametrize(
    "line",
    [
        'max([1, 2], key=lambda n: len(call("list_orders")))',
        'list(map(str.split, ["a b"]))',
        "any(1 / n for n in (1, 0))",
        "import heapq",
        "del call",
    ],
)
def test_what_monty_lacks_is_unsupported_and_nothing_else(line):
    source = edited(("def solve(call):\n", f"def solve(call):\n    {line}\n"))
    assert [fault.kind for fault in audit_source(source, "file", "monty").faults] == ["unsupported"]


@pytest.mark.parametrize("line", ["import numpy", "'a'.splitt()", "undefined_name", "1 < 'a'"])
def test_an_authors_own_error_is_no_gap_in_monty(line):
    assert kinds(audit_source(f"{line}\n{REFUNDS}", "file", "monty").faults) == {"invalid"}


def test_a_check_that_crashes_is_reported_and_the_others_still_run():
    def broken(_runner):
        raise KeyError("oops")

    audit = audit_source(edited((PAYS, "")), "file", checks=(broken, solvable))
    assert [fault.kind for fault in audit.faults] == ["unsolvable"]
    assert audit.warnings[0].kind == "partly_audited"
    assert "`broken` failed inside envrig" in audit.warnings[0].message


@pytest.mark.parametrize("number", ["0.3048", "2.54", "3.28", "1609", "0.4536", "273.15", "1e-06", "5280", "429"])
def test_a_well_known_constant_is_no_secret(number):
    assert is_well_known(number)


@pytest.mark.parametrize("number", ["35", "441", "750", "1250", "0.85", "17.5", "4417", "305"])
def test_an_ordinary_amount_is_not_well_known(number):
    assert not is_well_known(number)


@slow
def test_a_tool_that_gives_out_when_it_is_called_again_and_again_crashes():
    fault = only("crash", edited((PAYS, f'{PAYS}    assert state["orders"][order_id]["refunds"] < 6\n')))
    assert len(fault.replay) == 6


@slow
def test_an_endless_loop_is_a_crash():
    assert "time limit" in only("crash", edited((PAYS, "    while True:\n        pass\n"))).message


@slow
def test_slow_code_is_warned_of_and_then_refused_but_a_slow_machine_gets_more_time(monkeypatch):
    monkeypatch.setattr(runner, "SOFT_LIMIT_SECONDS", 1e-6)
    hurried = audit_source(f"{REFUNDS}# in a hurry", "file")
    assert (hurried.ok, kinds(hurried.warnings)) == (True, {"partly_audited"})
    monkeypatch.setattr(runner, "MAX_SECONDS", 2e-6)
    assert "too slow" in only("crash", f"{REFUNDS}# on a quick machine").message
    monkeypatch.setattr(runner, "slowness", lambda: 1e12)
    unhurried = audit_source(f"{REFUNDS}# on a slow one", "file")
    assert unhurried.faults + unhurried.warnings == ()


@slow
def test_a_seed_on_which_the_solution_loses_or_idling_wins_is_found():
    rare = edited(
        ('{"orders": orders}', '{"orders": orders, "luck": rng.randrange(15)}'),
        (PAYS, f'    if state["luck"] == 0:\n        return "503"\n{PAYS}'),
        (CHECKS, f'        if state["luck"] != 1:\n    {CHECKS}'),
    )
    faults = {fault.kind: fault for fault in audit_source(rare, "file").faults}
    assert faults.keys() == {"unsolvable", "trivial"}
    assert faults["unsolvable"].replay[-1].text == "503"
    assert "Submitting at once" in faults["trivial"].message


@slow
def test_random_play_wins_with_ids_that_a_tool_showed_it():
    lenient = edited((CHECKS, '        assert sum([o["refunds"] for o in state["orders"].values()]) > 1\n'))
    trivial = audit_source(lenient, "file").faults[0]
    assert trivial.kind == "trivial"
    assert "200 refunded" in [call.text for call in trivial.replay]


@slow
@pytest.mark.parametrize(
    "change",
    [("rng.sample(", "random.sample("), ('"200 refunded"', 'f"200 refunded {datetime.now()}"')],
    ids=["random", "clock"],
)
def test_chance_that_is_not_the_seeds_is_nondeterministic(change):
    assert only("nondeterministic", f"import random\nfrom datetime import datetime\n{edited(change)}").replay


@slow
@pytest.mark.parametrize(
    ("source", "says"),
    [
        (needing('"144-7X"[::-1]', ("already.", "already. Use X7-441.")), "only HINT gives it"),
        (edited((", `lsof`", ""), (" | lsof", ""), source=SOUND["disk"]), "'lsof'"),
        (REFUNDS + '    sql("select 1")\n', "solve calls sql()"),
    ],
    ids=["pieced together", "a command that only reads", "the database"],
)
def test_a_solution_that_knows_more_than_a_solver_is_secret(source, says):
    assert says in only("secret", source).message


@slow
def test_a_value_is_no_secret_if_a_tool_that_solve_does_not_call_shows_it():
    policy = 'def tool_policy(state) -> str:\n    """Rules."""\n    return "code X7-441"\n'
    assert audit_source(needing('"X7-441"') + policy, "file").faults == ()


@slow
@pytest.mark.parametrize(
    ("source", "says"),
    [
        (edited(("== int(", ">= int(")), "is made twice"),
        (edited(("def test_other_files", "def other_files"), source=SOUND["disk"]), "is made as well"),
        (edited(("def test_the_rules", "def the_rules"), source=SOUND["firewall"]), "is left out"),
    ],
    ids=["once", "no other", "a step"],
)
def test_tests_that_miss_part_of_the_goal_are_warned_of(source, says):
    warnings = audit_source(source, "file").warnings
    assert any(w.kind == "weak_tests" and says in w.message and w.replay for w in warnings), warnings


@slow
def test_state_that_the_goal_names_and_no_test_reads_is_warned_of(shared):
    rollback = (shared / "cases/duels/rollback.py").read_text()
    audit = audit_source(edited(("def test_automatic", "def automatic"), source=rollback), "file")
    assert any("state['auto']" in w.message and w.replay[-1].text == "ok" for w in audit.warnings), audit


@slow
def test_a_hint_that_holds_the_answer_is_warned_of_but_not_refused():
    audit = audit_source(edited(("already.", "already. Refund ord-876.")), "file")
    assert (audit.ok, kinds(audit.warnings)) == (True, {"hint_leak"})
