"""What the run cost."""

from collections import Counter, defaultdict

from envrig.report.run import Json, Run
from envrig.runtime.ledger import Ledger

_MESSAGES = 10


def cost(run: Run) -> Json:
    work: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for entry in run.entries:
        tally = work[entry.kind]
        tally["episodes" if entry.error is None else "errors"] += 1
        tally["steps"] += entry.steps
    errors = Counter(entry.error[:600] for entry in run.entries if entry.error is not None)
    if len(errors) > _MESSAGES:
        run.left_out.append(f"The {_MESSAGES} commonest of {len(errors):,} different errors are listed.")
    return {
        "spending": Ledger(run.store).rows,
        "work": work,
        "errors": errors.most_common(_MESSAGES),
        "tries": run.store.notes("try"),
    }
