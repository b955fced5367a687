"""What earlier waves of tasks taught: drafts that worked, and where on their dials the band lay."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from envrig.harness.spec import Component
from envrig.rigger.brief import Brief, Draft
from envrig.rigger.curve import Tally
from envrig.rigger.diagnosis import Finding
from envrig.rigger.ladder import Ladder
from envrig.rigger.outcome import Outcome
from envrig.rigger.parts import head_start, kit

_REUSES = 2
_BORROWED_ROLLOUTS = 4.0  # tasks differ, so all the others together weigh as much as so few of this task's own


class Library:
    """One task's view of the outcomes so far."""

    def __init__(self, outcomes: Sequence[Outcome]) -> None:
        self._outcomes = outcomes
        self.curves: dict[str, tuple[tuple[float, float, float], ...]] = {}

    def drafts(self, brief: Brief) -> Iterator[Draft]:
        """Drafts accepted for this task's weaknesses, its worst first, each recut for this task."""
        rank = {name: place for place, name in enumerate(_names(brief.findings))}
        found: dict[str, tuple[int, Draft]] = {}
        successes: Counter[str] = Counter()
        for outcome in self._outcomes:
            worst = _names(outcome.findings)[0]
            if outcome.kind == "rigged" and outcome.aim is brief.aim and worst in rank:
                attempt = outcome.attempts[-1]
                components = [_recut(component, outcome, brief) for component in attempt.components]
                if recut := tuple(c for c in components if c) if all(components) else ():
                    successes[key := repr(recut)] += 1
                    found[key] = (
                        min(rank[worst], found.get(key, (len(rank),))[0]),
                        Draft(recut, attempt.weakness, calls=0),
                    )
        for key in sorted(found, key=lambda key: (found[key][0], -successes[key]))[:_REUSES]:
            yield found[key][1]

    def note_curve(self, ladder: Ladder) -> None:
        own = [rung for rung in ladder.rungs if rung.components is ladder.harness.components]
        tallies = [(rung.dial, ladder.trials.tally(rung)) for rung in own]
        self.curves[_kind(ladder)] = tuple((dial, t.wins, t.rollouts) for dial, t in tallies if t.rollouts)

    def borrowed(self, ladder: Ladder) -> list[Tally] | None:
        """Other tasks' rollouts on this kind of ladder, moved to the nearest rung and weighed down."""
        own = [i for i, rung in enumerate(ladder.rungs) if rung.components is ladder.harness.components]
        points = [point for outcome in self._outcomes for point in outcome.curves.get(_kind(ladder), ())]
        if not points or not own:
            return None
        weight = min(_BORROWED_ROLLOUTS / sum(rollouts for _, _, rollouts in points), 0.5)
        tallies: defaultdict[int, Tally] = defaultdict(Tally)
        for dial, wins, rollouts in points:
            nearest = min(own, key=lambda i: abs(ladder.rungs[i].dial - dial))
            tallies[nearest] += Tally(wins * weight, rollouts * weight)
        return [tallies[i] for i in range(len(ladder.rungs))]


def _names(findings: Iterable[Finding]) -> list[str]:
    return list(dict.fromkeys(finding.weakness for finding in findings)) or ["none"]


def _kind(ladder: Ladder) -> str:
    """Ladders of one kind have the same components and the same ranges, whatever their tasks' words."""

    def of(component: Component) -> str:
        if contract := component.contract:
            tied = {name: value for name, value in contract.params.items() if isinstance(value, dict)}
            return f"{contract.kit}{tied or ''}" if contract.kit else contract.code or ""
        length = component.stage and component.stage.length
        return "chain" if component.chain else f"stage{getattr(length, 'hard', 1) == 0:d}"

    return " ".join(map(of, ladder.harness.components))


def _recut(component: Component, source: Outcome, brief: Brief) -> Component | None:
    """The component with what it took from its own task taken from this one; None if it cannot travel."""
    if stage := component.stage:
        along_a_win = source.reference and stage.actions == source.reference[: len(stage.actions)]
        if along_a_win and brief.reference and len(brief.reference) > 1:
            return head_start(brief.reference)
        return None
    if chain := component.chain:
        return None if any(leg.task == brief.bare.task for leg in chain.then) else component
    contract = component.contract
    if contract is None or contract.kit is None:
        return component
    if contract.kit == "hint":  # what is true of one task misleads on another
        return None
    params = {name: _rebound(name, value, source, brief) for name, value in contract.params.items()}
    return None if None in params.values() else kit(contract.kit, **params)


def _rebound(name: str, value: Any, source: Outcome, brief: Brief) -> Any:
    if name == "keep":
        return brief.reference and [str(action) for action in brief.reference]
    for theirs in source.findings:
        for ours in brief.findings:
            for field in ("action", "first"):
                if ours.weakness == theirs.weakness and value == getattr(theirs, field):
                    return getattr(ours, field) or value
    return value
