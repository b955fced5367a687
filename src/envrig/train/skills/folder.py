"""Reads and writes a skill bank: a folder of `NAME/SKILL.md` files in the Agent Skills format."""

import re
import textwrap
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from itertools import count, islice
from pathlib import Path
from typing import Any

import yaml

from envrig.core.args import arg
from envrig.core.errors import InputError
from envrig.system import yaml_text
from envrig.train.skills.skill import Skill

FORMAT = 1
FILE_NAME = "SKILL.md"
MAX_SKILLS = 5000
MAX_CHARACTERS = 100_000
_VERSION, _GOALS, _TASKS = "envrig-format", "envrig-goals", "envrig-tasks"
_LONGEST_NAME = 58  # the format allows 64, which leaves room for a number
_PARTS = re.compile(r"(\s*)---[ \t]*\n(.*?)^---[ \t]*$(.*)", re.DOTALL | re.MULTILINE)
_HEADING = re.compile(r"#[^\S\n]+(.+)")
_EXAMPLE = "Begin it with the lines `---`, `name: NAME`, `description: WHEN TO USE IT` and `---`."


def read_bank(folder: Path) -> list[Skill]:
    """Read the skills in a folder's subfolders. One skill's folder or file may be given too."""
    if not folder.exists():
        raise InputError(
            f"{arg('skills', folder)}: no such folder. Give one that holds NAME/{FILE_NAME} for each skill."
        )
    if not (paths := [folder] if folder.is_file() else skill_files(folder)):
        raise InputError(f"{arg('skills', folder)} holds no skill. Give a folder that holds NAME/{FILE_NAME} for each.")
    return [_read(path)[0] for path in paths]


def skill_files(folder: Path) -> list[Path]:
    try:
        folders = [folder, *(sub for sub in folder.iterdir() if sub.is_dir() and not sub.name.startswith("."))]
        found = (path for sub in folders for path in sub.iterdir() if path.name.lower() == FILE_NAME.lower())
        paths = sorted(islice(found, MAX_SKILLS + 1))
    except OSError as error:
        raise InputError(f"{error.filename}: cannot be read ({error.strerror}).") from None
    if len(paths) > MAX_SKILLS:
        raise InputError(f"{folder} holds more than {MAX_SKILLS:,} skills, which is the limit. Give a part of them.")
    return paths


def write_bank(folder: Path, skills: Sequence[Skill]) -> list[Path]:
    """Replace the skills that envrig wrote there before, and leave all else alone. Returns each skill's file."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for path in skill_files(folder):
            with suppress(InputError, OSError):
                if _read(path)[1]:
                    path.unlink()
                    path.parent.rmdir()
        return [_write(folder, skill) for skill in skills]
    except OSError as error:
        raise InputError(f"{folder}: cannot write there ({error.strerror}).") from None


def _write(folder: Path, skill: Skill) -> Path:
    plain = unicodedata.normalize("NFKD", skill.title).encode("ascii", "ignore").decode().lower()
    words = textwrap.wrap(" ".join(re.findall("[a-z0-9]+", plain)), _LONGEST_NAME)
    stem = words[0].strip().replace(" ", "-") if words else "skill"
    name = next(name for n in count(1) if not (folder / (name := stem if n == 1 else f"{stem}-{n}")).exists())
    metadata = {_VERSION: str(FORMAT), _GOALS: "\n".join(skill.goals), _TASKS: "\n".join(skill.tasks)}
    lines = ["---", f"name: {_scalar(name)}", f"description: {_scalar(skill.description)}", "metadata:"]
    lines += [f"  {key}: {_scalar(value)}" for key, value in metadata.items() if value]
    (folder / name).mkdir()
    path = folder / name / FILE_NAME
    path.write_text("\n".join([*lines, "---", "", f"# {skill.title}", "", skill.content, ""]), encoding="utf-8")
    return path


def _scalar(text: str) -> str:
    # skills-ref ends the front matter at any three hyphens, even inside quotes.
    return yaml.dump(text, default_style='"', allow_unicode=True, width=2**30).strip().replace("---", r"--\x2d")


def _read(path: Path) -> tuple[Skill, bool]:
    """The skill, and whether envrig wrote it."""
    parts = _PARTS.match(_text(path))
    if parts is None or not parts[2].strip():
        raise InputError(f"{path}: has no front matter between two lines of `---`. {_EXAMPLE}")
    # The padding keeps the file's own line numbers.
    document = yaml_text.parse(("\n" * (parts[1].count("\n") + 1) + parts[2]).encode(), path, _AsText())
    fields = _lowered(document.data, path)
    metadata = _lowered(fields.get("metadata") or {}, path)
    if (version := metadata.get(_VERSION)) not in (None, str(FORMAT)):
        raise InputError(f"{path}: has {_VERSION} {version!r:.20}, and this envrig reads {FORMAT}. Upgrade envrig.")
    name, description = fields.get("name") or path.parent.name, fields.get("description")
    if not isinstance(name, str) or not isinstance(description, str) or not description.strip():
        raise InputError(f"{path}: needs a `name` and a `description`, both as text. {_EXAMPLE}")
    body = "\n".join(line.rstrip() for line in parts[3].split("\n")).strip()
    heading = _HEADING.match(body)
    title, content = (heading[1], body[heading.end() :].strip()) if heading else (name.replace("-", " "), body)
    goals, tasks = (tuple(filter(None, str(metadata.get(key) or "").split("\n"))) for key in (_GOALS, _TASKS))
    return Skill(" ".join(title.split()), " ".join(description.split()), content, goals, tasks), version is not None


def _text(path: Path) -> str:
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MAX_CHARACTERS + 1)
    except UnicodeDecodeError:
        raise InputError(f"{path}: is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}).") from None
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"{path}: is longer than {MAX_CHARACTERS:,} characters, which is the limit. Shorten it.")
    return text


def _lowered(data: object, path: Path) -> dict[str, Any]:
    if not isinstance(data, dict):
        raise InputError(f"{path}: expected lines of `key: value`, and found {data!r:.80}. {_EXAMPLE}")
    return {key.strip().lower(): value for key, value in data.items()}


class _AsText(frozenset[str]):
    """A set that contains every key, which makes the YAML parser read all front matter values as text."""

    def __contains__(self, key: object) -> bool:
        return True
