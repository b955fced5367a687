"""Generated household tasks: the environment that needs no download."""

from envrig.envs.house.env import House

__all__ = ["House"]
