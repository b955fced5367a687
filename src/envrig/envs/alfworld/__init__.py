"""ALFWorld's household text games, played by envrig's own engine or by TextWorld."""

from os import PathLike

from envrig.core.args import env_arg
from envrig.core.env import Env
from envrig.core.errors import InputError
from envrig.envs.alfworld._fast import FastAlfworld
from envrig.envs.alfworld._official import OfficialAlfworld

__all__ = ["open_alfworld"]


def open_alfworld(where: str | PathLike[str] = "", engine: str = "fast") -> Env:
    """The games under `where`, the folder that holds json_2.1.1. `engine` is "fast" or "official"."""
    match str(engine).lower():
        case "fast":
            return FastAlfworld(where)
        case "official":
            return OfficialAlfworld(where)
    raise InputError(
        f"alfworld has no engine {engine!r}. Use {env_arg('engine', 'fast')} (the default) or "
        f"{env_arg('engine', 'official')}."
    )
