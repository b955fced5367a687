"""Tests an environment against the promises of the interface."""

from envrig.core.conformance.full import check_env
from envrig.core.conformance.resets import reset_problem

__all__ = ["check_env", "reset_problem"]
