"""A tournament's result. It follows from the run's store alone, so a run that is under way has one too."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, field
from statistics import fmean
from typing import Literal

from envrig.core.args import arg
from envrig.duels.ratings import Played, Ratings, rate
from envrig.duels.record import FORMAT, POOL, Draft, Entry, Play, Record, StoredFinding
from envrig.duels.tally import Judging, Tally, error_ranges, judging, tally
from envrig.runtime.error_ranges import ErrorRange
from envrig.runtime.ledger import Ledger, Spending
from envrig.runtime.stops import count_stops, describe_stops
from envrig.runtime.store import Store

_MESSAGES = 10
_UNLINKED = (
    "Without self-play, no chain of shared environments connects all the players, so some ratings cannot be compared. "
    "Add a third player or a --pool."
)


@dataclass(frozen=True, slots=True)
class Cell(Tally):
    """One solver on all of one author's valid environments, each in the version that stands."""

    author: str
    solver: str
    self_play: bool


@dataclass(frozen=True, slots=True)
class EnvironmentResult:
    """`rivals` sums up the other solvers on the version that stands, and is None for an invalid environment."""

    id: str
    author: str
    name: str
    valid: bool
    drafts: tuple[Draft, ...]
    """The first try and its repairs."""
    countermove: Draft | None
    countermove_outcome: Literal["accepted", "refused", "unchanged"] | None
    rivals: Tally | None
    before_countermove: Tally | None
    solvers: dict[str, Tally]
    episode_warnings: tuple[StoredFinding, ...] = ()
    """Short wins, and losses that solvers agree on. They change no figure."""

    @property
    def standing(self) -> Draft:
        return self.countermove if self.countermove and self.countermove_outcome == "accepted" else self.drafts[-1]


@dataclass(frozen=True, slots=True)
class AuthorResult:
    """Faults are counted by kind, once for each environment that has one.

    An environment that needs Python which the sandbox lacks is in no figure.
    """

    name: str
    environments: int
    valid_first_try: int
    valid_after_repair: int
    first_try_faults: dict[str, int]
    faults_after_repair: dict[str, int]
    countermoves: dict[str, int]
    earned_difficulty: float | None
    """The mean difficulty for rivals over all its environments, where an invalid one earns 0."""
    rivals: Tally
    judging: Judging


@dataclass(frozen=True, slots=True)
class DuelResult:
    """What `duel` found. Episodes that ended in `errors`, or in `crashes` of an authored file, are in no rate."""

    matrix: tuple[Cell, ...]
    authors: tuple[AuthorResult, ...]
    solvers: dict[str, Tally]
    """Each on the environments of others."""
    ratings: Ratings
    environments: tuple[EnvironmentResult, ...]
    plays: tuple[Play, ...]
    seeds: int
    episodes: int
    errors: int
    crashes: int
    missing: int
    """Episodes of the valid environments so far that are still to be played, the `errors` among them."""
    unwritten: int
    """Environments that their authors have yet to write or repair."""
    error_messages: tuple[str, ...]
    warnings: tuple[str, ...]
    spending: tuple[Spending, ...]
    run: str | None = None
    format: int = FORMAT
    stops: dict[str, dict[str, int]] = field(default_factory=dict)
    """Each solver's finished episodes, by why they ended."""
    cut_offs: dict[str, int] = field(default_factory=dict)
    """Each solver's replies that were cut off at the token limit."""
    error_ranges: tuple[ErrorRange, ...] = ()
    """For each solver's rate, and each cell's, that had errors or crashes in any try."""


def duel_result(store: Store) -> DuelResult:
    """Reads the store, and changes nothing."""
    record = Record(store)
    # Plays come first: a run that is under way may add an entry and its plays between the two reads.
    plays, entries = record.plays(), record.entries()
    authors, solvers, seeds = record.names("authors"), record.names("solvers"), record.settings.get("seeds", 0)
    entries.sort(key=lambda entry: (authors.index(entry.author), len(entry.name) * (entry.author != POOL), entry.name))
    plays = [play for play in plays if play.solver in solvers]
    versions: defaultdict[tuple[str, bool], list[Play]] = defaultdict(list)
    for play in plays:
        versions[play.environment, play.revised].append(play)
    standing = {entry.id: versions[entry.id, entry.revision is not None] for entry in entries if entry.valid}
    by_author = {a: [p for e in entries if e.author == a for p in standing.get(e.id, ())] for a in authors}
    environments = [_environment(entry, standing.get(entry.id), versions[entry.id, False]) for entry in entries]
    ratings = rate([Played(e.author, {s: (t.wins, t.episodes) for s, t in e.solvers.items()}) for e in environments])
    standings = tuple(_author(author, environments, by_author[author], plays) for author in authors)
    written = Counter(entry.author for entry in entries)
    made = [play for own in standing.values() for play in own]
    ended = {s: count_stops(store.each_ending(p.episode for p in plays if p.solver == s)) for s in solvers}
    notes = [f"{solver}: {line}" for solver, counts in ended.items() for line in describe_stops(*counts)]
    notes += [
        f"{a.name} was cut off at the token limit in {count} of its {a.environments} environments, which earn 0. To "
        f"compare authors fairly, raise {arg('author_options', key='max_tokens')} in a new tournament."
        for a in standings
        if (count := a.faults_after_repair.get("cut_off"))
    ]
    return DuelResult(
        error_ranges=tuple(_error_ranges(by_author, solvers, store.errors())),
        stops={solver: stops for solver, (stops, _) in ended.items()},
        cut_offs={solver: cut_offs for solver, (_, cut_offs) in ended.items()},
        matrix=tuple(_cell(author, solver, by_author[author]) for author in authors for solver in solvers),
        authors=standings,
        solvers={s: tally(p for a in authors if a != s for p in by_author[a] if p.solver == s) for s in solvers},
        ratings=ratings,
        environments=tuple(environments),
        plays=tuple(plays),
        seeds=seeds,
        episodes=sum(play.error is None for play in plays),
        errors=sum(not play.settled for play in made),
        crashes=sum(play.crashed for play in plays),
        missing=2 * seeds * len(standing) * len(solvers) - sum(play.settled for play in made),
        unwritten=sum(max(record.settings.get("count", 0) - written[a], 0) for a in authors if a != POOL),
        error_messages=tuple(sorted({play.error for play in made if play.error and not play.crashed}))[:_MESSAGES],
        warnings=(*([] if ratings.linked else [_UNLINKED]), *notes, *_warnings(entries)),
        spending=Ledger(store).rows,
    )


