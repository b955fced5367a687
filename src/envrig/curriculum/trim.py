"""Trims: a further change that takes over the dial where a draft alone does not reach the band.

A trim pushes the same way as its draft, from the strongest setting that falls short, and acts on the same weakness.
"""

from collections.abc import Awaitable, Callable
from dataclasses import replace

from envrig.curriculum.causes import target_of
from envrig.curriculum.grid import Calibration, DialGrid
from envrig.curriculum.rollouts import Setting
from envrig.design.brief import Aim, Brief
from envrig.design.components import fixed, is_budget, kit, name_of
from envrig.design.moves import lead_in, thinning
from envrig.harness.spec import Component, Target, Tied
from envrig.runtime.play import most_steps

_WORTH_KEEPING = 0.5  # with rollouts left, a setting less likely than this to be in the band is not settled for
_BEYOND = 8
_ROOM = 4  # steps by which a typical win must exceed the shortest, for a budget to be a fine control
_WASTE = ("wandering", "out_of_steps", "loops")
_MORE_TRIES = Tied(easy=2, hard=3)  # after many more failures than these, it is right to give up


async def with_trim(grid: DialGrid, brief: Brief, search: Callable[[DialGrid], Awaitable[Calibration]]) -> Calibration:
    """Search the draft's grid and then, if the answer is not clear, that of its trim."""
    rollouts, found = grid.task.rollouts, [await search(grid)]
    if not found[0].clear and not found[0].miss and rollouts.left and (finer := _trimmed(found[0], brief)):
        found.append(await search(finer))
    beyond = found[0].above if brief.aim is Aim.EASIER else found[0].below
    if beyond and not beyond.is_bare and rollouts.left and not any(one.best or one.nearest for one in found):
        # The dial jumps over the band. The setting beyond it may still give both wins and losses.
        await rollouts.roll(beyond, _BEYOND)
        found.append(await search(grid))
    best = max(found, key=lambda calibration: (calibration.clear, calibration.chance))
    if best.best and (best.clear or best.chance >= _WORTH_KEEPING or not rollouts.left):
        return best
    centre = brief.band.centre
    best = min(found, key=lambda one: abs(one.nearest_rate.rate - centre) if one.nearest_rate else 1)
    return replace(best, best=None, rate=None)


def _trimmed(found: Calibration, brief: Brief) -> DialGrid | None:
    grid, easing = found.grid, brief.aim is Aim.EASIER
    short = found.below if easing else found.above
    if short is None or short not in [grid.settings[index] for index in grid.own]:
        return None
    if (components := _more_help(short, brief) if easing else _more_pressure(grid, short, brief)) is None:
        return None
    harness = short.harness.model_copy(update={"components": components, "dial": 1.0})
    return (
        DialGrid(grid.certifier, harness, harder=short) if easing else DialGrid(grid.certifier, harness, easier=short)
    )


def _more_help(setting: Setting, brief: Brief) -> tuple[Component, ...] | None:
    """Fewer wrong choices or, with those already, a start that is nearer to the weak step."""
    components = fixed(setting.harness)
    names = list(map(name_of, components))
    if "thin_choices" not in names and (thinned := thinning(brief)):
        return *components, thinned
    may_stage = "stage" in brief.components and "stage" not in names
    return (start, *components) if may_stage and (start := lead_in(brief)) else None


def _more_pressure(grid: DialGrid, setting: Setting, brief: Brief) -> tuple[Component, ...] | None:
    """By the weakness that the setting's losses show, or without such losses the agent's worst so far."""
    episodes, components = grid.task.rollouts.episodes(setting), fixed(setting.harness)
    target = target_of(grid.task, brief, setting.harness, episodes)
    suspected = [finding.weakness for finding in (*brief.findings[:1], *brief.elsewhere[:1])]
    suspected += ["wandering"] * any(part.stage for part in components)  # a Stage that sets back is about searching
    # `parting_point` says where a loss went wrong, and not why.
    weaknesses = [target.name] if isinstance(target, Target) and target.name != "parting_point" else suspected
    last = components[-1].contract
    if "no_retry" in weaknesses and last and last.kit == "fail_first_try" and last.params.get("tries", 1) == 1:
        return *components[:-1], kit(last.kit, **(last.params | {"tries": _MORE_TRIES}))
    if set(weaknesses).isdisjoint(_WASTE) or any(map(is_budget, components)):
        return None
    return (*components, budget) if (budget := _budget(grid, setting)) else None


def _budget(grid: DialGrid, setting: Setting) -> Component | None:
    """A step budget, if the wins are long enough for one to cut them down gradually."""
    task = grid.task
    if not (lengths := sorted(len(e.steps) for e in task.rollouts.episodes(setting).values() if e.won)):
        return None
    shortest = min(len(grid.certifier.witness(setting) or ()) or lengths[0], lengths[0])
    if lengths[len(lengths) // 2] < shortest + _ROOM:
        return None
    whole = max(most_steps(setting.harness, task.config.envs), lengths[-1])
    return kit("step_budget", steps=Tied(easy=whole - 1, hard=shortest))
