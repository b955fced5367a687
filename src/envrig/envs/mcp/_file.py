"""Reads the file that describes a server, how to reset it, and its tasks."""

import hashlib
import os
import re
import shlex
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Literal, TypeAlias
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from envrig.core.args import arg
from envrig.core.errors import InputError
from envrig.core.types import ToolRole
from envrig.system import yaml_text
from envrig.system.yaml_models import check_format, input_error, without_blanks
from envrig.system.yaml_text import Document, Place

FORMAT = 1
EPISODE_DIR, FILE_DIR = "ENVRIG_EPISODE_DIR", "ENVRIG_FILE_DIR"
_VARIABLE = re.compile(r"\$\{(\w+)\}")
_QUOTED = re.compile(r"'[^']*'|\"[^\"]*\"")
_OPERATORS = ("&&", "||", "|", ";", "&", ">", "<")
_SECRET_LENGTH = 8
"""A variable's value is hidden in messages from this length on. A shorter one would match ordinary text."""
_TEXT_KEYS = ("command", "url", "folder", "setup", "reset", "tools", "instructions")
_TEXT_KEYS_OF_TASKS = ("id", "goal", "check", "split", "tool")


def split_command(text: str) -> list[str]:
    """Split a command line into words as a shell would. Raises ValueError for what only a shell could run."""
    _require_plain_spaces(text)
    words = shlex.split(text)
    if not words:
        raise ValueError("it is empty")
    if re.match(r"\w+=", words[0]):
        raise ValueError(f"no shell runs it, so set {words[0].partition('=')[0]} under `env` in the file")
    if operator := next((word for word in words if word in _OPERATORS), None):
        raise ValueError(f"no shell runs it, so {operator} has no meaning. Write sh -c '...' if you need one")
    return words


def _require_plain_spaces(command: str) -> None:
    """A no-break space joins two words, and a check with one would fail in every episode."""
    if "\xa0" in _QUOTED.sub("", command):
        raise ValueError("it has a no-break space, as text copied from a web page does. Type a plain space there")


def is_address(text: str) -> bool:
    try:
        parts = urlsplit(text)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


@lru_cache(maxsize=4096)
def _valid_script(script: str) -> str:
    """A syntax error would exit with 2, which a check's caller could not tell from a lost episode."""
    _require_plain_spaces(script)
    parsed = subprocess.run(["sh", "-nc", "--", script], capture_output=True, text=True, errors="replace")
    if parsed.returncode:
        raise ValueError(f"sh cannot parse {script!r:.100} ({parsed.stderr.strip()})")
    return script


def _not_empty(value: Any) -> Any:
    if not (value.strip() if isinstance(value, str) else value):
        raise ValueError("it is empty")
    return value


_NOT_EMPTY = AfterValidator(_not_empty)  # min_length would also blame a list for each item that is wrong
Text: TypeAlias = Annotated[str, _NOT_EMPTY]
Scripts: TypeAlias = Annotated[
    tuple[Annotated[Text, AfterValidator(_valid_script)], ...],
    BeforeValidator(lambda value: [value] if isinstance(value, str) else value),
]
Words: TypeAlias = Annotated[
    tuple[str, ...], BeforeValidator(lambda value: split_command(value) if isinstance(value, str) else value)
]
Value: TypeAlias = Annotated[str, BeforeValidator(lambda value: str(value) if type(value) is int else value)]
Role: TypeAlias = Annotated[ToolRole, BeforeValidator(lambda value: str(value).lower())]


