"""The `search` designer's interruptions and early endings."""

import random
import re

import pytest
from refunds import Refunds

import envrig
from envrig import Action, Harness
from envrig.core.band import Band
from envrig.design.brief import Aim, Brief, Neighbour
from envrig.design.search import search_drafts
from envrig.diagnosis import Finding
from envrig.harness.branching import RESUMED


@pytest.mark.parametrize(
    "finding", [Finding("refused_actions"), Finding("skipped_prerequisite", action="^refund", first="^find_order")]
)
def test_a_mistake_may_end_the_episode_in_a_draft_that_can_be_certified(finding):
    brief = Brief(Harness(env="Refunds", task="lamp"), Aim.HARDER, Band(0.3, 0.7), 1.0, {}, (finding,))
    drafts = search_drafts(brief, None, wanted=())
    draft = next(draft for draft in drafts if (contract := draft.components[0].contract) and contract.can_end)
    assert draft.weakness == finding.weakness
    assert envrig.check(brief.harness(draft), env=Refunds).ok


def test_a_task_that_the_agent_wins_may_interrupt_this_one():
    def win(task):
        env = Refunds()
        env.reset(task, 0)
        return tuple(env.solution())

    other = Neighbour(Harness(env="Refunds", task="kettle"), "", 1.0, (), win("kettle"))
    bare = Harness(env="Refunds", task="lamp")
    brief = Brief(bare, Aim.HARDER, Band(0.3, 0.7), 1.0, {}, (), reference=win("lamp"), neighbours=(other,))
    draft = list(search_drafts(brief, None, wanted=()))[-1]
    (leg,) = draft.components[0].chain.then
    assert (leg.task, leg.interrupt.step) == ("kettle", 1)
    assert envrig.check(brief.harness(draft), env=Refunds).ok


async def forgetful(session):
    """Wins every plain task, and half the time drops one that was interrupted."""
    chance, action = random.Random(session.seed), None
    while not session.done:
        text = session.observation.text
        if RESUMED in text and chance.random() < 0.5:
            await session.finish()
            continue
        if found := re.search(r"refund my (\w+)\.$", text):
            action = Action("find_order", {"item": found[1]})
        elif found := re.search(r'"order_id": "(\w+)"}$', text):
            action = Action("refund", {"order_id": found[1]})
        elif '"refunded"' in text:
            action = Action("reply", {"text": "Done."})
        await session.step(action)


@pytest.mark.slow
@pytest.mark.parametrize("focus", [None, "missing_action"])
def test_rig_accepts_an_interruption_for_the_first_task_of_a_run(focus, tmp_path):
    result = envrig.rig(env=Refunds, agent=forgetful, focus=focus, seed=2, max_rollouts=60, out=tmp_path)
    assert result.harnesses
    for harness in result.harnesses:
        (leg,) = harness.components[0].chain.then
        assert (leg.interrupt.step, harness.weakness.name) == (1, "missing_action")
        assert envrig.check(harness, env=Refunds).ok
