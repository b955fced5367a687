"""A harness is about a weakness: it has a real effect and a true label, and leaves the weak step to the agent."""

import json
import runpy

import pytest
from corridor import Corridor, Drafting, walker
from docs_examples import ROOT

import envrig
from envrig import Action, Component, ContractSpec, Detection, Draft, Tied, ToolEnv, Verdict, tool
from envrig.curriculum.effect import doubt_about, effect_of
from envrig.curriculum.outcome import Contrast
from envrig.curriculum.posterior import Tally
from envrig.design.brief import Aim, Miss
from envrig.design.components import head_start, kit
from envrig.harness.dial import resolve
from envrig.harness.spec import Effect
from envrig.system.imports import load_object

DESK = ROOT / "examples/support_desk"
WASH = "wash-mug-table-large"


class Shop(ToolEnv):
    """Each task asks for three of its own items, and the customer must then be told."""

    runs_in = "inline"
    reply_tool = "reply"
    max_steps = 20

    def tasks(self, split):
        return [f"order{number}" for number in range(8)]

    def reset(self, task, seed):
        self.wanted, self.shipped = [f"{task}-{item}" for item in ("ink", "pen", "pad")], []
        return envrig.Observation("Hello.", goal=f"Ship {' '.join(self.wanted)}")

    def evaluate(self):
        return Verdict(won := sorted(self.shipped) == sorted(self.wanted), float(won))

    def solution(self):
        return [*(Action("ship", {"item": item}) for item in self.wanted if item not in self.shipped), DONE]

    @tool(role="write")
    def ship(self, item: str) -> dict:
        self.shipped.append(item)
        return {"shipped": item}

    @tool(role="write")
    def gift(self) -> dict:
        self.shipped.append("gift")
        return {"shipped": "gift"}

    @tool(role="speak")
    def reply(self, text: str):
        return envrig.Observation("Thanks.", done=True)


DONE = Action("reply", {"text": "Done."})


def clerk(lapse=None, chance=0.0):
    """Lapses at each opportunity with this chance, and thinks again when it is turned back."""

    async def serve(session):
        def lapses(kind):
            return lapse == kind and session.random.random() < chance

        while not session.done:
            goal = session.goal
            todo = goal.split()[1:]
            while not session.done and session.goal == goal:
                for item in list(todo):
                    if not lapses("missing_action"):
                        seen = await session.step(Action("ship", {"item": item + "s" * lapses("wrong_arguments")}))
                        if "shipped" in seen.text:
                            todo.remove(item)
                if lapse == "missing_action" or not todo:
                    if lapses("unwanted_action"):
                        await session.step(Action("gift"))
                    if (await session.step(DONE)).goal:
                        break

    return serve


def rate(env, agent, harness):
    return envrig.evaluate(env=env, agent=agent, harness=harness, rollouts=40, seed=7).success_rate


@pytest.mark.slow
@pytest.mark.parametrize(
    ("lapse", "chance", "direction"),
    [
        ("wrong_arguments", 0.6, "easier"),
        ("missing_action", 0.6, "easier"),
        ("unwanted_action", 0.95, "easier"),
        ("wrong_arguments", 0.04, "harder"),
    ],
)
def test_a_harness_names_the_lapse_and_an_agent_without_it_does_better(lapse, chance, direction):
    result = envrig.rig(env=Shop, agent=clerk(lapse, chance), limit=1, max_rollouts=80)
    (task,), (harness,) = result.tasks, result.harnesses
    assert (task.weakness, task.direction) == (lapse, direction)
    assert task.p_value == harness.measured.effect.p_value <= 0.04
    assert not any(component.stage for component in harness.components)
    assert rate(Shop, clerk(), harness) == 1 > rate(Shop, clerk(lapse, chance), harness) + 0.25


