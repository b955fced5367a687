"""`openenv:URL`: an environment that an OpenEnv server offers."""

from envrig.envs.openenv._env import OpenEnv

__all__ = ["OpenEnv"]
