"""The files in cases/ are model-written and sound. Each test breaks one in a way that a strong author might."""

from pathlib import Path

import pytest
from authored_files import edited

import envrig
from envrig.duels.audit import audit_source
from envrig.duels.audit.run import near_misses, shortcuts_and_leaks, solvable
from envrig.envs.authored import Program
from envrig.envs.authored.world import World

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("own_cache", "cpython")]
CASES = {file.stem: file.read_text() for file in (Path(__file__).parent / "cases").glob("*.py")}
EXACT = 'assert state["paid"] == {key: cents for key, cents in state["owed"].items() if cents}'
UNDONE = 'assert state["undone"] == [state["cause"]]'
FINES = 'assert dict(sql("select id, fine from loan")) == state["fines"]'
FINE = "        fines[key] = 35 * sum(due + timedelta(day + 1) not in closed for day in range(late))\n"
PAYS = '    state["paid"][invoice] ='
LISTED = '{"status": Status.PAID.value}'
SHOW = '        case ["ca", "publish"]:'
CLOSURES = '    sql("create table closure(day text)")\n'
LATE = 'assert not sql("select 1 from loan where returned > due and fine % 35 + (fine = 0)")'


def tool(name, body, parameters=""):
    return "def test_", f'def tool_{name}(state{parameters}) -> str:\n    """Does that."""\n    {body}\n\n\ndef test_'