@pytest.mark.slow
def test_a_reused_draft_is_built_from_the_new_tasks_own_win():
    result = envrig.rig(env=Shop, agent=clerk("wrong_arguments", 0.6), limit=6)
    later = [(task, h) for task in result.tasks[4:] for h in result.harnesses if h.task == task.task]
    assert [task.designer_calls for task, _ in later] == [0, 0]
    for task, harness in later:
        assert {call["args"]["item"].split("-")[0] for call in harness.components[0].contract.params["calls"]} == {
            task.task
        }


@pytest.mark.slow
def test_a_draft_that_names_another_tasks_step_is_not_reused():
    class Specific:
        async def write(self, brief):
            item = brief.reference[0].args["item"]
            code = "def filter_action(action, ctx):\n"
            code += f"    busy = {item!r} in str(action.args) and ctx.random.random() < ctx.dial\n"
            code += "    return Block('Try again.') if busy else action\n"
            return None if brief.refusals else Draft((Component(contract=ContractSpec(code=code)),), "no_retry")

    async def once(session):
        for item in session.goal.split()[1:]:
            await session.step(Action("ship", {"item": item}))
        await session.step(DONE)

    result = envrig.rig(env=Shop, agent=once, designer=Specific, limit=5, max_rollouts=20)
    assert [task.designer_calls for task in result.tasks if task.outcome == "rigged"][-1:] == [1]
    assert all(f"'{h.task}-ink'" in h.components[0].contract.code for h in result.harnesses)
    assert result.harnesses[-1].task == "order4"


def test_a_stage_may_not_play_the_weak_step():
    class Generous:
        async def write(self, brief):
            assert str(brief.reference[brief.weak_step]) == "wash mug"
            whole = head_start(brief.reference).stage.model_copy(update={"length": None})
            return None if brief.refusals else Draft((Component(stage=whole),), "skipped_prerequisite")

    async def never_washes(session):
        for command in ("go to desk", "take mug from desk", "go to table", "put mug on table"):
            await session.step(command)

    (task,) = envrig.rig(task=WASH, agent=never_washes, designer=Generous).tasks
    assert (task.outcome, task.rollouts) == ("gave_up", 5)
    assert 'the very step that the agent fails, "wash mug"' in task.reason


@pytest.mark.slow
def test_the_learner_is_helped_to_its_weak_step_and_makes_it_itself():
    (harness,) = envrig.rig(task=WASH, max_rollouts=100).harnesses
    assert not any("wash" in str(action) for part in resolve(harness) if part.stage for action in part.stage.actions)
    assert Action("do", {"text": "wash mug"}) in harness.witness


def test_a_step_budget_may_not_take_back_the_help():
    start = head_start([Action("do", {"text": "open blue 0"})] * 2)
    designer = Drafting(Draft((start, kit("step_budget", steps=8)), "parting_point"))
    (task,) = envrig.rig(env=Corridor, agent=walker(0.3), task="8-a", designer=designer).tasks
    assert "takes back the help" in task.reason


def test_a_harness_is_named_for_its_losses_and_not_for_what_its_designer_said():
    designer = Drafting(Draft((kit("fail_first_try", share=Tied(easy=0, hard=1)),), "loops"))
    result = envrig.rig(env=Corridor, agent=walker(1, retries=False), task="4-a", designer=designer, max_rollouts=60)
    assert result.harnesses[0].weakness.name == "no_retry"


@pytest.mark.slow
def test_a_weakness_of_your_own_detector_can_be_the_target():
    class Rushes:
        name, meaning = "rushes", "ships before it has greeted"

        def detect(self, trace):
            return [Detection(trace.steps[:1])] if trace.steps[0].action.tool == "ship" else []

        def exposure(self, trace):
            return 1

    class Polite(Shop):
        def reset(self, task, seed):
            self.greeted = False
            return super().reset(task, seed)

        def evaluate(self):
            return Verdict(won := super().evaluate().success and self.greeted, float(won))

        def solution(self):
            return None

        @tool(role="read")
        def wave(self) -> dict:
            self.greeted = not self.shipped
            return {}

    async def hasty(session):
        if session.random.random() < 0.1 or "Greet" in session.observation.text:
            await session.step(Action("wave"))
        await clerk()(session)

    designer = Drafting(Draft((kit("hint", text="Greet first.", share=Tied(easy=1, hard=0)),), "rushes"))
    options = {"designer": designer, "detectors": Rushes, "focus": "rushes", "max_rollouts": 100}
    assert envrig.rig(env=Polite, agent=hasty, limit=1, **options).harnesses[0].weakness.name == "rushes"


