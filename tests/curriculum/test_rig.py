from dataclasses import replace

import pytest
from corridor import Corridor, Drafting, careless, right_door, walker
from scripted import Scripted

import envrig
from envrig.design.brief import Draft
from envrig.design.components import kind_of, kit, name_of, stage
from envrig.harness.dial import resolve
from envrig.harness.spec import Component, ContractSpec


def test_a_hard_task_gets_the_stage_whose_true_rate_is_in_the_band():
    result = envrig.rig(env=Corridor, agent=careless, task="8-a", max_rollouts=120)
    (task,), (harness,) = result.tasks, result.harnesses
    (component,) = resolve(harness)
    true_rate = 0.7 ** (8 - len(component.stage.actions))
    assert (task.outcome, task.direction) == ("rigged", "easier")
    assert 0.3 <= true_rate <= 0.7
    assert task.after_interval[0] <= true_rate <= task.after_interval[1]
    assert harness.weakness.tests_after > harness.weakness.tests_before
    assert envrig.play(harness.witness, harness=harness, env=Corridor).won


def test_an_easy_task_gets_a_contract_that_draws_out_a_hidden_weakness():
    result = envrig.rig(env=Corridor, agent=walker(1, retries=False), task="4-a", max_rollouts=100)
    (harness,) = result.harnesses
    (component,) = resolve(harness)
    assert (harness.weakness.name, component.contract.kit) == ("no_retry", "fail_first_try")
    assert 0.3 <= (1 - component.contract.params["share"]) ** 4 <= 0.7
    assert envrig.evaluate(env=Corridor, agent=walker(1), harness=harness, rollouts=20).success_rate == 1


def test_a_task_in_the_band_is_left_alone_and_costs_no_designer_call():
    (task,) = envrig.rig(env=Corridor, agent=careless, task="2-a", max_rollouts=300).tasks
    assert (task.outcome, task.designer_calls) == ("in_band", 0)
    assert task.rollouts < 150


@pytest.mark.slow
def test_where_the_dial_jumps_over_the_band_the_band_gives_way_and_the_result_says_so():
    # A Stage offers 0.8, 0.64, 0.51 and so on, and none of those is between 0.68 and 0.76.
    result = envrig.rig(env=Corridor, agent=walker(0.8), task="8-a", band=(0.68, 0.76), max_rollouts=2000)
    (task,), (harness,) = result.tasks, result.harnesses
    assert "contract" not in map(kind_of, harness.components)  # nothing takes the Stage's help back
    assert (task.outcome, 0.68 <= task.after <= 0.76) == ("rigged", False)
    assert "this is the nearest" in task.reason


def test_with_plenty_of_rollouts_the_reported_rate_comes_from_a_sample_of_its_own():
    (harness,) = envrig.rig(env=Corridor, agent=careless, task="8-a", max_rollouts=400).harnesses
    after = harness.measured.after
    at_the_setting = next(rollouts for dial, _, rollouts in harness.measured.curve if dial == harness.dial)
    assert (after.method, after.rollouts) == ("wilson", 100)
    assert at_the_setting > after.rollouts


@pytest.mark.slow
def test_later_tasks_reuse_what_worked_and_keep_to_the_allowance():
    result = envrig.rig(env=Corridor, agent=careless)
    assert sum(task.outcome == "rigged" for task in result.tasks) >= 10
    assert sum(task.designer_calls for task in result.tasks[4:]) <= 2
    assert max(task.rollouts for task in result.tasks) <= 30
    assert result.episodes == sum(task.rollouts for task in result.tasks)


def test_too_few_rollouts_to_tell_accept_nothing():
    assert envrig.rig(env=Corridor, agent=careless, max_rollouts=8).harnesses == ()


@pytest.mark.slow
def test_results_do_not_depend_on_concurrency():
    one, many = (envrig.rig(env=Corridor, agent=careless, limit=6, concurrency=n) for n in (1, 9))
    assert (one.tasks, one.harnesses) == (many.tasks, many.harnesses)


