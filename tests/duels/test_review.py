"""`duel audit --model`, and the checks on a tournament's episodes. The scripted model shows the mechanism only."""

import json

import pytest
from authored_files import CHECKS, edited
from duels.players import model
from scripted import Scripted, error

import envrig
from envrig import Action
from envrig.cli import main

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("own_cache")]
PICKY = '''KIND = "service"
GOAL = "Set each room's heater to within 2 degrees above its minimum."
HINT = "Choose the minimum itself."
MAX_STEPS = 8


def setup(rng):
    return {"least": {"hall": rng.randint(100, 900), "attic": rng.randint(100, 900)}, "set": {}}


def tool_minimum(state, room: str) -> int:
    """The minimum of the hall or the attic."""
    return state["least"].get(room, 0)


def tool_heat(state, room: str, degrees: int) -> str:
    """Set a heater."""
    state["set"][room] = degrees
    return "set"


def test_the_rooms(state):
    assert state["set"]["hall"] == state["least"]["hall"]
    assert 0 <= state["set"]["attic"] - state["least"]["attic"] <= 5


def solve(call):
    for room in "hall", "attic":
        call("minimum", room=room)
        call("minimum", room=room)
        call("heat", room=room, degrees=call("minimum", room=room))
'''
LEAST = {"hall": 494, "attic": 876}  # on seed 0


@pytest.fixture
def file(tmp_path):
    (path := tmp_path / "picky.py").write_text(PICKY)
    return path


def reviewer(hall, attic, judge):
    """Proposes the two heaters so far above their minimums. `judge(above, hinted)` answers each check of the goal."""

    def reply(body):
        prompt = body["messages"][0]["content"]
        if prompt.startswith("You review"):
            rooms = {"hall": hall, "attic": attic}
            given = [json.dumps({"room": room, "degrees": LEAST[room] + above}) for room, above in rooms.items()]
            calls = [{"tool": "heat", "arguments": arguments} for arguments in given]
            unplayable = [{"calls": [{"tool": "cool", "arguments": "{}"}]}, {"calls": "none"}]
            return f"```json\n{json.dumps({'episodes': [*unplayable, {'idea': 'my idea', 'calls': calls}]})}\n```"
        assert not [word for word in ("def ", "my idea", "test_") if word in prompt]
        exact = all(f"degrees={least}" in prompt for least in LEAST.values())
        meets = "(no calls)" not in prompt and judge(exact, "further rules" in prompt)
        return json.dumps({"reason": "so", "success": meets})

    return reply


@pytest.mark.parametrize(
    ("script", "kinds"),
    [
        (reviewer(1, 0, lambda exact, hinted: True), ["strict_tests"]),
        (reviewer(1, 0, lambda exact, hinted: exact or not hinted), ["hidden_rule"]),
        (reviewer(0, 4, lambda exact, hinted: exact), ["lax_tests"]),
        (reviewer(9, 0, lambda exact, hinted: exact), []),
        (reviewer(0, 1, lambda exact, hinted: True), []),
    ],
    ids=["strict", "hidden rule", "lax", "rightly refused", "rightly passed"],
)
def test_a_finding_needs_a_replay_on_which_the_tests_and_a_blind_judgement_disagree(file, script, kinds):
    with Scripted(script) as server:
        audit = envrig.audit(file, model=server.spec)
    assert [fault.kind for fault in audit.faults] == kinds
    assert all([call.text for call in fault.replay] == ["set", "set"] for fault in audit.faults)
    assert audit.spending[0].calls == len(server.requests)


@pytest.mark.parametrize(
    ("script", "says"),
    [(reviewer(0, 4, lambda *_: False), "author's own solution"), (lambda _: "Looks fine.", "no list of episodes")],
)
def test_a_model_that_cannot_be_relied_on_refuses_nothing(file, script, says):
    with Scripted(script) as server:
        audit = envrig.audit(file, model=server.spec)
    assert audit.ok
    assert says in audit.warnings[-1].message


def test_the_command_reviews_only_files_that_pass_and_pays_once(file, tmp_path, capsys):
    (tmp_path / "impossible.py").write_text(edited((CHECKS, "        assert False\n")))
    with Scripted(reviewer(1, 0, lambda *_: True)) as server:
        for _ in range(2):
            assert (
                main(["duel", "audit", str(tmp_path), "--model", server.spec, f"--out={tmp_path}/run", "--json"]) == 1
            )
            assert [f["kind"] for f in json.loads(capsys.readouterr().out)["faults"]] == ["unsolvable", "strict_tests"]
    assert len(server.requests) == 5  # the proposal, the goal without and with the hint, and two controls


def test_an_outage_is_reported_for_its_file(file):
    with Scripted([error(500)]) as server:
        audit = envrig.audit(file, model=server.spec, model_options={"max_retries": 0})
    assert [fault.kind for fault in audit.faults] == ["audit_failed"]


def test_a_reviewers_fault_goes_back_to_the_author_and_is_paid_for_once(tmp_path):
    script = reviewer(1, 0, lambda *_: True)
    with Scripted(model(PICKY)) as writer, Scripted(script) as server:
        for _ in range(2):
            result = envrig.author(model=writer.spec, reviewer=server.spec, rounds=1, out=tmp_path)
            assert result.faults_after_repair == {"strict_tests": 1}
        with pytest.raises(envrig.InputError, match="reviewer"):
            envrig.author(model=writer.spec, rounds=1, out=tmp_path)
    assert "strict_tests: These calls fail" in writer.requests[-1]["messages"][-1]["content"]
    assert (len(writer.requests), len(server.requests)) == (2, 5)


def test_a_tournaments_reviewer_also_reads_the_pool(file):
    with Scripted(reviewer(1, 0, lambda *_: True)) as server:
        result = envrig.duel(solver="reference", pool=file, seeds=1, reviewer=server.spec)
    assert [environment.valid for environment in result.environments] == [False]


def heating(name, above):
    async def agent(session):
        for room in "hall", "attic":
            least = int((await session.step(Action("minimum", {"room": room}))).text)
            await session.step(Action("heat", {"room": room, "degrees": least + above}))
        await session.step(Action("submit"))

    agent.__name__ = agent.__qualname__ = name
    return agent


@pytest.mark.parametrize(("above", "kinds"), [((1, 1), ["agreed_loss"]), ((1, 2), []), ((0, 1), [])])
def test_solvers_who_agree_on_a_refused_state_are_warned_of(file, above, kinds):
    result = envrig.duel(solver=[heating("one", above[0]), heating("two", above[1])], pool=file, seeds=1)
    assert [warning.kind for warning in result.environments[0].episode_warnings] == kinds
    assert len([warning for warning in result.warnings if "agreed_loss" in warning]) == len(kinds)


def test_wins_in_under_half_of_the_solutions_calls_are_warned_of(file):
    read = '        call("minimum", room=room)\n'
    file.write_text(PICKY.replace("MAX_STEPS = 8", "MAX_STEPS = 12").replace(read * 2, read * 3))
    (warning,) = envrig.duel(solver=heating("quick", 0), pool=file, seeds=2).environments[0].episode_warnings
    assert (warning.kind, len(warning.replay)) == ("short_win", 4)
