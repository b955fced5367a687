"""SWE-bench: fix a reported bug in a repository, judged by its hidden tests."""

from envrig.envs.swebench._env import SweBench

__all__ = ["SweBench"]
