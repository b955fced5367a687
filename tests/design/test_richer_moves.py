"""The `search` designer's interruptions and early endings."""

import pytest
from refunds import Refunds

import envrig
from envrig import Harness
from envrig.core.band import Band
from envrig.design.brief import Aim, Brief, Neighbour
from envrig.design.search import search_drafts
from envrig.diagnosis import Finding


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
