"""Finer components, for where one step of a dial jumps over the band or the dial does not reach it."""

from collections.abc import Iterator

from envrig.harness.spec import Component, Harness, Tied
from envrig.rigger.ladder import Ladder, Reading
from envrig.rigger.parts import fixed, kit
from envrig.rigger.trials import Trials


def trims(trials: Trials, reading: Reading, keep: list[str]) -> Iterator[Ladder]:
    """Ladders from a setting beside the band towards it. `keep` are actions known to lead to a win."""
    above, below = reading.above, reading.below
    if above and above.components:
        if budget := _budget(trials, above):
            yield Ladder(trials, _plus(above, budget), easier=above)
        if _has_choices(trials, above):
            yield Ladder(trials, _plus(above, kit("thin_choices", share=Tied(easy=0, hard=0.9))), easier=above)
        yield Ladder(trials, _plus(above, kit("fail_first_try", share=Tied(easy=0, hard=1))), easier=above)
    if below and below.components and keep and _has_choices(trials, below):
        yield Ladder(trials, _plus(below, kit("thin_choices", share=Tied(easy=0.95, hard=0), keep=keep)), harder=below)


def _budget(trials: Trials, harness: Harness) -> Component | None:
    """A step budget, if the recorded wins are spread widely enough for one to cut them down to the band."""
    episodes = trials.episodes(harness).values()
    lengths = sorted(len(episode.steps) for episode in episodes if episode.won)
    if not lengths or lengths.count(lengths[0]) > max(1, trials.plan.band.low * len(episodes)):
        return None
    if lengths[len(lengths) // 2] < 8:
        return None
    return kit("step_budget", steps=Tied(easy=max(len(e.steps) for e in episodes), hard=max(lengths[0] // 2, 2)))


def _has_choices(trials: Trials, harness: Harness) -> bool:
    return any(episode.first.choices for episode in trials.episodes(harness).values())


def _plus(harness: Harness, trim: Component) -> Harness:
    return harness.model_copy(update={"components": (*fixed(harness), trim), "dial": 1.0})
