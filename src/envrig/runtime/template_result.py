"""Which tasks a template was paired with in a run, and the agent's rate under it against that on the bare tasks."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from statistics import fmean

from pydantic import BaseModel

from envrig.core.rates import clustered
from envrig.runtime.paired import Difference, Pair, Tally
from envrig.runtime.store import Entry, Store

NOT_APPLICABLE = "not_applicable"
CONTROL = "control"
"""The purpose of bare episodes that are played anew, where the first ones decided which tasks were certified."""
_NOTE = "template"


class LeftOut(BaseModel, frozen=True):
    """A task that was not played under a template. `kind` is "not_applicable", or that of the certifier's fault."""

    task: str
    kind: str
    message: str


class Pairing(BaseModel):
    """A certified pairing: the task, and the id of the harness that the template makes of it."""

    task: str
    harness: str
    changed: int | None = None
    """How many of its episodes the template changed. None until they have been played."""


class Pairings(BaseModel):
    """A run's note on one template. Both mappings go by the bare task's harness id."""

    name: str
    about: str = ""
    certified: dict[str, Pairing] = {}
    left_out: dict[str, LeftOut] = {}

    def save(self, store: Store) -> None:
        store.put_versioned(_NOTE, self.name, self.model_dump())


def stored_pairings(store: Store) -> dict[str, Pairings]:
    return {name: Pairings.model_validate(store.versioned(_NOTE, name)) for name in store.notes(_NOTE)}


@dataclass(frozen=True, slots=True)
class TemplateResult:
    """An agent's success under a template. The figures are None if it was not put to the test, and `note` says why."""

    name: str
    success_rate: float | None
    interval: tuple[float, float] | None
    difference: float | None
    """`success_rate` minus `bare_rate`."""
    difference_interval: tuple[float, float] | None
    bare_rate: float | None
    """On the same tasks without the template. In both rates every task weighs the same."""
    tasks: int
    episodes: int
    changed: int | None
    """The episodes in which the template changed anything. The others dilute `difference`."""
    left_out: tuple[LeftOut, ...]
    about: str
    note: str


def template_results(store: Store) -> tuple[TemplateResult, ...]:
    """The results of the run's templates, worst first."""
    if not (notes := stored_pairings(store)):
        return ()
    entries = store.entries()
    controlled = {entry.harness for entry in entries if entry.kind == CONTROL}
    tallies = _tallies(entry for entry in entries if entry.kind == CONTROL or entry.harness not in controlled)
    errors = Counter(entry.harness for entry in entries if entry.error is not None)
    results = [_result(pairings, tallies, errors, controlled) for pairings in notes.values()]
    return tuple(sorted(results, key=lambda result: (result.difference is None, result.difference or 0, result.name)))


def _tallies(entries: Iterable[Entry]) -> dict[str, Tally]:
    played = [(entry.harness, entry.success) for entry in entries if entry.success is not None]
    episodes, wins = Counter(harness for harness, _ in played), Counter(harness for harness, won in played if won)
    return {harness: Tally(wins[harness], count) for harness, count in episodes.items()}


def _result(
    pairings: Pairings, tallies: Mapping[str, Tally], errors: Counter[str], controlled: set[str]
) -> TemplateResult:
    played = {bare: one for bare, one in pairings.certified.items() if bare in tallies and one.harness in tallies}
    pairs = [Pair(one.task, tallies[bare], tallies[one.harness]) for bare, one in played.items()]
    counts = [one.changed for one in played.values()]
    changed = None if None in counts else sum(filter(None, counts))
    left_out = tuple(pairings.left_out.values())
    rest = len(pairs), sum(pair.b.episodes for pair in pairs), changed, left_out, pairings.about
    controls = controlled & pairings.certified.keys()
    failed = sum(errors[key] for key in {*controls, *(one.harness for one in pairings.certified.values())})
    # An agent that crashes on what a template shows it must not look unharmed.
    warning = f" {failed:,} of its episodes ended in an error, and are in no rate." * bool(failed)
    kinds = Counter(one.kind.replace("_", " ") for one in left_out)
    counted = " Left out: " + ", ".join(f"{count} {kind}" for kind, count in kinds.items()) + "." if kinds else ""
    if not pairs or changed == 0:
        why = f"It changed none of the episodes.{counted}" if pairs else _why_not_played(pairings)
        return TemplateResult(pairings.name, None, None, None, None, None, *rest, f"Not tested. {why}{warning}")
    rate, bare_rate = fmean(pair.b.rate for pair in pairs), fmean(pair.a.rate for pair in pairs)
    each = min(pair.b.episodes for pair in pairs)
    interval = clustered([(pair.b.rate * each, each) for pair in pairs])
    difference = Difference.of(pairs)
    note = (counted + " The rest were played bare again." * bool(controls) + warning).strip()
    return TemplateResult(
        pairings.name, rate, interval, difference.value, difference.interval(), bare_rate, *rest, note
    )


def _why_not_played(pairings: Pairings) -> str:
    if pairings.certified or not pairings.left_out:
        return "No episode has finished."
    first = min(pairings.left_out.values(), key=lambda one: one.kind == NOT_APPLICABLE)
    if first.kind == NOT_APPLICABLE:
        return first.message
    return f"None of {len(pairings.left_out):,} pairings could be certified. {first.task}: {first.message}"