def test_the_papers_rule_accepts_on_five_rollouts():
    result = envrig.rig(env=Corridor, agent=careless, limit=4, rule="paper")
    assert result.harnesses
    assert {(h.measured.after.rollouts, h.measured.after.rate) for h in result.harnesses} <= {(5, 0.4), (5, 0.6)}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("component", "reason"),
    [
        (kit("step_budget", steps=4), "step budget alone"),
        (kit("block", pattern="fly"), "go exactly as they did before"),
        (kit("block", pattern="open blue 0"), "itness"),
        (stage(["open purple 0"]), "No such door"),
        (kit("no_such_contract"), "no_such_contract"),
    ],
)
def test_a_faulty_draft_is_refused_with_its_reason(component, reason):
    designer = Drafting(Draft((component,), "no_retry"))
    (task,) = envrig.rig(designer=designer, env=Corridor, agent=walker(1), task="4-a").tasks
    assert task.outcome == "gave_up"
    assert reason in task.reason
    assert task.rollouts <= 5 + 10 * (reason == "itness")


def test_a_harness_in_the_band_that_tests_another_weakness_than_the_focus_is_refused():
    designer = Drafting(Draft((kit("fail_first_try", share=0.16),), "no_retry"))
    options = {
        "designer": designer,
        "env": Corridor,
        "agent": walker(1, retries=False),
        "task": "4-a",
        "max_rollouts": 60,
    }
    assert envrig.rig(**options).tasks[0].outcome == "rigged"
    (task,) = envrig.rig(**options, focus="submits without running tests").tasks
    assert task.outcome == "gave_up"
    assert "not down to the weakness asked for" in task.reason


def test_a_contract_that_crashes_in_a_rollout_loses_its_certificate():
    code = (
        "def filter_action(action, ctx):\n"
        "    if action.args['text'][::-1] == 'gnis':\n"
        "        return 1 / 0 and action\n"
        "    if ctx.step == 1:\n"
        "        return Block('Wait.')\n"
        "    return action\n"
    )

    async def sings_when_blocked(session):
        await walker(1, retries=False)(session)
        if not session.done:
            await session.step("sing")

    designer = Drafting(Draft((Component(contract=ContractSpec(code=code)),), "no_retry"))
    result = envrig.rig(designer=designer, env=Corridor, agent=sings_when_blocked, task="4-a")
    assert result.tasks[0].outcome == "gave_up"
    assert "ZeroDivisionError" in result.tasks[0].reason
    assert result.errors > 0


def test_a_harness_that_passes_only_with_the_runs_episodes_at_hand_is_refused():
    async def agent(session):
        first = session.observation
        if "Hush" not in (await session.step("hum")).text or session.random.random() < 0.5:
            for room in range(4):
                await session.step(first.choices[right_door(room)].replace("0", str(room)))

    # Only this agent ever hums, so a check of the file alone finds the contract inert.
    designer = Drafting(Draft((kit("block", pattern="^h.m$", message="Hush."),), "no_retry"))
    (task,) = envrig.rig(designer=designer, env=Corridor, agent=agent, task="4-a").tasks
    assert task.outcome == "gave_up"
    assert "changed nothing" in task.reason


def test_a_secret_solution_that_the_agent_has_played_reaches_no_prompt():
    class Secret(Corridor):
        secret_solution = True

        def _doors(self):
            return [self._right(self.at), "wait"]

        def _right(self, room):
            return f"zebra{room}"

        def reset(self, task, seed):
            return replace(super().reset(task, seed), choices=None)

        def step(self, action):
            return replace(super().step(action), choices=None)

    async def sometimes(session):
        await session.step("zebra0")
        await session.step("zebra1" if session.random.random() < 0.3 else "wait")

    with Scripted(lambda body: "no draft") as server:
        (task,) = envrig.rig(env=Secret, agent=sometimes, task="2-a", band=(0.8, 0.9), designer=server.spec).tasks
    assert task.before > 0
    assert server.requests
    assert "zebra1" not in str(server.requests)


