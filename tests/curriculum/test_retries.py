"""Training on a task that the agent has never won, with no solution to go by."""

import asyncio
import re

from post import Post

import envrig
from envrig import Curriculum
from envrig.design.components import name_of
from envrig.harness.dial import resolve

TASK = "wash-spoon-sideboard-small"
FETCH = ["go to drawer", "open drawer", "take spoon from drawer"]
WASH = ["go to sink", "wash spoon"]
PUT = ["go to sideboard", "put spoon on sideboard"]
DETOUR = ["go to stove", "look", "go to counter"]


def drawn_after(*plans, **settings):
    """The harnesses that are drawn before and after each group. All episodes of a group play one plan."""

    async def run():
        async with Curriculum(env="house", task=TASK, solutions=False, **settings) as curriculum:
            drawn = [await curriculum.draw(0)]
            for group, plan in enumerate(plans):
                await curriculum.report(group, [envrig.play(plan, harness=drawn[-1])] * 4)
                drawn.append(await curriculum.draw(group + 1))
            return drawn

    return asyncio.run(run())


def staged(harness):
    return [str(action) for part in resolve(harness) if part.stage for action in part.stage.actions]


def test_a_lost_task_is_tried_again_from_its_last_milestone_without_the_detours():
    bare, retry = drawn_after(DETOUR + FETCH + PUT)
    assert not bare.components
    assert staged(retry) == FETCH
    assert list(map(name_of, retry.components)) == ["stage", "thin_choices", "step_budget"]


def test_a_retry_hides_only_the_kinds_of_action_that_the_losses_made():
    pattern = drawn_after(FETCH + PUT)[1].components[1].contract.params["pattern"]
    assert re.search(pattern, "put spoon on sideboard")
    assert not re.search(pattern, "wash spoon")


def test_a_loss_that_never_touched_the_goals_things_gives_no_stage():
    assert not any(map(staged, drawn_after(DETOUR, DETOUR)))


def test_retries_that_are_lost_end_with_the_task_as_it_is():
    assert [bool(harness.components) for harness in drawn_after(FETCH + PUT, *[PUT] * 4)] == [False, *[True] * 4, False]


def test_a_retry_that_wins_gives_the_task_its_known_win():
    later = next(h for h in drawn_after(FETCH + PUT, WASH + PUT, DETOUR, DETOUR)[2:] if h.components)
    (thinned,) = [part.contract for part in later.components if name_of(part) == "thin_choices"]
    assert thinned.params["keep"] == FETCH + WASH + PUT
    assert envrig.check(later).ok


def test_where_resets_are_costly_a_retry_does_not_replay_the_action_that_ended_the_loss():
    class Threaded(Post):
        runs_in = "thread"

    async def staged_after(plan):
        async with Curriculum(env=Threaded, task="book-mill", solutions=False) as curriculum:
            await curriculum.report(0, [envrig.play(plan, env=Threaded, harness=await curriculum.draw(0))] * 4)
            return staged(await curriculum.draw(1))

    start = ["wait here", "fetch book", "stamp book"]
    assert asyncio.run(staged_after([*start, "ship farm"])) == start
    assert asyncio.run(staged_after(["fetch lamp", "ship mill"])) == []


def test_there_is_no_retry_where_stages_are_not_allowed():
    assert not any(map(staged, drawn_after(FETCH + PUT, FETCH + PUT, components="contract")))


def test_there_is_no_retry_where_partial_scores_are_rewarded():
    assert not any(harness.components for harness in drawn_after(FETCH + PUT, FETCH + PUT, metric="score"))
