"""Finer components, for where one step of a dial jumps over the band or the dial does not reach it."""

from collections.abc import Iterator, Sequence

from envrig.core.types import Action
from envrig.curriculum.ladder import Ladder, Reading
from envrig.curriculum.trials import Trials
from envrig.design.components import fixed, is_budget, kit
from envrig.harness.spec import Component, Harness, Tied
from envrig.runtime.play import most_steps

_NEARLY_ALL = 0.98
_BITE = 0.1
_ROOM = 4  # steps by which a typical win must exceed the shortest, for a budget to be a fine control


def trims(trials: Trials, reading: Reading, reference: Sequence[Action] | None) -> Iterator[Ladder]:
    """Ladders from a setting beside the band towards it."""
    above = reading.above if reading.above and reading.above.components else None
    below = reading.below
    if above and trials.is_free_form and not _bites(trials, above):
        above = None  # the probe found nothing, so the rollouts are better spent on the next one
    if above and (budget := _budget(trials, above)):
        yield Ladder(trials, _plus(above, budget), easier=above)
    if below and below.components and _has_choices(trials, below) and (keep := _needed(trials, below, reference)):
        thinned = kit("thin_choices", share=Tied(easy=_NEARLY_ALL, hard=0), keep=keep)
        yield Ladder(trials, _plus(below, thinned), harder=below)
    if above and _has_choices(trials, above):
        yield Ladder(trials, _plus(above, kit("thin_choices", share=Tied(easy=0, hard=_NEARLY_ALL))), easier=above)
    if above:
        yield Ladder(trials, _plus(above, kit("fail_first_try", share=Tied(easy=0, hard=1))), easier=above)


def _bites(trials: Trials, harness: Harness) -> bool:
    """False for a harness that was to make the task harder, and has not."""
    tally = trials.tally(trials.bare)
    _, high = trials.rate(list(trials.around(harness).values())).interval
    bare = tally.wins / tally.rollouts
    return bare < trials.plan.band.centre or high < bare - _BITE


def _budget(trials: Trials, harness: Harness) -> Component | None:
    """A step budget, if the recorded wins are slack enough for one to cut them down gradually."""
    episodes = trials.episodes(harness).values()
    lengths = sorted(len(episode.steps) for episode in episodes if episode.won)
    if not lengths or any(map(is_budget, harness.components)):
        return None
    shortest = min(len(trials.witness(harness) or ()) or lengths[0], lengths[0])
    if lengths[len(lengths) // 2] < shortest + _ROOM:
        return None
    whole = max(most_steps(harness, trials.plan.runner.envs), lengths[-1])
    return kit("step_budget", steps=Tied(easy=whole - 1, hard=shortest))


def _needed(trials: Trials, harness: Harness, reference: Sequence[Action] | None) -> list[str]:
    """The actions of a win through the harness. A secret solution is in neither source."""
    return list(dict.fromkeys(map(str, trials.witness(harness) or reference or ())))


def _has_choices(trials: Trials, harness: Harness) -> bool:
    """Whether there are choices that nothing thins yet."""
    thinned = any(c.contract and c.contract.kit == "thin_choices" for c in harness.components)
    return not thinned and any(episode.first.choices for episode in trials.episodes(harness).values())


def _plus(harness: Harness, trim: Component) -> Harness:
    return harness.model_copy(update={"components": (*fixed(harness), trim), "dial": 1.0})
