"""Tests an environment against the promises of the interface."""

from envrig.runtime.conformance.full import check_env
from envrig.runtime.conformance.resets import reset_problem

__all__ = ["check_env", "reset_problem"]
