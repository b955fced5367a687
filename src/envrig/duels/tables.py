"""A tournament's result as CSV."""

import csv
import io
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, fields

from envrig.duels.ratings import Rating
from envrig.duels.result import DuelResult
from envrig.duels.tally import Judging, Tally

_TALLY = [field.name for field in fields(Tally)]
_JUDGING = [field.name for field in fields(Judging)]
_RATING = ["rating", "rating_interval"]
_VALIDITY = ["environments", "valid_first_try", "valid_after_repair", "first_try_faults", "faults_after_repair"]


def csv_tables(result: DuelResult) -> dict[str, str]:
    """The text of each file, by its name."""
    authors = [
        {
            "author": author.name,
            **asdict(author),
            **asdict(author.rivals),
            **_rating(result.ratings.authors, author.name),
        }
        | {"misjudgement_interval" if name == "interval" else name: v for name, v in asdict(author.judging).items()}
        for author in result.authors
    ]
    solvers = [
        {"solver": name, **asdict(own), **_rating(result.ratings.solvers, name)} for name, own in result.solvers.items()
    ]
    environments = [
        {
            **asdict(entry),
            **(asdict(entry.rivals) if entry.rivals else {}),
            "kind": entry.standing.kind,
            "goal": entry.standing.goal,
            "repairs": len(entry.drafts) - 1,
            "faults": " ".join(sorted({fault.kind for fault in entry.standing.faults})),
        }
        for entry in result.environments
    ]
    judging = ["misjudgement_interval" if name == "interval" else name for name in _JUDGING]
    about = ["author", "name", "kind", "valid", "repairs", "faults", "countermove_outcome"]
    return {
        "matrix.csv": _csv(["author", "solver", "self_play", *_TALLY], map(asdict, result.matrix)),
        "authors.csv": _csv(["author", *_RATING, *_VALIDITY, "earned_difficulty", *_TALLY, *judging], authors),
        "solvers.csv": _csv(["solver", *_RATING, *_TALLY], solvers),
        "environments.csv": _csv([*about, *_TALLY, "goal"], environments),
    }


def _rating(ratings: Sequence[Rating], name: str) -> dict[str, object]:
    return next(({"rating": r.rating, "rating_interval": r.interval} for r in ratings if r.name == name), {})


def _csv(columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> str:
    """An interval takes two columns."""
    text = io.StringIO()
    writer = csv.writer(text)
    ends = {name: ("_low", "_high") if name.endswith("interval") else ("",) for name in columns}
    writer.writerow(name + end for name in columns for end in ends[name])
    for row in rows:
        cells: list[object] = []
        for name in columns:
            value = row.get(name)
            cells += value if isinstance(value, tuple) else [_cell(value)] * len(ends[name])
        writer.writerow(cells)
    return text.getvalue()


def _cell(value: object) -> object:
    if isinstance(value, dict):
        return " ".join(f"{kind}:{count}" for kind, count in value.items())
    if isinstance(value, str):
        text = " ".join("".join(c if c.isprintable() else " " for c in value).split())
        # A spreadsheet would run such text as a formula.
        return f"'{text}" if text.startswith(("=", "+", "-", "@")) else text
    return value
