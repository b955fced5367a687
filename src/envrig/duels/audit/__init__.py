"""Decides, without a model, whether an authored environment is sound. Start at `run.py`."""

from envrig.duels.audit.findings import Audit, Finding
from envrig.duels.audit.run import audit_source

__all__ = ["Audit", "Finding", "audit_source"]
