"""Writes the text of an MCP environment's file from the server's tool list, for `envrig init --mcp`."""

import json
import os
import re
import shlex
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from envrig.core.errors import EpisodeError, InputError
from envrig.envs.mcp import EPISODE_DIR, FILE_DIR, SHOWN_DIR, annotated_role, is_address, list_tools, split_command
from envrig.harness.roles import role_by_name
from envrig.system import yaml_text

if TYPE_CHECKING:
    from mcp.types import Tool as McpTool

START = "start"
"""The folder for the starting state, if the command names none."""
CAUTION = (
    "envrig calls the tools many times, also with random arguments, and does not sandbox the server.",
    "Never use a server whose actions cannot be undone, such as sending mail, paying or changing live data.",
)
_PROGRAMS = (".py", ".js", ".mjs", ".cjs", ".ts", ".sh", ".rb", ".jar", ".dll")
_PLAIN_WORD = re.compile(r"[\w@%+=:,./${}-]+")


@dataclass(slots=True)
class Draft:
    """The file's lines, the keys that the user has to fill in, warnings, and whether it refers to the folder START."""

    lines: list[str] = field(default_factory=list)
    blanks: list[str] = field(default_factory=lambda: ["goal", "check"])
    warnings: list[str] = field(default_factory=list)
    uses_start: bool = False


def draft_file(server: str, directory: Path) -> Draft:
    """Ask the server, given as a command or an address, for its tools. The file is to go into `directory`."""
    url = server.strip() if is_address(server.strip()) else None
    if url and ("@" in urlsplit(url).netloc or urlsplit(url).query):
        raise InputError(
            "--mcp: the address may hold a secret. Leave that out here, and add it to the file as ${NAME}."
        )
    try:
        words = [] if url else [os.path.expanduser(word) for word in split_command(server)]  # noqa: PTH111
        tools = list_tools(words, url)
    except (ValueError, EpisodeError) as error:
        raise InputError(f"--mcp: {error}") from None
    if not tools:
        raise InputError("--mcp: the server has no tools.")
    draft = Draft([*(f"# {line}" for line in CAUTION), "format: 1"])
    if url:
        draft.blanks.insert(0, "reset")
        draft.lines += [
            _entry("url", url),
            "reset:  # a shell command that restores the server's starting state. Episodes take turns",
            "# headers: {Authorization: 'Bearer ${TOKEN}'}",
        ]
    else:
        _add_command(draft, words, directory.resolve())
    draft.lines += ["deterministic: true  # false if answers hold times or random ids", "tools:  # those on offer"]
    draft.lines += map(_tool_line, tools)
    example = next((t for t in tools if (annotated_role(t) or role_by_name(t.name)) == "write"), tools[0])
    call = {"tool": example.name, "args": dict.fromkeys(example.input_schema.get("required") or (), "...")}
    draft.lines += [
        "# roles: {TOOL: check}  # to correct a role: read, write, check, finish or speak",
        "tasks:",
        "  - id: first",
        "    goal:  # what the agent is asked to do" + ("" if url else f". It sees its folder as {SHOWN_DIR}"),
        f"    check:  # a shell command, run in {'this' if url else 'that'} folder. Exit code 0 is a win",
        "    # reference:  # optional: calls that win",
        f"    #   - {json.dumps(call)}",
    ]
    return draft


def _add_command(draft: Draft, words: list[str], directory: Path) -> None:
    """Point the command's data at the episode's folder, so that no episode changes the user's own."""
    paths = {n: path for n, word in enumerate(words) if (path := _path_in(word, is_program=n == 0))}
    variables = "# env: {TOKEN: '${TOKEN}'}"
    if "-m" in words[1:-1] and Path(words[0]).name.startswith("python"):
        paths.pop(module := words.index("-m") + 1, None)
        if any(os.path.exists(words[module].partition(".")[0] + ending) for ending in ("", ".py")):  # noqa: PTH110
            variables = _entry("env", {"PYTHONPATH": _anchored(Path.cwd(), directory)})
    data = {n: path.resolve() for n, path in paths.items() if n and not (path.is_file() and path.suffix in _PROGRAMS)}
    folder = next((path for path in reversed(data.values()) if path.is_dir()), None)
    holds_file = folder is not None and directory.is_relative_to(folder)
    copies = []
    for n, path in paths.items():
        if n not in data or (data[n] != folder and directory.is_relative_to(data[n])):
            new = _anchored(path, directory)
            if n in data:
                draft.warnings.append(
                    f"The command still names your own {data[n]}, which holds the checks and so is not copied. "
                    "If the tools can read or change it, take it out of `command`."
                )
        elif folder and (data[n] == folder or (data[n].is_relative_to(folder) and not holds_file)):
            new = str(Path(f"${{{EPISODE_DIR}}}", data[n].relative_to(folder)))
        else:
            new = f"${{{EPISODE_DIR}}}/{data[n].name}"
            copies.append(f"cp -R {_for_shell(data[n], directory)} .")
        words[n] = words[n].removesuffix(_value_of(words[n])) + new
    draft.uses_start = folder is None or holds_file
    start = START if folder is None or holds_file else _relative(folder, directory)
    draft.lines += [
        _entry("command", " ".join(word if _PLAIN_WORD.fullmatch(word) else shlex.quote(word) for word in words)),
        f"{_entry('folder', start)}  # each episode gets a copy, in which its own server starts",
        _entry("setup", copies) if copies else "# setup: COMMAND  # run in the copy before each episode",
        "# reset: COMMAND  # needed if the server keeps any state outside that folder. Episodes then take turns",
        "# keep_server: true  # saves a start per episode, if the server holds no state in memory and no file open",
        variables,
    ]


def _value_of(word: str) -> str:
    return word.partition("=")[2] if word.startswith("-") else word


def _path_in(word: str, is_program: bool) -> Path | None:
    """The file or folder that a word names. The server has run by now, so one that it creates exists too."""
    value = _value_of(word)
    if not value or (is_program and "/" not in value):
        return None
    return Path(os.path.abspath(value)) if os.path.exists(value) else None  # noqa: PTH100, PTH110


def _relative(path: Path, directory: Path) -> str:
    return str(path.relative_to(directory) if path.is_relative_to(directory) else path)


def _anchored(path: Path, directory: Path) -> str:
    return str(Path(f"${{{FILE_DIR}}}", _relative(path, directory)))


def _for_shell(path: Path, directory: Path) -> str:
    return f'"${FILE_DIR}"/' * path.is_relative_to(directory) + shlex.quote(_relative(path, directory))


def _entry(key: str, value: object) -> str:
    return yaml_text.dump({key: value}).rstrip()


def _tool_line(tool: "McpTool") -> str:
    """A tool that says that it changes the outside world is left out, as a comment."""
    role = annotated_role(tool)
    name = tool.name if re.fullmatch(r"[A-Za-z][\w.-]*", tool.name, re.ASCII) else json.dumps(tool.name)
    about = "".join(filter(str.isprintable, " ".join((tool.description or "").split())))
    if role != "read" and tool.annotations and tool.annotations.open_world_hint:
        return f"  # - {name}  # left out, since it acts on the outside world: {about:.50}".rstrip(": ")
    return f"  - {name}  # {role or role_by_name(tool.name) + ' (guessed)'}: {about:.70}".rstrip(": ")
