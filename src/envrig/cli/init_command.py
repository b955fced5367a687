"""`envrig init`."""

import os
import shlex
from argparse import ArgumentParser
from importlib.resources import files
from pathlib import Path
from typing import Any

from envrig.cli.output import Output
from envrig.core.errors import InputError

_FILES = ("my_env.py", "my_agent.py", "test_my_env.py")
_ENV, _AGENT = "--env py:my_env.py:Stockroom", "--agent py:my_agent.py:my_agent"
_NEXT = (
    f"envrig eval {_ENV} {_AGENT}",
    f"envrig rig {_ENV} {_AGENT} --out runs/first",
    f"envrig eval {_ENV} {_AGENT} --harness runs/first --rollouts 20",
    "python -m pytest test_my_env.py  # needs pytest",
)


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("folder", nargs="?", metavar="DIR", help="default: the current folder")


def run(given: dict[str, Any], output: Output) -> int:
    folder = Path(given.get("folder", "."))
    paths = [folder / name for name in _FILES]
    if taken := [path for path in paths if os.path.lexists(path)]:
        raise InputError(f"{taken[0]} exists, so nothing was written. Name another folder: envrig init DIR.")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for path in paths:
            path.write_bytes((files("envrig.cli") / "starter" / f"{path.name}.txt").read_bytes())
    except OSError as error:
        raise InputError(f"Cannot write into {folder}: {error.strerror}. Name another folder.") from None
    commands = [*([] if folder == Path() else [f"cd {shlex.quote(str(folder))}"]), *_NEXT]
    if output.as_json:
        output.json({"files": paths, "next": commands})
        return 0
    output.line(f"Wrote {', '.join(map(str, paths))}. Next:")
    for command in commands:
        output.line(f"  {command}")
    return 0
