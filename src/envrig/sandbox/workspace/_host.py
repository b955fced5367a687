"""The parts of this machine that a workspace sees: its programs, and nothing of its user's."""

import json
import subprocess
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

# Not all of /usr, since people keep projects in /usr/src and settings in /usr/local/etc.
_PROGRAM_FOLDERS = ("bin", "sbin", "lib", "lib32", "lib64", "libexec", "include", "share")
_SETTINGS = (
    *(f"/etc/{name}" for name in ("alternatives", "fonts", "ld.so.cache", "mime.types", "protocols", "services")),
    *(f"{folder}/libreoffice" for folder in ("/etc", "/var/lib")),
    "/var/cache/fontconfig",
)


def system() -> dict[str, Path]:
    """The machine's programs and the settings that they cannot start without."""
    paths = [Path(top, name) for top in ("/usr", "/usr/local", "/") for name in _PROGRAM_FOLDERS]
    paths = [path for path in paths if not path.is_symlink()] + [Path(name) for name in _SETTINGS]
    return {str(path): path for path in paths if path.exists()}


def system_links() -> dict[str, str]:
    """Such as /bin, which most systems point at usr/bin."""
    paths = [Path(top, name) for top in ("/usr", "/usr/local", "/") for name in _PROGRAM_FOLDERS]
    return {str(path): str(path.readlink()) for path in paths if path.is_symlink()}


def covers(mounts: Mapping[str, Path], private: Iterable[Path]) -> dict[str, Path]:
    """Where the mounts would show one of the private paths. What holds another mount cannot be covered."""
    hidden = {path.resolve() for path in private if path.exists()}
    found = {}
    for inside, outside in mounts.items():
        # People export keys in a virtual environment's activate script.
        scripts = {script.resolve() for script in outside.glob("*activate*")} if outside.name == "bin" else set()
        for path in hidden | scripts:
            if outside.resolve() in path.parents:
                found[Path(inside, path.relative_to(outside.resolve()))] = path
    needed = {parent for inside in mounts for parent in (Path(inside), *Path(inside).parents)}
    found = {place: path for place, path in found.items() if place not in needed}
    return {str(place): path for place, path in sorted(found.items()) if not found.keys() & set(place.parents)}


@dataclass(frozen=True, slots=True)
class Python:
    """An interpreter of this machine, with what a workspace must mount to run it and import its packages."""

    executable: Path
    folders: tuple[Path, ...]

    @classmethod
    def own(cls) -> Self:
        """The one that runs envrig."""
        return cls._of(Path(sys.executable), [sys.prefix, sys.base_prefix])

    @classmethod
    def base(cls) -> Self:
        """The one that runs envrig, without its virtual environment."""
        return cls._of(Path(getattr(sys, "_base_executable", sys.executable)).resolve(), [sys.base_prefix])

    @classmethod
    def at(cls, executable: Path) -> Self:
        ask = "import json, sys; print(json.dumps([sys.prefix, sys.base_prefix]))"
        return cls._of(executable, json.loads(subprocess.check_output([executable, "-I", "-c", ask], timeout=60)))

    @classmethod
    def _of(cls, executable: Path, prefixes: list[str]) -> Self:
        # A prefix may be a project or a home folder, so only its parts are taken.
        homes = {Path(prefix) for prefix in prefixes} | {Path(prefix).resolve() for prefix in prefixes}
        links = [executable]
        while links[-1].is_symlink():
            links.append(links[-1].parent / links[-1].readlink())
        homes |= {link.parent.parent for link in links if link.parent.parent.resolve() in homes}
        parts = [home / name for home in homes for name in ("bin", "lib", "lib64", "pyvenv.cfg")]
        parts += [link for link in links if link.parent not in parts]
        known = {*system(), *system_links()}
        wanted = [part for part in parts if part.exists() and known.isdisjoint(map(str, (part, *part.parents)))]
        return cls(executable, tuple(sorted(set(wanted))))