class _Data(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Call(_Data):
    tool: Text
    args: dict[str, Any] = {}


class Task(_Data):
    id: Text
    goal: Text
    check: Annotated[Scripts, _NOT_EMPTY]
    setup: Scripts = ()
    reference: tuple[Call, ...] | None = None
    split: Annotated[Text, AfterValidator(str.lower)] = "train"


class Settings(_Data):
    """The keys of the file, which docs/extending/environment.md describes."""

    format: Literal[1] = 1
    command: Words = ()
    url: Text | None = None
    env: dict[str, Value] = {}
    headers: dict[str, Value] = {}
    folder: Text | None = None
    setup: Scripts = ()
    reset: Scripts = ()
    keep_server: bool = False
    deterministic: bool = True
    timeout: float = Field(120, gt=0, le=86_400)
    max_steps: int = Field(30, gt=0)
    instructions: str | None = None
    tools: Annotated[tuple[Text, ...], _NOT_EMPTY] | None = None
    roles: dict[str, Role] = {}
    tasks: Annotated[tuple[Task, ...], _NOT_EMPTY]


@dataclass(frozen=True, slots=True)
class McpFile:
    """A file's settings, with the lines on which they stand."""

    settings: Settings
    document: Document
    directory: Path
    """The folder that holds the file."""

    @property
    def digest(self) -> str:
        """Of the settings as written, so comments and line ends do not count."""
        written = repr(self.settings.model_dump(exclude_defaults=True))
        return hashlib.blake2b(written.encode(), digest_size=4).hexdigest()

    @property
    def folder(self) -> Path | None:
        """The folder of which each episode gets a copy."""
        given = self.settings.folder
        return None if given is None else (self.directory / Path(given).expanduser()).resolve()

    def where(self, *place: str | int) -> str:
        """The file and line of a key, or of the nearest key around it."""
        while place not in self.document.lines:
            place = place[:-1]
        return f"{self.document.path}, line {self.document.lines[place]}"

    def fault(self, place: Place, message: str) -> InputError:
        return InputError(f"{self.where(*place)}: {message}")

    def expanded(self, text: str, episode_dir: Path) -> str:
        """The text with the value of each `${NAME}`."""
        values = {**os.environ, EPISODE_DIR: str(episode_dir), FILE_DIR: str(self.directory)}
        return _VARIABLE.sub(lambda found: values[found[1]], text)

    def without_secrets(self, message: str) -> str:
        """A message that a run may store: the address, and the values of variables, are replaced by their names."""
        if self.settings.url:
            message = message.replace(self.expanded(self.settings.url, Path()), "the server's address")
        for name in self.variables():
            if len(value := os.environ.get(name, "")) >= _SECRET_LENGTH:
                message = message.replace(value, f"${{{name}}}")
        return message

    def variables(self) -> dict[str, Place]:
        """The user's environment variables that the file refers to, each with a place where it does."""
        settings = self.settings
        texts: dict[Place, str] = {("command",): " ".join(settings.command), ("url",): settings.url or ""}
        texts |= {("env", name): value for name, value in settings.env.items()}
        texts |= {("headers", name): value for name, value in settings.headers.items()}
        found = {name: place for place, text in texts.items() for name in _VARIABLE.findall(text)}
        return {name: place for name, place in found.items() if name not in (EPISODE_DIR, FILE_DIR)}


def read_file(where: str | PathLike[str]) -> McpFile:
    """Read and check the file. None of its commands is run."""
    if not where:
        raise InputError(f"Name the file, as in {arg('env', 'mcp:mcp.yaml')}. `envrig init --mcp COMMAND` writes one.")
    if "://" in str(where):
        raise InputError(f"{arg('env', 'mcp:FILE')} takes a file. `envrig init --mcp URL` writes one for an address.")
    if os.name != "posix":
        raise InputError("An MCP environment needs Linux or macOS. On Windows, use WSL.")
    path = Path(where).expanduser()
    document = yaml_text.read(path, _TEXT_KEYS + _TEXT_KEYS_OF_TASKS)
    if not isinstance(document.data, dict):
        raise document.fault(
            document.lines[()], "is not an MCP environment, which has keys such as `command`, `tasks`."
        )
    document.data = _with_lower_keys(document, document.data, (), ())
    check_format(document, FORMAT)
    try:
        settings = Settings.model_validate(without_blanks(document.data))
    except ValidationError as error:
        raise input_error(document, error, {None: Settings, "tasks": Task, "reference": Call}) from None
    file = McpFile(settings, document, path.absolute().parent)
    if settings.tools is None and "tools" in document.data:  # those left out as comments must not all come back
        raise file.fault(("tools",), "`tools` names no tool. List those on offer, or remove the key to offer all.")
    _check_server(file)
    _check_folder(file)
    seen: dict[str, int] = {}
    for number, task in enumerate(settings.tasks):
        if seen.setdefault(task.id, number) != number:
            raise file.fault(("tasks", number, "id"), f"an earlier task has the id {task.id!r:.80}. Rename one.")
    return file


def digest_of(where: str | PathLike[str] = "") -> str:
    """What a run stores, so that it does not resume after the file was edited."""
    return read_file(where).digest


def _with_lower_keys(document: Document, value: Any, old: Place, new: Place) -> Any:
    """The value with the format's own keys in lower case. Their lines are also noted under the new spelling."""
    document.lines[new] = document.lines[old]
    if isinstance(value, list):
        return [_with_lower_keys(document, item, (*old, n), (*new, n)) for n, item in enumerate(value)]
    if not isinstance(value, Mapping):
        return value
    users_keys = any(part in ("env", "headers", "roles", "args") for part in new)
    lowered = {}
    for key, item in value.items():
        if (name := key if users_keys else key.lower()) in lowered:
            raise document.fault(document.lines[*old, key], f"`{name:.80}` is given twice. Keep one.")
        lowered[name] = _with_lower_keys(document, item, (*old, key), (*new, name))
    return lowered


def _check_server(file: McpFile) -> None:
    settings = file.settings
    if bool(settings.command) == bool(settings.url):
        raise file.fault(("url",), "give either `command`, which starts the server, or `url`, where it listens.")
    for name, place in file.variables().items():
        if name not in os.environ:
            raise file.fault(place, f"the environment variable {name} is not set.")
    if not settings.url:
        if settings.headers:
            raise file.fault(("headers",), "`headers` goes with `url`. Give a command its settings under `env`.")
        if not (settings.folder or settings.setup or settings.reset):
            raise file.fault(
                ("command",),
                "nothing resets this server's state. If it is in files, give `folder` or `setup`, and each episode "
                "gets its own. If it is elsewhere, give a `reset` command.",
            )
        return
    if not is_address(file.expanded(settings.url, Path())):
        raise file.fault(("url",), "`url` should be an address such as http://localhost:8000/mcp.")
    for key in "folder", "keep_server":
        if getattr(settings, key):
            raise file.fault((key,), f"`{key}` goes with `command`, since envrig does not start a server at a `url`.")
    if not settings.reset:
        raise file.fault(("url",), "a server at a `url` needs `reset`, a command that restores its starting state.")


def _check_folder(file: McpFile) -> None:
    if (folder := file.folder) is None:
        return
    if not folder.is_dir():
        raise file.fault(("folder",), f"{folder} is not a folder.")
    if file.directory.resolve().is_relative_to(folder):
        raise file.fault(
            ("folder",), "the folder holds this file, so the agent could read the checks. Move one of them."
        )
    for parent, folders, files in os.walk(folder):
        for path in (Path(parent, name) for name in (*folders, *files)):
            if path.is_symlink():
                target, advice = path.readlink(), "Replace it with a copy or a relative link."
            elif path.name == ".git" and path.is_file():  # it names the repository of a worktree or submodule
                target = Path(os.fsdecode(path.read_bytes()).removeprefix("gitdir:").strip())
                advice = "Use a clone, not a worktree or submodule."
            else:
                continue
            if target.is_absolute() or not Path(os.path.realpath(parent / target)).is_relative_to(folder):
                problem = f"in a copy of the folder, {path} would lead outside, and episodes would share its target."
                raise file.fault(("folder",), f"{problem} {advice}")
