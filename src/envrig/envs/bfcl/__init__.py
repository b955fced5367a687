"""The multi-turn tasks of the Berkeley Function Calling Leaderboard (BFCL)."""

from envrig.envs.bfcl._env import Bfcl

__all__ = ["Bfcl"]
