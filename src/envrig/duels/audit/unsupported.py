"""Tells an error of Monty's, which ordinary Python would not raise, from an error of the author's."""

import ast
import builtins
import importlib
import re
import sys

from envrig.envs.authored.faults import ProgramError
from envrig.sandbox.source import parse

_GAP = re.compile(
    r"^NotImplementedError|(does not|not yet|n't) support|is not supported(?! between)|cannot suspend|"
    r"callable replacement|subclassing"
)
_MISSING_EVERYWHERE = {"sqlite3", "zoneinfo"}
_MONTY_MODULES = ("re", "json", "math", "collections", "itertools", "functools", "dataclasses", "datetime", "typing")


def is_unsupported(error: ProgramError, source: str) -> bool:
    raised = error.raised
    if found := re.search(r"No module named '(\w+)", raised):
        return found[1] in sys.stdlib_module_names - _MISSING_EVERYWHERE
    if found := re.search(r"^NameError: name '(\w+)'", raised):
        return hasattr(builtins, found[1])
    if found := re.search(r"'([\w.]+)'(?: object)? has no attribute '(\w+)'", raised):
        return _cpython_has(found[1], found[2])
    if found := re.search(r"cannot import name '(\w+)' from '(\w+)'", raised):
        return _cpython_has(found[2], found[1])
    return bool(_GAP.search(raised)) or _needs_laziness(source, error.number)


def _cpython_has(owner: str, attribute: str) -> bool:
    modules = {name: importlib.import_module(name) for name in (*_MONTY_MODULES, "random")}
    name = owner.rpartition(".")[2]
    owners = [modules.get(owner), *(getattr(module, name, None) for module in (builtins, *modules.values()))]
    return any(found is not None and hasattr(found, attribute) for found in owners)


def _needs_laziness(source: str, line: int) -> bool:
    """Whether the line is in a generator expression that CPython might not have run to its end."""
    for node in ast.walk(parse(source)):
        match node:
            case ast.Call(func=ast.Name(id="any" | "all" | "next"), args=[ast.GeneratorExp(), *_]):
                if node.lineno <= line <= (node.end_lineno or node.lineno):
                    return True
    return False
