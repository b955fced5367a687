"""`envrig duel audit`: is an authored environment sound?"""

from envrig.api.settings import PathArg
from envrig.core.errors import InputError
from envrig.duels.audit import Audit, audit_source
from envrig.duels.pool import files_at, read_source

__all__ = ["Audit", "audit"]


def audit(file: PathArg) -> Audit:
    """Audit one authored file, without a model. Faults of its code are in the answer, and are never raised."""
    one, *more = files_at(file)
    if more:
        raise InputError(f"{file} holds {len(more) + 1} environments. Name one file.")
    return audit_source(read_source(one), one.stem)