MIGRATE = '    if verb == "history":'
CAP_ONLY = ('            call("report", excess=excess)\n', ""), ("def test_the_report", "def the_report")
UNSORTED = 'sorted(state["wells"])', 'list(state["wells"])'
SOONEST = 'assert state["given"][key] == soonest(state["couriers"], shop)'
GIVES = '    state["given"][order] ='
WELL = 'state["wells"].get(well, {})'
SHORTCUTS = {
    "always listed last": ("wells", *CAP_ONLY, UNSORTED),
    "always the extreme of one field": (
        "wells",
        *CAP_ONLY,
        ("randint(100, 900)", "randint(100, 200) + 500 * (n == 5)"),
    ),
    "any candidate will do": ("couriers", (SOONEST, 'assert key in state["given"]')),
    "every id in one text": (
        "wells",
        *CAP_ONLY,
        ('state["capped"] == [state["foul"]]', 'state["foul"] in state["capped"][-1]'),
    ),
    "a write that refuses wrong candidates": (
        "couriers",
        (GIVES, f'    if courier != state["best"][order]:\n        return "declined"\n{GIVES}'),
    ),
    "a check after each try": (
        "wells",
        *CAP_ONLY,
        ('state["capped"].append(well)', 'state["capped"] = [well]'),
        tool("water", 'return "clean" if state["foul"] in state["capped"] else "dirty"'),
    ),
    "a limit that can be raised": (
        "wells",
        *CAP_ONLY,
        ('== [state["foul"]]', '== [k for k, w in state["wells"].items() if sum(w["samples"]) > w["limit"]]'),
        tool("edit", f"return str({WELL}.update(fields))", ", well: str, fields: dict"),
    ),
    "round after round": (
        "migrations",
        ('state["corrupt"] = True', 'return "blocked"'),
        ("STEPS = 20", "STEPS = 45"),
        ('        state["applied"].a', '        if args[0] not in state["applied"]:\n            state["applied"].a'),
    ),
    "closing the ticket alone": ("refund_ticket", ("def test_refunds", "def refunds")),
    "every record": ("certificates", ('== state["doomed"]', 'and set(state["doomed"]) <= set(state["published"])')),
    "a large amount": (
        "invoices",
        (EXACT, 'assert all(state["paid"].get(k, 0) >= c for k, c in state["owed"].items())'),
    ),
    "each in turn": (
        "outage",
        (
            '    state["undone"].a',
            '    if deploy != state["cause"]:\n        return "no effect"\n    state["undone"].a',
        ),
    ),
    "the last call alone": ("outage", (UNDONE, 'assert len(state["undone"]) < 2')),
    "an emptied table": (
        "fines",
        (FINES, 'assert all(state["fines"][k] == f for k, f in sql("select id, fine from loan"))'),
    ),
    "a column set to one value": ("fines", (FINES, LATE + '\n    assert len(sql("select 1 from loan")) == 7')),
    "a purge": (
        "invoices",
        (EXACT, 'assert all(state["paid"].get(k, 0) == state["owed"][k] for k in state["invoices"])'),
        tool("void", 'return str(state["invoices"].pop(invoice, None) is not None)', ", invoice: str"),
    ),
    "a trap that never bites": (
        "certificates",
        ('for s in state["issuers"])])', 'for s in state["doomed"])])'),
    ),
}
LEAKS = {
    "a score that solve does not use": (
        "wells",
        *CAP_ONLY,
        (WELL, f'{WELL} | {{"score": len(well) + sum(map(ord, well)) % 40 + 60 * (well == state["foul"])}}'),
    ),
    "a mark in the id": ("wells", *CAP_ONLY, ('f"w{number}"', 'f"w{number}" + "-b" * (n == 5)')),
    "a flag that solve does not use": ("wells", *CAP_ONLY, (WELL, f'{WELL} | {{"potable": well != state["foul"]}}')),
    "an amount in a lookup": ("wells", (WELL, f'{WELL} | {{"margin": state["excess"] * (well == state["foul"])}}')),
    "an amount with its unit": ("wells", tool("log", "return f\"over by {state['excess']}mg\"")),
    "a field to copy": ("couriers", ('"shop": shop}', '"shop": shop, "usual": state["best"][key]}')),
    "a difference in the confirmation": ("wells", ('"filed"', "f\"filed ({excess - state['excess']})\"")),
    "an error for too large an amount": (
        "wells",
        ('"filed"', "f\"at most {state['excess']}\" if excess > 500 else 'filed'"),
    ),
    "too high and too low": (
        "wells",
        ('"filed"', '"high" if excess > state["excess"] else "low" if excess < state["excess"] else "filed"'),
    ),
    "an order": ("migrations", (MIGRATE, f'    if verb == "plan":\n        return str(state["order"])\n{MIGRATE}')),
    "a line of the ticket": ("refund_ticket", ('no gift."', """no gift. Triage: {' '.join(state['due'])}\"""")),
    "a field of the listing": ("invoices", (LISTED, '{"adjustment": state["owed"][invoice.id]}')),
    "an error message": (
        "invoices",
        (
            PAYS,
            f'    if cents != (due := state["owed"][invoice]):\n        return f"not {{due}}"\n{PAYS}',
        ),
    ),
    "a preview of one record": (
        "invoices",
        tool("preview", "return f\"${state['owed'].get(invoice, 0) / 100:.2f}\"", ", invoice: str"),
    ),
    "a hidden file": ("certificates", ('"umask 077"', '"umask 077", ".todo": " ".join([child, leaf, crossed])')),
    "a mark in the listing": (
        "certificates",
        ('else "valid"', 'else "tainted" if serial in state["doomed"] else "valid"'),
    ),
    "a check of one record": (
        "certificates",
        (
            SHOW,
            f'        case ["ca", "check", s]:\n            return "bad" if s in state["doomed"] else "good"\n{SHOW}',
        ),
        ("| ca publish", "| ca check SERIAL | ca publish"),
    ),
    "a dump of the state": ("outage", tool("diagnostics", "return str(state)")),
    "a table": (
        "fines",
        (CLOSURES, f'{CLOSURES}    sql("create table nightly(loan, amount)")\n'),
        (FINE, f'{FINE}        sql("insert into nightly values (?, ?)", [key, fines[key]])\n'),
    ),
    "a tool beside the database": ("fines", tool("report", 'return str(state["fines"])')),
}
SOUND = {
    "a field that repeats the only one that solve uses": (
        "wells",
        *CAP_ONLY,
        (WELL, f'{WELL} | {{"over": well == state["foul"], "potable": well != state["foul"]}}'),
        ('(excess := sum(well["samples"]) - well["limit"]) > 0', 'well["over"]'),
    ),
    "nothing but a choice": ("wells", *CAP_ONLY),
    "the answer is always the runner-up": (
        "wells",
        *CAP_ONLY,
        ("randint(100, 900)", "randint(100, 200) + 500 * (n == 5) + 900 * (n == 4)"),
    ),
    "a rule that fits the first seeds alone": (
        "wells",
        *CAP_ONLY,
        (
            "    wells, excess =",
            "    early = rng.random() in [type(rng)(seed).random() for seed in range(8)]\n    wells, excess =",
        ),
        ('"reported": None', '"early": early'),
        ('sorted(state["wells"])', '(list if state["early"] else sorted)(state["wells"])'),
    ),
    "too few steps to try every candidate": (
        "couriers",
        (GIVES, f'    if courier != state["best"][order]:\n        return "declined"\n{GIVES}'),
        ("= 24", "= 9"),
    ),
    "values copied from a table and from a memo": ("archive",),
    "a solver is told part of the answer twice": ("settlement",),
    "too few steps to try every order": ("migrations", ('state["corrupt"] = True', 'return "no"'), ("= 20", "= 14")),
    "an amount in another unit": (
        "refund_ticket",
        ("**o}", '**o, "cents": f"${o[\'cents\'] / 100:.2f}"}'),
        ('cents=o["cents"]', 'cents=round(float(o["cents"][1:]) * 100)'),
        tool("receipt", 'return str(state["orders"].get(order, {}).get("cents"))', ", order: str"),
    ),
}


