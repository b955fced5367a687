"""Trims: finer components, for where one step of a dial jumps over the band or the dial does not reach it."""

from collections.abc import Awaitable, Callable, Iterator, Sequence

from envrig.core.types import Action
from envrig.curriculum.grid import Calibration, DialGrid
from envrig.curriculum.rollouts import Setting, rate_of
from envrig.design.brief import Brief
from envrig.design.components import fixed, is_budget, kit
from envrig.harness.spec import Component, Harness, Tied
from envrig.runtime.play import most_steps

_WORTH_KEEPING = 0.5  # with rollouts left, a setting less likely than this to be in the band is not settled for
_NEARLY_ALL = 0.98
_EFFECT = 0.1
_ROOM = 4  # steps by which a typical win must exceed the shortest, for a budget to be a fine control


async def with_trims(grid: DialGrid, brief: Brief, search: Callable[[DialGrid], Awaitable[Calibration]]) -> Calibration:
    """Search the draft's grid and then, while the answer is not clear, the grids of its trims."""
    rollouts, found = grid.task.rollouts, [await search(grid)]
    for finer in _trims(found[0], brief.reference):
        if found[-1].clear or not rollouts.left:
            break
        found.append(await search(finer))
    best = max(found, key=lambda calibration: (calibration.clear, calibration.chance))
    if best.best and (best.clear or best.chance >= _WORTH_KEEPING or not rollouts.left):
        return best
    return Calibration(grid, untested=any(calibration.untested for calibration in found))


def _trims(calibration: Calibration, reference: Sequence[Action] | None) -> Iterator[DialGrid]:
    """Grids from a setting beside the band towards it."""
    grid, certifier = calibration.grid, calibration.grid.certifier
    above = calibration.above if calibration.above and not calibration.above.is_bare else None
    below = calibration.below
    if above and not grid.task.offers_choices and not _has_effect(grid, above):
        above = None  # the draft found nothing, so the rollouts are better spent on the next one
    if above and (budget := _budget(grid, above)):
        yield DialGrid(certifier, _plus(above, budget), easier=above)
    # The actions of a win through the harness. A secret solution is in neither source.
    keep = list(dict.fromkeys(map(str, (below and certifier.witness(below)) or reference or ())))
    if below and keep and not below.is_bare and _has_choices(grid, below):
        thinned = kit("thin_choices", share=Tied(easy=_NEARLY_ALL, hard=0), keep=keep)
        yield DialGrid(certifier, _plus(below, thinned), harder=below)
    if above and _has_choices(grid, above):
        yield DialGrid(certifier, _plus(above, kit("thin_choices", share=Tied(easy=0, hard=_NEARLY_ALL))), easier=above)
    if above:
        yield DialGrid(certifier, _plus(above, kit("fail_first_try", share=Tied(easy=0, hard=1))), easier=above)


def _has_effect(grid: DialGrid, setting: Setting) -> bool:
    """False for a harness that was to make the task harder, and has not."""
    task = grid.task
    _, high = rate_of(grid.episodes_near(setting).values(), task.config.metric).interval
    bare = task.rollouts.rate(task.bare).rate
    return bare < task.config.band.centre or high < bare - _EFFECT


def _budget(grid: DialGrid, setting: Setting) -> Component | None:
    """A step budget, if the recorded wins are long enough for one to cut them down gradually."""
    lengths = sorted(len(episode.steps) for episode in grid.task.rollouts.episodes(setting).values() if episode.won)
    if not lengths or any(map(is_budget, setting.harness.components)):
        return None
    shortest = min(len(grid.certifier.witness(setting) or ()) or lengths[0], lengths[0])
    if lengths[len(lengths) // 2] < shortest + _ROOM:
        return None
    whole = max(most_steps(setting.harness, grid.task.config.envs), lengths[-1])
    return kit("step_budget", steps=Tied(easy=whole - 1, hard=shortest))


def _has_choices(grid: DialGrid, setting: Setting) -> bool:
    """Whether there are choices that nothing thins yet."""
    thinned = any(c.contract and c.contract.kit == "thin_choices" for c in setting.harness.components)
    return not thinned and any(episode.first.choices for episode in grid.task.rollouts.episodes(setting).values())


def _plus(setting: Setting, trim: Component) -> Harness:
    return setting.harness.model_copy(update={"components": (*fixed(setting.harness), trim), "dial": 1.0})
