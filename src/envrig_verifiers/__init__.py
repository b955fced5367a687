"""The verifiers plug-in `envrig-verifiers`, whose groups play the harnesses that `envrig serve --curriculum` draws.

It is a package of its own because verifiers finds a plug-in only by a top-level module's name.
"""

from envrig_verifiers.harness import EnvrigEnv, EnvrigHarness
from envrig_verifiers.taskset import EnvrigTaskset

__all__ = ["EnvrigEnv", "EnvrigHarness", "EnvrigTaskset"]
