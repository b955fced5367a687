import pytest
from certify.builders import (
    FINISH,
    MUG,
    REFUND,
    SOLUTION,
    WIN,
    Desk,
    chain,
    check,
    code,
    desk,
    house,
    kinds,
    kit,
    play,
    stage,
)


def only(result, kind):
    assert kinds(result) == [kind], result.faults
    assert (result.witness, result.certificate) == (None, None)
    return result.faults[0].message


def on(command, answer):
    return code(f"""
        def filter_action(action, ctx):
            if {command}:
                return {answer}
            return action
    """)


@pytest.mark.parametrize(
    ("harness", "named"),
    [
        (house(code("def filter_action(action, ctx:")), "line 1"),
        (house(code("def filter_actions(action, ctx):\n    return action")), "filter_actions"),
        (house(code("import heapq\ndef filter_action(action, ctx):\n    return action")), "heapq"),
        (house(code("def filter_observation(obs, ctx):\n    obs.done = True\n    return obs")), "no effect"),
        (house(stage({"tool": "fly"})), "fly"),
        (house(stage({"tool": "do", "args": {"text": 3}})), "text"),
        (house(stage("go to drawer"), witness=[{"tool": "fly"}]), "witness"),
        (house(chain(kit("blok", pattern="x"))), "leg 2"),
        (house(kit("fail_first_try", share="often")), "share"),
    ],
)
def test_what_cannot_run_is_invalid(harness, named):
    result = check(harness)
    assert set(kinds(result)) == {"invalid"}
    assert named in result.faults[0].message


@pytest.mark.parametrize("body", ["return 3", "pass", "return nothing", 'return ctx.memory["unset"]'])
def test_a_hook_that_can_be_seen_to_go_wrong_is_a_crash(body):
    only(check(house(code(f"def filter_action(action, ctx):\n    {body}"))), "crash")


def test_a_crash_off_the_witnesss_path_is_found():
    assert "IndexError" in only(
        check(house(on('action.args["text"] == "chill pear"', 'action.args["text"].split()[5]'))), "crash"
    )


def test_a_hook_that_expects_one_tool_crashes_on_the_others():
    only(check(desk(on('action.args["ticket"] == "T2"', 'Block("No.")'), witness=WIN), Desk), "crash")


def test_a_refused_stage_action_fails_the_stage():
    assert "open drawer" in only(check(house(stage("open drawer"))), "stage_failed")


def test_a_stage_that_ends_the_episode_unsolved_fails():
    only(check(desk(stage(FINISH)), Desk), "stage_failed")


def test_a_stage_that_solves_the_task_is_refused():
    only(check(house(stage(*SOLUTION))), "trivial")
    only(check(desk(stage(REFUND)), Desk), "trivial")


def test_a_stage_that_solves_one_leg_is_refused():
    harness = desk(chain(stage(REFUND), task="T1"), witness=[REFUND, FINISH, FINISH])
    assert "trivial" in kinds(check(harness, Desk))


def test_a_then_that_wins_is_trivial():
    finishes = code("""
        def modify_transition(action, obs, ctx):
            if action.args["text"] == "go to desk" and ctx.state["holding"] == "bowl":
                return Then([Action("do", {"text": "put bowl on desk"})])
            return obs
    """)
    assert "put bowl on desk" in only(check(house(finishes)), "trivial")


@pytest.mark.slow
def test_a_rewrite_that_wins_is_trivial_though_the_witness_does_without_it():
    magic = on('action.args["text"] == "abracadabra"', 'Action("do", {"text": "put bowl on desk"})')
    assert "trivial" in kinds(check(house(magic, witness=SOLUTION)))


def test_the_winning_move_is_the_one_that_turns_the_verdict():
    def after(tool, then):
        hook = f"""
            def modify_transition(action, obs, ctx):
                return Then([Action({then.tool!r}, {then.args!r})]) if action.tool == {tool!r} else obs
        """
        return check(desk(code(hook), witness=WIN), Desk)

    assert after("refund", FINISH).ok
    only(after("look_up", REFUND), "trivial")


@pytest.mark.parametrize("joint", ["; ", ", then ", "\n"])
def test_a_hint_that_can_be_copied_is_trivial(joint):
    hint = kit("hint", text="Do this: " + joint.join(SOLUTION) + ".")
    assert "copying" in only(check(house(hint)), "trivial")
    assert "copying" in only(check(house(hint, kit("withhold_choices"))), "trivial")


def test_a_hint_of_tool_calls_that_can_be_copied_is_trivial():
    only(check(desk(kit("hint", text=f"Call {REFUND}."), witness=WIN), Desk), "trivial")


def test_a_hint_that_leaves_work_is_accepted():
    assert check(house(kit("hint", text="The bowl is in the drawer."))).ok


def test_choices_thinned_to_the_solution_are_trivial():
    harness = house(stage(*SOLUTION[:4]), kit("thin_choices", share=1, keep=SOLUTION[4:]))
    only(check(harness), "trivial")


def test_the_certificate_has_the_best_blind_rate():
    near = check(house(stage(*SOLUTION[:4]))).certificate.blind_rate
    far = check(house(stage("go to sink"), task=MUG)).certificate.blind_rate
    assert far == 0 < near < 0.9


