"""Contracts as Google's EnvHarness writes them: `class _Rules(Rules)`. The code is parsed here, and never run.

Differences from EnvHarness: of a response only the observation is kept; `env_state` is a copy, whose `extras` last for
the episode; `self.inner` does not exist; and `filter_observation` is not called after a blocked action.
"""

import ast
import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import accumulate

from envrig.harness.code.source import HOOKS, tree_of

PREDEFINED = frozenset({"Action", "Blocked", "EnvResponse", "Observation", "Rules"})
EXPECTED = {
    "filter_action": "It must return an Action or Blocked(reason=...).",
    "modify_transition": "It must return an EnvResponse that holds an Observation.",
    "filter_observation": "It must return an Observation.",
}
_PACKAGE = "envharness"
_CLASS = re.compile(r"^class[ \t]+_Rules\b", re.MULTILINE)
_Edit = tuple[int, int, str]


@lru_cache(maxsize=256)
def is_rules_class(code: str) -> bool:
    if not _CLASS.search(code):
        return False
    tree = tree_of(code)
    # A contract of our own kind may have a helper of that name.
    return tree is None or any(isinstance(n, ast.ClassDef) and n.name == "_Rules" and n.bases for n in tree.body)


def methods(code: str) -> dict[str, ast.FunctionDef | ast.AsyncFunctionDef]:
    """The methods of `_Rules`, with those that it inherits from the code's other classes."""
    tree = tree_of(code)
    wanted, found = {"_Rules"}, []
    for node in reversed(tree.body if tree else []):
        if isinstance(node, ast.ClassDef) and node.name in wanted:
            wanted |= {base.id for base in node.bases if isinstance(base, ast.Name)}
            found += [m for m in reversed(node.body) if isinstance(m, ast.FunctionDef | ast.AsyncFunctionDef)]
    return {method.name: method for method in reversed(found)}


def live_hooks(code: str) -> frozenset[str]:
    if (tree := tree_of(code)) is None:  # the sandbox knows newer syntax than this Python may
        return frozenset(hook for hook in HOOKS if re.search(rf"^[ \t]+def {hook}\(", code, re.MULTILINE))
    assigned = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    return frozenset(HOOKS.keys() & {*methods(code), *assigned})


@lru_cache(maxsize=256)
def runnable(code: str) -> str:
    """The code, with the few constructs that the sandbox lacks rewritten. Line numbers stay the same."""
    if (tree := tree_of(code)) is None:
        return code
    text = _Text(code)
    edited = text.content
    for start, end, new in sorted([*_imports(tree, text), *_methods(tree, text)], reverse=True):
        edited = edited[:start] + new.encode() + edited[end:]
    return edited.decode()


class _Text:
    """Source text addressed as the syntax tree does it, with columns in bytes."""

    def __init__(self, code: str) -> None:
        self.content = code.encode()
        self._lines = [0, 0, *accumulate(map(len, self.content.splitlines(keepends=True)))]

    def start(self, node: ast.expr | ast.stmt) -> int:
        return self._lines[node.lineno] + node.col_offset

    def end(self, node: ast.expr | ast.stmt) -> int:
        return self._lines[node.end_lineno or 0] + (node.end_col_offset or 0)

    def replace(self, node: ast.expr | ast.stmt, new: str) -> _Edit:
        return self.start(node), self.end(node), new + " \\\n" * ((node.end_lineno or 0) - node.lineno)

    def first_argument(self, after: int, name: str) -> _Edit:
        place = self.content.index(b"(", after) + 1
        return place, place, f"{name}, "


def _imports(tree: ast.Module, text: _Text) -> Iterator[_Edit]:
    """Rewrites imports of `envharness` to use the prelude's substitute for it."""
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and _is_envharness_module(node.module):
            # A name that the substitute lacks is most often imported for an annotation alone.
            names = [alias for alias in node.names if alias.name != "*"]
            parts = [f"{a.asname or a.name} = getattr(_package, {a.name!r}, None)" for a in names]
        elif isinstance(node, ast.Import) and any(_is_envharness_module(alias.name) for alias in node.names):
            parts = [
                f"{a.asname or _PACKAGE} = _package" if _is_envharness_module(a.name) else f"import {ast.unparse(a)}"
                for a in node.names
            ]
        else:
            continue
        start, end, new = text.replace(node, "; ".join([*parts, ""]))
        yield start, end, f"{new}pass"


def _is_envharness_module(module: str | None) -> bool:
    return (module or "").partition(".")[0] == _PACKAGE


def _methods(tree: ast.Module, text: _Text) -> Iterator[_Edit]:
    """`super()` becomes the base class's name, and static and class methods become plain ones."""
    unbound = set()
    for owner in (node for node in tree.body if isinstance(node, ast.ClassDef)):
        for method in (node for node in owner.body if isinstance(node, ast.FunctionDef)):
            match method.decorator_list:
                case [ast.Name(id="staticmethod" | "classmethod" as kind) as decorator]:
                    unbound.add((owner.name, method.name))
                    yield text.content.rindex(b"@", 0, text.start(decorator)), text.end(decorator), ""
                    if kind == "staticmethod":
                        yield text.first_argument(text.start(method), "_owner")
            for node in ast.walk(method) if owner.bases and method.args.args else ():
                match node:
                    case ast.Call(func=ast.Attribute(value=ast.Call(func=ast.Name(id="super")) as call) as function):
                        yield text.replace(call, ast.unparse(owner.bases[0]))
                        yield text.first_argument(text.end(function), method.args.args[0].arg)
    for node in ast.walk(tree):
        match node:
            case ast.Call(func=ast.Attribute(value=ast.Name(id=name), attr=attr) as called) if (name, attr) in unbound:
                yield text.first_argument(text.end(called), name)