def test_evidence_is_pooled_only_where_the_task_itself_points_the_same_way():
    def contrast(control, harnessed):
        return Contrast(control=Tally(*control), harnessed=Tally(*harnessed))

    weak, many = contrast((8, 9), (13, 21)), [contrast((4, 4), (12, 21))] * 4
    assert isinstance(effect_of(Aim.HARDER, weak, []), Miss)
    assert effect_of(Aim.HARDER, weak, many).tasks == 4
    assert isinstance(effect_of(Aim.HARDER, contrast((6, 9), (14, 21)), many), Miss)
    assert isinstance(effect_of(Aim.EASIER, weak, many), Miss)
    # Fisher's exact test by hand: only one table of 252 is as extreme.
    assert effect_of(Aim.HARDER, contrast((5, 5), (0, 5)), []) == Effect(p_value=round(1 / 252, 3), tasks=1)


@pytest.mark.slow
def test_a_coin_flip_is_seldom_rigged():
    counts = runpy.run_path(str(ROOT / "benchmarks/rig_null.py"))["outcomes"](runs=12, tasks=16, rollouts=30)
    assert counts["gave_up"] > 20
    assert counts["rigged"] <= 0.04 * counts.total()


def test_a_draft_that_breaks_the_agent_goes_back_to_the_designer():
    async def parses(session):
        assert session.observation.text.endswith(".")
        await walker(0.5)(session)

    seen = []

    class Hinting(Drafting):
        async def write(self, brief):
            seen.extend(fault.message for refusal in brief.refusals for fault in refusal.faults)
            return await super().write(brief)

    designer = Hinting(Draft((kit("hint", text="Mind the signs!"),), "parting_point"))
    result = envrig.rig(env=Corridor, agent=parses, task="8-a", designer=designer)
    assert (result.unfinished, result.tasks[0].outcome) == ({}, "gave_up")
    assert seen[0].startswith("The agent fails under this draft, and not without it.")


def test_the_model_written_hint_leaves_the_desks_results_as_json(shared):
    draft = json.loads((shared / "cases/harnesses/draft-that-crashes-the-agent.json").read_text())
    designer = Drafting(Draft(tuple(map(Component.model_validate, draft["components"])), draft["weakness"]))
    agent = f"py:{DESK}/clerks.py:drops_second"
    tasks = [task for task in load_object(f"{DESK}/tickets.py:TASKS") if task.startswith("cancel")]
    result = envrig.rig(env=f"py:{DESK}/desk.py:Desk", agent=agent, task=tasks[:1], designer=designer)
    assert (result.unfinished, result.errors, result.tasks[0].designer_calls) == ({}, 0, 1)


@pytest.mark.slow
@pytest.mark.parametrize("agent", [clerk("wrong_arguments", 0.6), clerk("missing_action", 0.6)])
def test_where_resets_cost_a_rollout_takes_at_most_two(agent):
    resets = []

    class Slow(Shop):
        runs_in = "thread"

        def reset(self, task, seed):
            resets.append(task)
            return super().reset(task, seed)

    result = envrig.rig(env=Slow, agent=agent, limit=2)
    assert result.harnesses
    assert result.resets == len(resets) <= 2 * result.episodes
    assert all(envrig.check(harness, env=Slow).ok for harness in result.harnesses)


def test_a_setting_whose_own_rollouts_show_no_effect_is_warned_of():
    control = Tally(1, 17)
    assert "won 3 of 15, and 1 of 17" in doubt_about(Aim.EASIER, Contrast(control=control, harnessed=Tally(3, 15)))
    assert not doubt_about(Aim.EASIER, Contrast(control=control, harnessed=Tally(25, 45)))
