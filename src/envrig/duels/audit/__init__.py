"""Decides, without a model, whether an authored environment is sound. Start at `run.py`.

Effort is counted in calls, so a file gets the same answer on any machine. Only slow code meets a clock: the checks are
cut short with the warning `partly_audited` once the file has used 4 CPU seconds, and it is a `crash` at 10.

Known misses: a fault on a seed that is not played; a withheld fact that looks guessable, such as the password
"default"; a tool declared `-> dict` that returns None; a leak that `solve` itself relies on; a shortcut that takes two
conditions at once; and, without a model, a misleading tool or a hint that paraphrases the answer.
"""

from envrig.duels.audit.findings import Audit, Finding
from envrig.duels.audit.run import audit_source

__all__ = ["Audit", "Finding", "audit_source"]
