"""`envrig init`."""

import os
import shlex
from argparse import ArgumentParser
from collections.abc import Iterable, Sequence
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
_MCP_FILE = "mcp.yaml"
_MCP_NEXT = (
    f"envrig eval --env mcp:{_MCP_FILE} --agent idle --rollouts 1  # should lose every task",
    f"envrig eval --env mcp:{_MCP_FILE} --agent reference --rollouts 1  # should win, given `reference` calls",
    f"envrig rig --env mcp:{_MCP_FILE} --agent openai/NAME --max-cost 5 --out runs/first",
)


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("folder", nargs="?", metavar="DIR", help="default: the current folder")
    parser.add_argument(
        "--mcp", metavar="COMMAND", help=f"write {_MCP_FILE} for the MCP server with this command (in quotes) or URL"
    )


def run(given: dict[str, Any], output: Output) -> int:
    folder = Path(given.get("folder", "."))
    paths = [folder / name for name in ([_MCP_FILE] if "mcp" in given else _FILES)]
    if taken := [path for path in paths if os.path.lexists(path)]:
        raise InputError(f"{taken[0]} exists, so nothing was written. Name another folder: envrig init DIR.")
    steps: Sequence[str]
    notes: Sequence[str]
    if "mcp" in given:
        from envrig.cli.init_mcp import CAUTION, START, draft_file

        if folder.is_file():
            raise InputError(f"{folder} is a file, not a folder. If it is part of the command, put that in quotes.")
        draft = draft_file(given["mcp"], folder)
        _write(folder, {_MCP_FILE: "\n".join([*draft.lines, ""]).encode()}, [START] * draft.uses_start)
        state = f"put the server's starting files in {folder / START}, " * draft.uses_start
        steps, notes = _MCP_NEXT, [*CAUTION, *draft.warnings]
        lead = f"Next, {state}fill in the blank keys ({', '.join(draft.blanks)}), and run:"
    else:
        _write(folder, {name: (files("envrig.cli") / "starter" / f"{name}.txt").read_bytes() for name in _FILES})
        steps, notes, lead = _NEXT, (), "Next:"
    commands = [*([] if folder == Path() else [f"cd {shlex.quote(str(folder))}"]), *steps]
    if output.as_json:
        output.json({"files": paths, "next": commands})
        return 0
    output.line(f"Wrote {', '.join(map(str, paths))}. {lead}")
    for line in [*(f"  {command}" for command in commands), *notes]:
        output.line(line)
    return 0


def _write(folder: Path, contents: dict[str, bytes], subfolders: Iterable[str] = ()) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name in subfolders:
            (folder / name).mkdir(exist_ok=True)
        for name, content in contents.items():
            (folder / name).write_bytes(content)
    except OSError as error:
        raise InputError(f"Cannot write into {folder}: {error.strerror}. Name another folder.") from None
