"""What earlier tasks have shown: drafts that worked, and where on their dials the band lay."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from envrig.curriculum.grid import DialGrid
from envrig.curriculum.outcome import Outcome, Point
from envrig.curriculum.posterior import Tally
from envrig.design.brief import Aim, Brief, Draft
from envrig.design.components import head_start, kit
from envrig.design.explore import setback
from envrig.diagnosis import Finding
from envrig.harness.spec import Component
from envrig.runtime.pool import EnvPool

_REUSES = 2
_BORROWED_ROLLOUTS = 4.0  # tasks differ, so all the others together weigh as much as so few of this task's own


class DraftCache:
    """One task's view of the outcomes so far."""

    def __init__(self, outcomes: Sequence[Outcome]) -> None:
        self._outcomes = outcomes
        self.curves: dict[str, tuple[Point, ...]] = {}
        """This task's own, for later waves."""

    def drafts(self, brief: Brief, envs: EnvPool) -> list[Draft]:
        """Drafts accepted on tasks with the same worst weakness, rebound to this one, the most reliable kind first."""
        tried: Counter[str] = Counter()
        accepted: defaultdict[str, list[Outcome]] = defaultdict(list)
        for outcome in self._outcomes:
            # What helps an agent that sometimes wins seldom helps one that never does.
            alike = outcome.aim is brief.aim and bool(outcome.before.rate) == bool(brief.rate)
            if alike and _worst(outcome.findings) == _worst(brief.findings):
                tried.update(_kind(attempt.components) for attempt in outcome.attempts)
                if outcome.kind == "rigged":
                    accepted[_kind(outcome.attempts[-1].components)].append(outcome)
        drafts: list[Draft] = []
        for kind in sorted(accepted, key=lambda kind: -(len(accepted[kind]) + 1) / (tried[kind] + 2)):
            source = accepted[kind][-1]
            attempt = source.attempts[-1]
            rebind = [_rebind(component, source, brief, envs) for component in attempt.components]
            if all(rebind):
                drafts.append(Draft(tuple(filter(None, rebind)), attempt.weakness, calls=0))
            if len(drafts) == _REUSES:
                break
        return drafts

    def note_curve(self, grid: DialGrid) -> None:
        self.curves[_grid_kind(grid)] = grid.points()

    def prior(self, grid: DialGrid) -> list[Tally] | None:
        """Other tasks' rollouts on this kind of grid, moved to the nearest setting and weighted down."""
        kind = _grid_kind(grid)
        points = [point for outcome in self._outcomes for point in outcome.curves.get(kind, ())]
        if not points or not grid.own:
            return None
        weight = min(_BORROWED_ROLLOUTS / sum(rollouts for _, _, rollouts in points), 0.5)
        tallies = [Tally()] * len(grid.settings)
        for dial, wins, rollouts in points:
            nearest = min(grid.own, key=lambda i: abs(grid.settings[i].harness.dial - dial))
            tallies[nearest] += Tally(wins * weight, rollouts * weight)
        return tallies


def _worst(findings: Sequence[Finding]) -> str | None:
    return findings[0].weakness if findings else None


def _kind(components: Sequence[Component]) -> str:
    """Drafts of one kind have the same components, whatever their tasks' words."""
    return " ".join(
        (c.contract.kit or c.contract.code or "") if c.contract else "stage" if c.stage else "chain" for c in components
    )


def _grid_kind(grid: DialGrid) -> str:
    """With the end at which it meets a known harness, which tells a dial that eases from one that hardens."""
    return f"{_kind(grid.harness.components)} {0 in grid.own:d}"


def _rebind(component: Component, source: Outcome, brief: Brief, envs: EnvPool) -> Component | None:
    """The component with what it took from its own task taken from this one; None if that is not possible."""
    if stage := component.stage:
        if brief.aim is Aim.HARDER:
            return setback(brief, envs)
        along_a_win = source.reference and stage.actions == source.reference[: len(stage.actions)]
        return head_start(brief.reference) if along_a_win else None
    if chain := component.chain:
        return None if any(leg.task == brief.bare.task for leg in chain.then) else component
    contract = component.contract
    if contract is None or contract.kit is None:
        return component
    if contract.kit == "hint":  # a hint about one task misleads on another
        return None
    params = {
        name: _rebound(name, value, source, brief) for name, value in contract.params.items() if value is not None
    }
    return None if None in params.values() else kit(contract.kit, **params)


def _rebound(name: str, value: Any, source: Outcome, brief: Brief) -> Any:
    """A parameter that came from the source's diagnosis or win comes from this task's; None if this task has none."""
    if name == "keep" and value:
        return brief.reference and [str(action) for action in brief.reference]
    for theirs in source.findings:
        for field in ("action", "first"):
            if value == getattr(theirs, field):
                return next((getattr(f, field) for f in brief.findings if f.weakness == theirs.weakness), None)
    return value
