"""Finds game files, and holds the declarations that both engines share."""

import json
import re
from dataclasses import dataclass
from functools import lru_cache
from os import PathLike
from pathlib import Path

from envrig.core.args import arg
from envrig.core.env import Env
from envrig.core.errors import InputError
from envrig.system.limits import read_text

MAX_BYTES = 10_000_000
NOTHING_HAPPENS = "Nothing happens."
TASK_LEAD = "Your task is to: "

_FETCH = "ALFWorld's alfworld-download fetches it."
_DATA = "json_2.1.1"
_GAME = "game.tw-pddl"
_SPLITS = ("train", "valid_train", "valid_seen", "valid_unseen")
_TASK_ID = re.compile(r"[^./\\:\0][^/\\:\0]*(/[^./\\:\0][^/\\:\0]*){2}")
_LEFT_OUT = re.compile("movable|Sliced")  # kinds of task that the official loader does not play


@dataclass(frozen=True, slots=True)
class GameFile:
    """A game file's path and version: the cache key for its parsed content."""

    path: Path
    changed: int
    size: int

    @classmethod
    def at(cls, path: Path) -> "GameFile":
        stat = path.stat()
        return cls(path, stat.st_mtime_ns, stat.st_size)

    def read(self) -> dict[str, str] | None:
        """The domain, problem and grammar, or None unless the game is marked solvable."""
        try:
            data = json.loads(read_text(self.path, MAX_BYTES))
        except InputError as error:
            raise self.broken(str(error).removeprefix(str(self.path)).strip(":,. ")) from None
        except (ValueError, RecursionError) as error:
            raise self.broken(str(error)) from None
        if not isinstance(data, dict):
            raise self.broken("it holds no JSON object")
        if not data.get("solvable"):
            return None
        parts = ("pddl_domain", "pddl_problem", "grammar")
        if missing := [part for part in parts if not isinstance(data.get(part), str)]:
            raise self.broken(f"it has no text under {missing[0]!r}")
        return {part: data[part] for part in parts}

    def playable(self) -> dict[str, str]:
        if (parts := self.read()) is None:
            raise InputError(f"{self.path}: the game is not marked solvable, so ALFWorld leaves it out. Pick another.")
        return parts

    def broken(self, cause: str) -> InputError:
        return InputError(f"{self.path} is not a readable ALFWorld game: {cause}. Download it again or remove it.")


@lru_cache(maxsize=8192)
def _solvable(file: GameFile) -> bool:
    return file.read() is not None


class Alfworld(Env):
    """Base class of the two engines. It lists the tasks."""

    max_steps = 50
    local_options = safe_options = ("engine",)
    about = (
        "ALFWorld: a text game in one room of a house. A task is to put one or two objects of a kind in or on a "
        "receptacle, perhaps cleaned, heated or cooled first, or to hold an object beside a lamp that was turned on. "
        "Commands must match an offered choice exactly: go to R, open R, close R, take O from R, put O in/on R "
        "(newer games: move O to R), clean O with sinkbasin N, heat O with microwave N, cool O with fridge N, use O, "
        "slice O with K, examine X, look, inventory. Names are numbered, as in 'mug 1'. Anything else answers "
        "'Nothing happens.' and changes nothing, and so does going where you already stand. The agent carries one "
        "object at a time, and sees objects only at the receptacle it stands at, if that is not closed. Cleaning, "
        "heating and cooling act on the held object in one step, with no need to open anything; heating undoes "
        "cooling and the reverse. Each kind of receptacle takes only some kinds of object (no drawer takes a mug), "
        "so try a placement before relying on it. Any object of the right kind counts, and there are often several. "
        "The game ends the moment the goal holds, and cannot be lost. The state has `location` (the receptacles in "
        "reach), `inventory`, `contents` (receptacle to objects), the receptacles that are `open` and `closed`, and "
        "the objects that are `clean`, `hot`, `cool`, `sliced` and `turned_on`."
    )

    def __init__(self, where: str | PathLike[str]) -> None:
        if not where:
            raise InputError(
                f"alfworld needs its games: use {arg('env', 'alfworld:DIR')}, where DIR holds {_DATA}. {_FETCH}"
            )
        folder = Path(where).expanduser().absolute()
        self._root = folder / _DATA if (folder / _DATA).is_dir() else folder
        self.splits = tuple(split for split in _SPLITS if (self._root / split).is_dir())
        self.held_out = tuple(split for split in self.splits if split.endswith("seen"))
        if not self.splits:
            cause = f"it has no {_DATA}/SPLIT ({', '.join(_SPLITS)})" if folder.is_dir() else "no such folder"
            raise InputError(f"alfworld:{where}: {cause}. Give the folder that holds {_DATA}. {_FETCH}")

    def tasks(self, split: str) -> list[str]:
        if split not in self.splits:
            raise InputError(f"{self._root} has no split {split!r}. Choose from {', '.join(self.splits)}.")
        paths = {"/".join(path.parts[-4:-1]): path for path in self._root.glob(f"{split}/*/*/{_GAME}")}
        if not paths:
            raise InputError(f"{self._root / split} has no TASK/TRIAL/{_GAME}. Get the games with alfworld-download.")
        wanted = [task for task in paths if _TASK_ID.fullmatch(task) and not _LEFT_OUT.search(task)]
        kinds: dict[str, list[str]] = {}
        for task in sorted(task for task in wanted if _solvable(self._file(task))):
            kinds.setdefault(task.partition("-")[0], []).append(task)
        # Each kind of goal is spread over the whole list, so that the first N tasks are a fair sample.
        spread = sorted((n / len(kind), task) for kind in kinds.values() for n, task in enumerate(kind))
        return [task for _, task in spread]

    def _file(self, task: str) -> GameFile:
        if not _TASK_ID.fullmatch(task):
            raise InputError(f"{task!r:.200} is no alfworld task. A task is SPLIT/TASK/TRIAL, inside {self._root}.")
        path = self._root / task / _GAME
        try:
            return GameFile.at(path)
        except OSError as error:
            raise InputError(
                f"No alfworld task {task!r:.200}: {error.strerror} ({path!s:.400}). "
                f"A task is a folder SPLIT/TASK/TRIAL, and the splits are {', '.join(self.splits)}."
            ) from None
