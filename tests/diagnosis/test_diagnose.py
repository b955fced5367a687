import json
import re
from dataclasses import asdict, replace

import pytest

from envrig.core.episode import InvalidTurn, Step, Stop
from envrig.core.types import Action, Observation, as_action
from envrig.diagnosis import WEAKNESSES, Analysis, Finding, diagnose, exposure, focus_on
from envrig.envs.house import House
from envrig.harness.kit.patterns import matches

TASK, OTHER = [task for task in House().tasks("train") if task.startswith("wash") and "large" in task][:2]


def solution(task):
    house = House()
    house.reset(task, 0)
    return house.solution()


WIN = solution(TASK)
WASH = next(index for index, command in enumerate(WIN) if command.startswith("wash"))
HIDE = [*WIN[: WASH - 1], "go to stove", f"put {WIN[WASH].split()[1]} on stove", "go to sink"]
REFERENCES = {TASK: [*map(as_action, WIN)]}


def kit(name, **params):
    return {"contract": {"kit": name, "params": params}}


def stage(actions):
    return {"stage": {"actions": actions}}


def found(episodes, references=REFERENCES):
    return diagnose({f"e{number}": episode for number, episode in enumerate(episodes)}, references)


async def searcher(session):
    """Looks at places in turn until it sees the thing, and knows the way from there. It retries once."""
    places = [choice for choice in session.observation.choices if choice.startswith("go to")]
    places.sort(key=lambda walk: walk != WIN[0])
    while not session.done:
        command = (await session.privileged.solution())[0]
        if command.startswith("go to") and places and session._play.env.state()["holding"] is None:
            command = places.pop(0)
        if (await session.step(command)).text == "That did not work this time.":
            await session.step(command)


class TestFindings:
    def test_a_skipped_step_names_both_actions_in_patterns_that_the_kit_takes(self, play):
        (top, *_) = found(play("house", TASK, WIN[:WASH] + WIN[WASH + 1 :]))
        assert (top.weakness, top.losses, top.evidence[0].step) == ("skipped_prerequisite", 1, len(WIN) - 1)
        assert [command for command in WIN if matches(top.action, command)] == WIN[-1:]
        assert [command for command in WIN if matches(top.first, command)] == [WIN[WASH]]
        assert json.loads(json.dumps(asdict(top)))["evidence"][0]["task"] == TASK

    def test_a_loop_ranks_above_the_running_out_that_it_causes(self, play):
        findings = found(play("house", TASK, ["look"] * 30))
        assert [(f.weakness, f.losses, f.count) for f in findings[:1]] == [("loops", 1, 29)]
        assert findings[-1].weakness == "out_of_steps"

    def test_losses_outrank_wasted_steps(self, play):
        wasteful = play("house", TASK, [f"fly {n}" for n in range(12)] + WIN, count=4)
        findings = found(wasteful + play("house", TASK, WIN[:WASH]), {})
        assert [(f.weakness, f.losses, f.wasted_steps) for f in findings[:2]] == [
            ("stops_early", 1, 0),
            ("refused_actions", 0, 48),
        ]

    def test_clean_wins_and_no_episodes_give_nothing(self, play):
        assert found(play("house", TASK, WIN, count=5)) == found([]) == []

    def test_errors_and_parser_slips_are_no_weakness(self, play):
        (looping,), (win,) = play("house", TASK, ["look"] * 30), play("house", TASK, WIN)
        broken = replace(looping, stop=Stop.ERROR, verdict=None, error="The server went away.")
        slips = (Step(None, Observation("Say that again."), slip=InvalidTurn.PARSER),) * 5
        assert found([broken, replace(win, steps=slips + win.steps)]) == []
        unreadable = tuple(replace(step, slip=InvalidTurn.FORMAT) for step in slips)
        assert [(f.weakness, f.count) for f in found([replace(win, steps=unreadable + win.steps)])] == [
            ("refused_actions", 5)
        ]

    def test_what_a_stage_played_is_done(self, play):
        (top, *_) = found(play("house", TASK, ["look"], stage(WIN[: WASH + 1])))
        assert (top.weakness, re.search(top.action, WIN[-1]) is not None) == ("stops_early", True)

    def test_what_a_stage_took_only_to_hide_is_not_done(self, play):
        (top, *_) = found(play("house", TASK, ["look"], stage(HIDE)))
        assert re.search(top.action, WIN[WASH - 2])

    def test_a_dropped_second_leg_is_stopping_early(self, play):
        episodes = play("house", TASK, [*WIN, *solution(OTHER)[:2]], {"chain": {"then": [{"task": OTHER}]}})
        references = {**REFERENCES, OTHER: solution(OTHER)}
        (cause,) = Analysis({"e": episodes[0]}, references, legs=[OTHER]).causes
        assert (cause.weakness, cause.leg, cause.step) == ("stops_early", 1, len(WIN) + 2)
        assert re.search(cause.action, solution(OTHER)[cause.reference_index])
        assert Analysis({"e": episodes[0]}, REFERENCES).causes[0].weakness == "unexplained"

    def test_a_block_for_want_of_a_step_is_not_a_missing_retry(self, play):
        guard = kit("require_before", action="^put", first="^wash", message="It is dirty.")
        assert found(play("house", TASK, WIN[:WASH] + WIN[WASH + 1 :], guard))[0].weakness == "skipped_prerequisite"
        flaky = kit("fail_first_try", pattern="^put", message="It slips.")
        assert found(play("house", TASK, WIN, flaky))[0].weakness == "no_retry"
        assert found(play("house", TASK, WIN + WIN[-1:], flaky)) == []

    @pytest.mark.parametrize(
        ("weakness", "words", "action", "first"),
        [
            ("no_retry", "does not retry", "refund", None),
            ("skipped_prerequisite", "skips a check", "refund", "verify_identity"),
            ("stops_early", "drops the rest of the request", "refund", None),
        ],
    )
    def test_an_agent_that_never_wins_at_a_desk_is_diagnosed_from_one_demonstration(
        self, play, planted, weakness, words, action, first
    ):
        desk = planted.Desk()
        task = next(t for t in desk.tasks("train") if desk.reset(t, 0) and {k for k, _ in desk._wanted} == {"refund"})
        flaky = [kit("fail_first_try", pattern="^refund", message=planted.FLAKY)] * (weakness == "no_retry")
        episodes = play(planted.Desk, task, planted.clerk(weakness), *flaky, count=5)
        (top, *_) = found(episodes, {task: planted.reference(desk)})
        assert (top.weakness, top.losses) == (weakness, 5)
        assert words in top.summary
        assert (top.action, top.first) == (rf"^{action}\(", first and rf"^{first}\(")

    def test_odd_actions_stay_text(self, play):
        odd = ["", "   ", "(a+)+$ [", "ünï ✓", Action("do", {"text": ["x"]}), Action("a|b", {"k": {"n": None}})]
        for action in odd:
            for finding in found(play("house", TASK, [action] * 4)):
                assert finding.weakness != "loops" or matches(finding.action, str(action))


