"""Finds the user's own Python files behind an argument, so that a run notices when one is edited."""

import ast
import hashlib
import inspect
import sys
import sysconfig
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec, resolve_name
from pathlib import Path

_NOT_THE_USERS = (Path(__file__).resolve().parents[1], Path(sysconfig.get_path("stdlib")).resolve())
_PACKAGE_FOLDERS = {"site-packages", "dist-packages"}


def own_code(given: Iterable[object]) -> dict[str, dict[str, str]]:
    """The `project_files` of each of these arguments that has any, by the name of its class or function."""
    by_name = defaultdict(list)
    for each in given:
        thing = getattr(each, "func", each)
        name = each.rpartition(":")[2] if isinstance(each, str) else getattr(thing, "__name__", type(thing).__name__)
        by_name[name].append(each)
    return {name: files for name, same in sorted(by_name.items()) if (files := project_files(same))}


def project_files(given: Iterable[object]) -> dict[str, str]:
    """The names, by digest, of the files that name or define these objects, and of those that they import.

    Imports are read from the source, so those inside functions count too. Installed packages are left out.
    """
    waiting = [root for each in given for root in _roots(each)]
    seen: set[Path] = set()
    names: dict[str, str] = {}
    while waiting:
        path, package = waiting.pop()
        if (path := path.resolve()) in seen or not _is_the_users(path):
            continue
        seen.add(path)
        source = path.read_bytes().removeprefix(b"\xef\xbb\xbf").replace(b"\r\n", b"\n")
        name = f"{path.parent.name}/{path.name}" if package else path.name
        names[hashlib.blake2b(source, digest_size=8).hexdigest()] = name
        for module in _imported(source):
            with suppress(ImportError):  # a relative import outside a package
                waiting += _files_of(resolve_name(module, package))
    return dict(sorted(names.items()))


def _roots(given: object) -> Iterator[tuple[Path, str]]:
    """Each file with its package."""
    if isinstance(given, str):
        place = given.removeprefix("py:").rpartition(":")[0] if given.startswith("py:") else ""
        if place.endswith(".py") or "/" in place:
            yield Path(place).expanduser(), ""
        elif place:
            yield from _files_of(place)
        return
    thing = getattr(given, "func", given)
    defined = thing if inspect.isroutine(thing) or inspect.isclass(thing) else type(thing)
    with suppress(TypeError, OSError):  # a built-in, or a class in a notebook
        if file := inspect.getsourcefile(defined):
            yield Path(file), getattr(sys.modules.get(defined.__module__), "__package__", None) or ""


def _is_the_users(path: Path) -> bool:
    installed = _PACKAGE_FOLDERS.intersection(path.parts) or any(map(path.is_relative_to, _NOT_THE_USERS))
    return path.suffix == ".py" and not installed and path.is_file()


@lru_cache(maxsize=256)
def _imported(source: bytes) -> tuple[str, ...]:
    """The modules that the source may import. In `from a import b`, b may be one."""
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source)
    except (SyntaxError, ValueError, RecursionError):
        return ()
    modules = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            modules += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            base = "." * node.level + (f"{node.module}." if node.module else "")
            modules += [base + alias.name for alias in node.names]
    return tuple(m for m in dict.fromkeys(modules) if m.partition(".")[0] not in ("envrig", "__main__"))


def _files_of(module: str) -> Iterator[tuple[Path, str]]:
    """The files of a module and of the packages around it, without importing any."""
    top, *parts = module.split(".")
    try:
        spec: ModuleSpec | None = find_spec(top)
    except (ImportError, ValueError):
        return
    package = ""
    for part in (top, *parts):
        if package:
            spec = spec and PathFinder.find_spec(part, list(spec.submodule_search_locations or ()))
        if spec is None:
            return
        if spec.submodule_search_locations is not None:
            package = f"{package}.{part}".lstrip(".")
        if spec.origin and spec.has_location:
            yield Path(spec.origin), package
        if spec.submodule_search_locations is None:
            return