@pytest.mark.slow
def test_a_contract_that_reads_the_dial_is_calibrated():
    code = "def filter_action(action, ctx):\n    return Block('Busy.') if ctx.random.random() < ctx.dial else action\n"
    designer = Drafting(Draft((Component(contract=ContractSpec(code=code)),), "no_retry"))
    (harness,) = envrig.rig(
        designer=designer, env=Corridor, agent=walker(1, retries=False), task="1-a", max_rollouts=50
    ).harnesses
    assert 0.3 <= harness.dial <= 0.7


def test_an_environment_that_leaks_state_is_refused_before_any_episode():
    class Leaky(Corridor):
        resets = 0

        def _room(self):
            return f"{super()._room()} Visit {self.resets}."

        def reset(self, task, seed):
            self.resets += 1
            return super().reset(task, seed)

    async def never_called(session):
        pytest.fail("an episode was played")

    with pytest.raises(envrig.InputError, match="reset test"):
        envrig.rig(env=Leaky, agent=never_called)


def test_an_agent_that_always_breaks_leaves_the_task_unfinished_and_undiagnosed():
    async def broken(session):
        raise ConnectionError("the model is down")

    result = envrig.rig(env=Corridor, agent=broken, task="8-a")
    assert result.tasks == ()
    assert "the model is down" in result.unfinished["8-a"]
    assert result.unfinished["8-a"].count('File "') == 1


def test_an_earlier_eval_run_is_the_baseline(tmp_path):
    options = {"env": Corridor, "agent": careless, "task": "2-a"}
    measured = envrig.evaluate(**options, rollouts=200, out=tmp_path)
    (task,) = envrig.rig(**options, baseline=tmp_path).tasks
    assert (task.outcome, task.rollouts) == ("in_band", 0)
    assert task.before == pytest.approx(measured.success_rate)
    with pytest.raises(envrig.InputError, match=r"agent: was .*walk.* now .random"):
        envrig.rig(**options | {"agent": "random"}, baseline=tmp_path)


@pytest.mark.slow
def test_the_steps_objective_shortens_wasteful_wins_and_leaves_thrifty_ones():
    options = {"env": "house", "task": "move-spoon-trolley-large", "objective": "steps", "max_rollouts": 120}
    (harness,) = envrig.rig(**options).harnesses
    bare = envrig.evaluate(env="house", task=options["task"], rollouts=60)
    rigged = envrig.evaluate(harness=harness, rollouts=60)
    assert rigged.mean_steps < 0.9 * bare.mean_steps
    assert rigged.success_rate >= bare.success_rate - 0.1
    assert envrig.rig(**options, agent="reference").tasks[0].outcome == "in_band"


@pytest.mark.slow
def test_real_alfworld_games_are_rigged_both_ways_with_all_three_components(alfworld_dir):
    env = f"alfworld:{alfworld_dir}"
    result = envrig.rig(env=env, split="valid_train", limit=50)
    outside = [task for task in result.tasks if task.outcome != "in_band"]
    fresh = envrig.evaluate(env=env, harness=result.harnesses, rollouts=100, seed=1)
    assert sum(0.3 <= task.success_rate <= 0.7 for task in fresh.tasks) >= 0.8 * len(outside)
    assert {task.direction for task in outside} == {"easier", "harder"}
    kinds = {kind for harness in result.harnesses for part in harness.components for kind, value in part if value}
    assert kinds == {"stage", "contract", "chain"}
    assert all(envrig.play(harness.witness, harness=harness, env=env).won for harness in result.harnesses)


def test_a_harness_for_training_cuts_losses_short_and_a_won_task_gets_none():
    result = envrig.rig(env=Corridor, agent=walker(0.8), task=["18-a", "1-a"], for_training=True, max_rollouts=100)
    (hard, easy), (harness,) = result.tasks, result.harnesses
    assert (hard.direction, easy.outcome, easy.designer_calls) == ("easier", "in_band", 0)
    assert easy.before > 0.7
    assert [name_of(part) for part in harness.components] == ["stage", "thin_choices", "step_budget"]
