"""What `duel author` returns, and the files that it and a tournament leave in their folders."""

from dataclasses import dataclass, replace
from pathlib import Path

from pydantic_core import to_json

from envrig.duels.record import POOL, Entry, StoredFinding
from envrig.duels.result import DuelResult, duel_result, fault_kinds
from envrig.duels.tables import csv_tables
from envrig.duels.tournament import Tournament
from envrig.runtime.ledger import Spending
from envrig.system.files import write_whole

INVALID = "invalid"
"""The subfolder for refused files, which `authored:` does not read."""


@dataclass(frozen=True, slots=True)
class WrittenEnvironment:
    """The last draft of an environment. `file` is None for a run that is kept in memory."""

    name: str
    file: str | None
    ok: bool
    repairs: int
    kind: str | None
    goal: str | None
    faults: tuple[StoredFinding, ...]
    warnings: tuple[StoredFinding, ...]
    source: str


@dataclass(frozen=True, slots=True)
class AuthoringResult:
    """What `author` wrote. `ok` says that all is valid. The `errors` met an outage, and are in no other count."""

    ok: bool
    model: str
    environments: tuple[WrittenEnvironment, ...]
    valid_first_try: int
    valid_after_repair: int
    first_try_faults: dict[str, int]
    faults_after_repair: dict[str, int]
    errors: int
    error_messages: tuple[str, ...]
    spending: tuple[Spending, ...]
    run: str | None


def authoring_result(writing: Tournament, folder: Path | None) -> AuthoringResult:
    """Of a tournament with one author and no solvers. A file that needs Python which Monty lacks is in no count."""
    (author,), briefs = writing.authors, writing.rules.briefs
    entries = [entry for brief in briefs if (entry := writing.record.entry(author.name, brief.name))]
    first, last = ([e.drafts[place] for e in entries if not e.drafts[-1].unsupported] for place in (0, -1))
    valid = sum(draft.ok for draft in last)
    return AuthoringResult(
        ok=valid == len(briefs),
        model=author.name,
        environments=tuple(save_written(folder, entry) for entry in entries),
        valid_first_try=sum(draft.ok for draft in first),
        valid_after_repair=valid,
        first_try_faults=fault_kinds(first),
        faults_after_repair=fault_kinds(last),
        errors=len(writing.outages),
        error_messages=tuple(sorted(set(writing.outages))),
        spending=writing.runner.ledger.rows,
        run=str(folder) if folder else None,
    )


def save_written(folder: Path | None, entry: Entry) -> WrittenEnvironment:
    """Write the file of `duel author`, unless it exists: the user may have edited it since."""
    draft = entry.standing
    path = folder and (folder if draft.ok else folder / INVALID) / f"{entry.name}.py"
    if path and not path.exists():
        write_whole(path, draft.source.encode())
    return WrittenEnvironment(
        *(entry.name, str(path) if path else None, draft.ok, len(entry.drafts) - 1, draft.kind, draft.goal),
        faults=draft.faults,
        warnings=draft.warnings,
        source=draft.source,
    )


def save_entry(folder: Path | None, entry: Entry) -> None:
    """Write the version of a tournament's environment that stands."""
    if folder:
        path = folder / "environments" / ("" if entry.valid else INVALID) / f"{entry.stem}.py"
        write_whole(path, entry.standing.source.encode())


def publish(tournament: Tournament, folder: Path | None, warnings: list[str]) -> DuelResult:
    """The tournament's result, which is also written to the folder with its tables and environments."""
    record, result = tournament.record, duel_result(tournament.record.store)
    present = {solver.name for solver in tournament.solvers}
    if (result.missing or result.unwritten) and (absent := [name for name in result.solvers if name not in present]):
        warnings.append(f"Not in this command, so any cells that they lack stay empty: {', '.join(absent)}.")
    if refused := [entry.name for entry in result.environments if entry.author == POOL and not entry.valid]:
        warnings.append(f"The audit refused {', '.join(refused)} of the pool. `envrig duel audit` says why.")
    result = replace(
        result,
        errors=result.errors + len(tournament.outages),
        error_messages=(*sorted(set(tournament.outages)), *result.error_messages),
        warnings=(*warnings, *result.warnings),
        run=str(folder) if folder else None,
    )
    if folder:
        for entry in record.entries():
            save_entry(folder, entry)
        write_whole(folder / "result.json", to_json(result, indent=2))
        for name, text in csv_tables(result).items():
            write_whole(folder / name, text.encode())
    return result
