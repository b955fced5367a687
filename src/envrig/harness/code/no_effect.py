"""Finds code without effect in an EnvHarness `_Rules` class: uncalled hooks, and attempts to set the outcome."""

import ast
from collections.abc import Iterator

from envrig.core.wording import did_you_mean
from envrig.harness.code.envharness import methods
from envrig.harness.code.source import HOOKS, functions, quoted, tree_of

_RESPONSE = ("observation", "reward", "terminated", "truncated", "info")
_OUTCOME = {"reward", "terminated", "truncated", "won", "success", "score", "done", "stopped"}
_JUDGES = {"evaluate", "step_reward", "modify_reward"}
_ONLY_THE_VERIFIER = "This has no effect: only the environment ends an episode, and only its verifier scores it."


def dead_hooks(code: str) -> Iterator[str]:
    """Methods that are not hooks and are never called, and hooks defined outside the class."""
    tree = tree_of(code)
    nodes = list(ast.walk(tree)) if tree else []
    used = {node.attr for node in nodes if isinstance(node, ast.Attribute)}
    for name, method in methods(code).items():
        if name not in {*HOOKS, *_JUDGES, *used} and not name.startswith("_"):
            advice = " A Stage sets the start." if name == "setup_initial_state" else did_you_mean(name, HOOKS)
            yield f"`{name:.80}` is not a hook and is never called ({quoted(code, method.lineno)}).{advice}"
    named = {node.id for node in nodes if isinstance(node, ast.Name)}
    for name, function in functions(code).items():
        if name in HOOKS and name not in named:
            yield f"`{name}` stands outside the class and is never called ({quoted(code, function.lineno)})."


def outcome_attempts(code: str) -> Iterator[str]:
    """Places that set a reward, a success or the end of the episode."""
    tree = tree_of(code)
    found = {(method.lineno, f"a reward in `{name}`") for name, method in methods(code).items() if name in _JUDGES}
    for node in ast.walk(tree) if tree else ():
        if isinstance(node, ast.expr):
            found |= {(node.lineno, f"`{name}`") for name in _set_by(node) if name in _OUTCOME}
    for line, what in sorted(found):
        yield f"The code tries to set {what} ({quoted(code, line)}). {_ONLY_THE_VERIFIER}"


def _set_by(node: ast.expr) -> Iterator[object]:
    """The names of the fields to which this node gives a new value."""
    match node:
        case ast.Attribute(ctx=ast.Store(), value=owner) if getattr(owner, "id", None) != "self":
            yield node.attr
        case ast.Subscript(ctx=ast.Store(), slice=ast.Constant(value=key), value=owner) if _name(owner) == "info":
            yield key
        case ast.Call(func=ast.Name(id="setattr"), args=[_, ast.Constant(value=key), *_]):
            yield key
        case ast.Call(func=function) if _name(function) in ("EnvResponse", "replace"):
            given = dict(zip(_RESPONSE, node.args, strict=False)) if _name(function) == "EnvResponse" else {}
            for name, value in (given | {keyword.arg or "": keyword.value for keyword in node.keywords}).items():
                yield from _changed(name, value)
        case ast.Call(func=ast.Attribute(attr="model_copy" | "copy")):
            for keyword in node.keywords:
                yield from _changed("update", keyword.value)


def _changed(name: object, value: ast.expr) -> Iterator[object]:
    if isinstance(value, ast.Dict) and name in ("info", "update"):
        for key, item in zip(value.keys, value.values, strict=True):
            yield from _changed(getattr(key, "value", None), item)
    elif not (isinstance(value, ast.Attribute) and value.attr == name):  # which only passes the old value on
        yield name


def _name(node: ast.expr) -> object:
    return getattr(node, "id", None) or getattr(node, "attr", None)