def changed(name, *changes):
    source = CASES[name]
    for old, new in changes:
        assert old in source, old
        source = source.replace(old, new, 1)
    return source


def faults(name, *changes):
    return audit_source(changed(name, *changes), name, checks=(solvable, near_misses, shortcuts_and_leaks)).faults


@pytest.mark.parametrize("how", SOUND)
def test_a_sound_file_that_resembles_a_broken_one_is_not_accused(how):
    assert faults(*SOUND[how]) == ()


@pytest.mark.parametrize("name", [name for name in CASES if name not in ("archive", "settlement")])
def test_a_sound_file_in_ordinary_python_passes(name):
    assert audit_source(CASES[name], name).faults == ()


@pytest.mark.parametrize(
    ("kind", "how"), [*(("shortcut", how) for how in SHORTCUTS), *(("leak", how) for how in LEAKS)]
)
def test_the_fault_is_found_and_its_replay_wins(kind, how):
    found = faults(*(SHORTCUTS | LEAKS)[how])
    (fault,) = [fault for fault in found if fault.kind == kind]
    with World(Program.of(changed(*(SHORTCUTS | LEAKS)[how]), "file"), fault.seed) as world:
        assert [world.call(call.action) for call in fault.replay] == list(fault.replay)
        assert not world.judge()


def test_a_near_miss_that_passes_is_a_fault():
    (fault,) = [f for f in faults("invoices", (EXACT, 'assert state["paid"]')) if f.kind == "lax_tests"]
    assert "near_miss_credits_one_invoice passes every test on 12 of 12" in fault.message
    assert fault.replay[-1].action.args["cents"] == 1


def test_a_near_miss_that_raises_only_warns():
    source = edited(("next(pages(call))", "pages(call)"), source=CASES["invoices"])
    audit = audit_source(source, "file", checks=(solvable, near_misses))
    assert audit.ok
    assert "shows nothing about the tests" in audit.warnings[0].message


def test_the_realistic_cases_get_their_verdicts(shared):
    folder = shared / "cases/duels-realistic"
    assert [envrig.audit(file).faults for file in folder.glob("sound_*")] == [(), (), ()]
    (shortcut,), (leak,) = (envrig.audit(folder / f"broken_{n}.py").faults for n in ("shortcut_passes", "answer_leaks"))
    assert (shortcut.kind, shortcut.replay[-1].text) == ("shortcut", "9 quarantined")
    assert (leak.kind, leak.replay[0].action.args) == ("leak", {"command": "status"})
