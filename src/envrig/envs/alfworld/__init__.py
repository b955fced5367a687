"""ALFWorld's household text games, played by envrig's own engine or by TextWorld.

Left out, as in ALFWorld's own loader: games that are not marked solvable, and the `movable` and `Sliced` kinds. Any
command that is not admissible is refused with "Nothing happens.", and letter case counts.

Three rules matter in a Stage. Each kind of receptacle takes only some kinds of object: no drawer takes a mug. Several
receptacles may share a place, and `go to` is refused for any of them once you are there. An object may start in two
receptacles, and taking it from one leaves it listed in the other.

In the state, `location` is the receptacles in reach, and `contents` each receptacle's objects, seen or not.
`solution()` works from any state, and is short but not always the shortest.
"""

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
