"""A contract's code as text and as a syntax tree. Nothing here runs it."""

import ast
import re
import threading
import warnings
from functools import lru_cache
from typing import NamedTuple


class Hook(NamedTuple):
    parameters: tuple[str, ...]
    kinds: tuple[str, ...]
    """What it may return."""
    expected: str


HOOKS = {
    "filter_action": Hook(
        ("action", "ctx"),
        ("Action", "Block", "End"),
        'On every path it must end with `return action` (or another Action), or with `return Block("reason")`.',
    ),
    "modify_transition": Hook(
        ("action", "obs", "ctx"),
        ("obs", "Then", "End"),
        "On every path it must end with `return obs` or `return Then([actions])`. Only filter_action can Block.",
    ),
    "filter_observation": Hook(
        ("obs", "ctx"),
        ("obs",),
        "On every path it must end with `return obs`; to change what is shown, assign obs.text or obs.choices first. "
        "Only filter_action can Block.",
    ),
}
ATTRIBUTES = {
    "action": ("tool", "args"),
    "obs": ("text", "choices", "refused", "done", "goal"),
    "ctx": ("memory", "state", "step", "dial", "random"),
}

_WARNINGS = threading.Lock()


def signature(hook: str) -> str:
    return f"{hook}({', '.join(HOOKS[hook].parameters)})"


@lru_cache(maxsize=64)
def tree_of(code: str) -> ast.Module | None:
    """The syntax tree, or None if this Python cannot parse the code. The sandbox may still accept it."""
    with _WARNINGS, warnings.catch_warnings(action="ignore"):
        try:
            return ast.parse(code)
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            return None


def functions(code: str) -> dict[str, ast.FunctionDef | ast.AsyncFunctionDef]:
    """The functions at the top level."""
    tree = tree_of(code)
    nodes = tree.body if tree else ()
    return {node.name: node for node in nodes if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)}


def parameters(function: ast.FunctionDef | ast.AsyncFunctionDef) -> list[str]:
    return [parameter.arg for parameter in (*function.args.posonlyargs, *function.args.args)]


def may_read(code: str, attribute: str) -> bool:
    if (tree := tree_of(code)) is None:
        return True
    return any(
        (isinstance(node, ast.Attribute) and node.attr == attribute)
        or (isinstance(node, ast.MatchClass) and attribute in node.kwd_attrs)
        or (isinstance(node, ast.Name) and node.id in ("getattr", "eval", "exec"))
        for node in ast.walk(tree)
    )


def line_of(code: str, number: int) -> str:
    lines = re.split(r"\r\n?|\n", code)
    return lines[number - 1].strip() if 0 < number <= len(lines) else ""


def quoted(code: str, number: int) -> str:
    return f"line {number}, `{line_of(code, number):.160}`"
