"""`openenv:URL`: an environment that an OpenEnv server offers.

An action of one string becomes `do(text)`, one with other fields `act(...)`, and MCP tools stay tools. The server's
`state` is never read, since it may hold the answer, and there is no `solution()`. Episodes take turns if the server has
fewer sessions than `--concurrency`; `check_env` needs two at once, and each worker holds its own.
"""

from envrig.envs.openenv._env import OpenEnv

__all__ = ["OpenEnv"]