class TestOccasions:
    @pytest.mark.parametrize(
        ("weakness", "agent", "component"),
        [
            ("no_retry", WIN, kit("fail_first_try", pattern="^take")),
            ("no_retry", searcher, kit("fail_first_try", pattern="^take")),
            ("skipped_prerequisite", WIN, kit("require_before", action="^take", first="^look")),
            ("unchecked_finish", WIN, kit("require_before", action="^put", first="^look")),
            ("loops", ["look"] * 4 + WIN, kit("refuse_repeats")),
            ("refused_actions", WIN, kit("thin_choices", share=0.8)),
            ("wandering", searcher, stage(HIDE)),
            ("stops_early", WIN, {"chain": {"then": [{"task": OTHER}]}}),
            ("out_of_steps", WIN + solution(OTHER), {"chain": {"then": [{"task": OTHER}]}}),
            ("parting_point", WIN[-2:-1], stage(WIN[: WASH + 1])),
        ],
    )
    def test_a_harness_aimed_at_a_weakness_tests_it_more(self, play, weakness, agent, component):
        before, after = play("house", TASK, agent), play("house", TASK, agent, component)
        assert exposure(Finding(weakness), after, REFERENCES) > exposure(Finding(weakness), before, REFERENCES)

    @pytest.mark.parametrize("planted_weakness", [None, *list(WEAKNESSES)[:9]])
    def test_a_budget_cut_tests_no_weakness_more(self, play, planted, planted_weakness):
        agent = planted.player(planted_weakness)
        before = play("house", TASK, agent, count=6)
        findings = [*map(Finding, WEAKNESSES), *found(before)]
        for steps in (3, 5, 12):
            after = play("house", TASK, agent, kit("step_budget", steps=steps), count=6)
            raised = [f for f in findings if exposure(f, after, REFERENCES) > exposure(f, before, REFERENCES)]
            assert not raised

    def test_a_hint_that_gets_the_agent_to_the_second_request_tests_it_more(self, play, planted):
        async def agent(session):
            await planted.clerk(None if "two things" in session.observation.text else "stops_early")(session)

        (desk := planted.Desk()).reset("train-0", 0)
        references = {"train-0": planted.reference(desk)}
        before = play(planted.Desk, "train-0", agent, count=8)
        after = play(planted.Desk, "train-0", agent, kit("hint", text="I need two things.", share=0.5), count=8)
        for finding in (Finding("stops_early"), found(before, references)[0]):
            assert exposure(finding, after, references) > exposure(finding, before, references)

    def test_a_step_that_a_stage_makes_is_no_test_and_a_finding_carries_over_to_other_tasks(self, play):
        theirs = solution(OTHER)
        wash = next(index for index, command in enumerate(theirs) if command.startswith("wash"))
        finding = next(
            f for f in found(play("house", OTHER, theirs[:wash]), {OTHER: theirs}) if f.weakness == "parting_point"
        )
        counts = [
            exposure(finding, play("house", TASK, ["look"], stage(WIN[:length])), REFERENCES)
            for length in (1, WASH, WASH + 1)
        ]
        assert counts == [0, 1, 0]


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("no_retry", ["no_retry"]),
        (" Wrong Arguments, false-claim", ["wrong_arguments", "false_claim"]),
        ("submits without running tests", ["unchecked_finish"]),
        ("refunds the wrong amount without checking", []),
        ("loops, sometimes", []),
        ("", []),
    ],
)
def test_a_focus_is_an_exact_name_and_never_a_guess(text, names):
    assert focus_on(text) == names