@pytest.mark.parametrize(
    "idle",
    [
        stage(),
        stage("look"),
        stage("go to drawer", length=0),
        chain(legs=0),
        kit("block", pattern="^fly"),
        kit("step_budget", steps=30),
        kit("fail_first_try", share=0),
        kit("shorten", chars=10_000),
        pytest.param(on('action.args["text"] == "fly to the moon"', 'Block("No.")'), marks=pytest.mark.slow),
        pytest.param(on("ctx.random.random() < 0", 'Block("No.")'), marks=pytest.mark.slow),
    ],
)
def test_a_component_that_changes_nothing_is_inert(idle):
    assert "component 2" in only(check(house(kit("fail_first_try", pattern="^take"), idle)), "inert")


def test_an_inert_component_of_a_leg_is_found():
    assert "leg 2, component 1" in only(check(house(chain(kit("block", pattern="^fly")))), "inert")


@pytest.mark.slow
def test_of_two_contracts_that_do_the_same_one_is_inert():
    only(check(house(kit("block", pattern="^look"), kit("block", pattern="^look"))), "inert")


@pytest.mark.parametrize(
    "quiet",
    [
        kit("step_budget", steps=29),
        kit("require_before", action="^put bowl on desk", first="^open drawer"),
        kit("refuse_repeats", pattern="^take bowl"),
        kit("block", pattern="^chill pear"),
        kit("fail_first_try", pattern="^put bowl on desk", share=0.001),
        kit("hint", text="Mind the drawer.", share=0.001),
        on('action.args["text"] == "open drawer" and ctx.random.random() < 0.001', 'Block("Stuck.")'),
    ],
)
def test_a_component_that_the_witness_does_not_meet_is_not_inert(quiet):
    assert check(house(quiet)).faults == ()


def doomed(chance):
    return code(f"""
        def filter_action(action, ctx):
            if "doomed" not in ctx.memory:
                ctx.memory["doomed"] = ctx.random.random() < {chance}
            if ctx.memory["doomed"] and action.args["text"].startswith("take"):
                return Block("Glued down.")
            return action
    """)


@pytest.mark.slow
@pytest.mark.parametrize("chance", [0.2, *(pytest.param(p, marks=pytest.mark.slow) for p in (0.5, 0.8))])
def test_a_draw_that_blocks_the_goal_for_good_is_luck(chance):
    assert "Glued down." in only(check(house(stage(*SOLUTION[:2]), doomed(chance))), "luck")


@pytest.mark.slow
def test_a_rule_that_applies_by_chance_and_cannot_be_met_is_luck():
    only(check(house(kit("require_before", action="^take", first="^put", share=0.2))), "luck")


def test_a_stage_that_a_rare_draw_can_break_fails():
    only(check(house(kit("fail_first_try", share=0.001), stage("go to drawer"))), "stage_failed")


def test_a_flaky_tool_that_yields_to_a_retry_is_not_luck():
    harness = house(on("ctx.random.random() < 0.4", 'Block("Try again.")'))
    assert play(harness, check(harness).witness).won


def test_a_flaky_tool_without_room_for_retries_is_luck():
    only(check(house(kit("fail_first_try", share=0.3), kit("step_budget", steps=6))), "luck")


@pytest.mark.parametrize(
    "chancy", [kit("fail_first_try", share=0.3), kit("require_before", action="^take", first="^look", share=0.3)]
)
def test_a_witness_that_wins_under_every_seed_is_preferred(chancy):
    witness = check(house(chancy)).witness
    assert all(play(house(chancy), witness, seed=seed).won for seed in range(30))


GAME = "valid_unseen/pick_clean_then_place_in_recep-Mug-None-CoffeeMachine-10/trial_T20190907_221208_560499"


def alfworld(*components, **rest):
    return house(
        stage("go to countertop 2", "take mug 1 from countertop 2"), *components, env="alfworld", task=GAME, **rest
    )


@pytest.mark.slow
def test_the_dirty_mug_contract_is_accepted(alfworld_dir):
    dirty = code("""
        def filter_action(action, ctx):
            text = action.args["text"]
            if text.startswith("clean"):
                ctx.memory["cleaned"] = True
            if "coffeemachine" in text and text.startswith("put") and not ctx.memory.get("cleaned"):
                return Block("The mug is still dirty.")
            return action
    """)
    witness = ["go to sinkbasin 1", "clean mug 1 with sinkbasin 1", "go to coffeemachine 1"]
    result = check(alfworld(dirty, witness=[*witness, "put mug 1 in/on coffeemachine 1"]), f"alfworld:{alfworld_dir}")
    assert result.certificate.witness_from == "file"


@pytest.mark.slow
@pytest.mark.parametrize("name", ["dirty_mug", "early_submit", "revisits"])
def test_contracts_that_a_small_model_wrote_are_refused(name, shared, alfworld_dir):
    written = code((shared / f"cases/contracts/{name}.py").read_text())
    result = check(alfworld(written), f"alfworld:{alfworld_dir}")
    assert result.faults
    assert set(kinds(result)) <= {"invalid", "crash"}