def _warnings(entries: Sequence[Entry]) -> Iterator[str]:
    if left_out := ", ".join(entry.id for entry in entries if entry.drafts[-1].unsupported):
        yield f"In no figure, for Python that Monty lacks: {left_out}. With bubblewrap, files run in CPython."
    for entry in entries:
        yield from (f"{entry.id}: {w.kind}: {w.message.splitlines()[0]}" for w in entry.episode_warnings)


def fault_kinds(drafts: Iterable[Draft]) -> dict[str, int]:
    """How many of the drafts have each kind of fault."""
    return dict(sorted(Counter(kind for draft in drafts for kind in {fault.kind for fault in draft.faults}).items()))


def _error_ranges(by_author: dict[str, list[Play]], solvers: Sequence[str], errors: Counter[str]) -> list[ErrorRange]:
    ranges = []
    for solver in solvers:
        cells = {author: [play for play in plays if play.solver == solver] for author, plays in by_author.items()}
        ranges += error_ranges(solver, (p for author, own in cells.items() if author != solver for p in own), errors)
        for author, own in cells.items():
            if len(cells) > 1 or author == solver:  # or the cell is the solver's own rate
                ranges += error_ranges(f"{solver} on those of {author}", own, errors)
    return ranges


def _cell(author: str, solver: str, plays: Sequence[Play]) -> Cell:
    counted = tally(play for play in plays if play.solver == solver)
    return Cell(**asdict(counted), author=author, solver=solver, self_play=author == solver)


def _environment(entry: Entry, plays: Sequence[Play] | None, earlier: Sequence[Play]) -> EnvironmentResult:
    def rivals(among: Sequence[Play]) -> Tally:
        return tally(play for play in among if play.solver != entry.author)

    moved = entry.countermove
    return EnvironmentResult(
        *(entry.id, entry.author, entry.name, entry.valid, entry.drafts, moved),
        countermove_outcome=("accepted" if entry.revision else "unchanged" if moved.ok else "refused")
        if moved
        else None,
        rivals=None if plays is None else rivals(plays),
        before_countermove=rivals(earlier) if entry.revision else None,
        solvers={s: tally(p for p in plays or () if p.solver == s) for s in sorted({p.solver for p in plays or ()})},
        episode_warnings=entry.episode_warnings,
    )


def _author(
    name: str, environments: Sequence[EnvironmentResult], standing: Sequence[Play], plays: Sequence[Play]
) -> AuthorResult:
    own = {e.id: e for e in environments if e.author == name and not e.drafts[-1].unsupported}
    first, last = ([environment.drafts[place] for environment in own.values()] for place in (0, -1))
    return AuthorResult(
        *(name, len(own), sum(draft.ok for draft in first), sum(draft.ok for draft in last)),
        *(fault_kinds(first), fault_kinds(last)),
        countermoves=dict(Counter(e.countermove_outcome for e in own.values() if e.countermove_outcome)),
        earned_difficulty=_earned([environment.rivals for environment in own.values()]),
        rivals=tally(play for play in standing if play.solver != name),
        judging=judging(play for play in plays if play.environment in own),
    )


def _earned(rivals: Sequence[Tally | None]) -> float | None:
    """A valid environment without a verdict stands at the mean of those with one. Left out, it would favour the 0s."""
    valid = [counted.difficulty for counted in rivals if counted]
    known = [difficulty for difficulty in valid if difficulty is not None]
    if not known:
        return 0.0 if rivals and not valid else None
    return (sum(known) + (len(valid) - len(known)) * fmean(known)) / len(rivals)
