"""What earlier tasks have shown: drafts that worked, where on their dials the band lay, and their effects."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence

from envrig.curriculum.grid import DialGrid
from envrig.curriculum.outcome import Attempt, Contrast, Outcome, Point
from envrig.curriculum.posterior import Tally
from envrig.design.brief import Aim, Brief, Draft
from envrig.design.components import name_of
from envrig.design.search import search_drafts
from envrig.diagnosis import Finding
from envrig.harness.spec import Component
from envrig.runtime.pool import EnvPool

_REUSES = 2
_PRIOR_ROLLOUTS = 4.0  # tasks differ, so all the others together weigh as much as so few of this task's own


class DraftCache:
    """One task's view of the outcomes so far, and what it adds to them."""

    def __init__(self, outcomes: Sequence[Outcome]) -> None:
        self._outcomes = outcomes
        self.curves: dict[str, tuple[Point, ...]] = {}
        self.own_contrasts: dict[str, dict[Aim, Contrast]] = {}

    def drafts(self, brief: Brief, envs: EnvPool) -> list[Draft]:
        """The kinds of draft that worked on tasks like this one, most reliable first, bound to this task's evidence."""
        tried: Counter[str] = Counter()
        accepted: defaultdict[str, list[tuple[Outcome, Attempt]]] = defaultdict(list)
        for outcome in self._outcomes:
            if _is_alike(outcome, brief):
                tried.update(_kind(attempt.components) for attempt in outcome.attempts)
                for attempt in outcome.attempts if outcome.kind == "rigged" else ():
                    accepted[_kind(attempt.components)] += [] if attempt.faults else [(outcome, attempt)]
        kinds = [kind for kind in accepted if accepted[kind]]
        kinds.sort(key=lambda kind: -(len(accepted[kind]) + 1) / (tried[kind] + 2))
        drafts = [_rebound(*accepted[kind][-1], brief, envs) for kind in kinds[:_REUSES]]
        return [draft for draft in drafts if draft]

    def note_curve(self, grid: DialGrid) -> None:
        self.curves[_grid_kind(grid)] = grid.points()

    def prior(self, grid: DialGrid) -> list[Tally] | None:
        """Other tasks' rollouts on this kind of grid, moved to the nearest setting and weighted down."""
        kind = _grid_kind(grid)
        points = [point for outcome in self._outcomes for point in outcome.curves.get(kind, ())]
        if not points or not grid.own:
            return None
        weight = min(_PRIOR_ROLLOUTS / sum(rollouts for _, _, rollouts in points), 0.5)
        tallies = [Tally()] * len(grid.settings)
        for dial, wins, rollouts in points:
            nearest = min(grid.own, key=lambda i: abs(grid.settings[i].harness.dial - dial))
            tallies[nearest] += Tally(wins * weight, rollouts * weight)
        return tallies

    def note_contrast(self, draft: Draft, aim: Aim, contrast: Contrast) -> None:
        self.own_contrasts[_kind(draft.components)] = {aim: contrast}

    def contrasts(self, draft: Draft, aim: Aim, others: Sequence[Outcome] | None = None) -> list[Contrast]:
        """Of every task that has tried this kind of draft, whether or not it was accepted there."""
        every = [*(outcome.contrasts for outcome in others or self._outcomes), self.own_contrasts]
        return [found for one in every if (found := one.get(_kind(draft.components), {}).get(aim))]


def _is_alike(outcome: Outcome, brief: Brief) -> bool:
    """Whether a task had to move the same way, and had the weakness that this task's losses show, if they show one."""
    named = outcome.harness and outcome.harness.weakness and outcome.harness.weakness.name
    cause = _main_cause(brief.findings)
    return outcome.aim is brief.aim and cause in (None, named, _main_cause(outcome.findings))


def _main_cause(findings: Sequence[Finding]) -> str | None:
    return findings[0].weakness if findings and findings[0].losses else None


def _kind(components: Sequence[Component]) -> str:
    """Drafts of one kind have the same components, whatever their tasks' words."""
    return " ".join(map(name_of, components))


def _grid_kind(grid: DialGrid) -> str:
    """With the end at which it meets a known harness, which tells a dial that eases from one that hardens."""
    return f"{_kind(grid.harness.components)} {0 in grid.own:d}"


def _rebound(source: Outcome, attempt: Attempt, brief: Brief, envs: EnvPool) -> Draft | None:
    """The same kind of draft built from this task's own diagnosis and win, or else the very draft if it fits."""
    kind = _kind(attempt.components)
    for draft in search_drafts(brief, envs, wanted=kind.split(" ")):
        if _kind(draft.components) == kind:
            return Draft(draft.components, draft.weakness, draft.witness, calls=0)
    fits = all(_fits(component, source, brief) for component in attempt.components)
    return Draft(attempt.components, attempt.weakness, calls=0) if fits else None


def _fits(component: Component, source: Outcome, brief: Brief) -> bool:
    """Whether a contract names nothing from its own task's win that this task's win lacks. Hints are not reused."""
    contract = component.contract
    if contract is None or contract.kit == "hint" or not source.reference or not brief.reference:
        return False
    theirs, ours = (
        _words(" ".join(str(a) for a in win if a.tool != brief.reply_tool))
        for win in (source.reference, brief.reference)
    )
    return _words(f"{contract.code or ''} {list(contract.params.values())}").isdisjoint(theirs - ours)


def _words(text: str) -> set[str]:
    """Without a pattern's escapes, so that `\\\\bclean` gives "clean"."""
    return set(re.findall(r"\w{2,}", re.sub(r"\\+[a-zA-Z]?", " ", text).lower()))
