"""Static analysis of what a hook returns."""

import ast
from collections.abc import Iterator, Sequence

from envrig.harness.code.source import HOOKS, functions, parameters

_SCOPES = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda | ast.ClassDef
_LITERALS = {
    ast.Tuple: "a tuple",
    ast.List: "a list",
    ast.ListComp: "a list",
    ast.Dict: "a dict",
    ast.DictComp: "a dict",
    ast.JoinedStr: "a string",
    ast.Compare: "True or False",
}


def wrong_returns(code: str, hook: str) -> list[tuple[int, str]]:
    """The line of each place where the hook returns what it must not, and what that is."""
    function = functions(code).get(hook)
    if function is None or function.decorator_list:
        return []
    roles = roles_in(function, hook)
    found = [
        (node.lineno, f"returns {kind}")
        for node in _own_nodes(function.body)
        if isinstance(node, ast.Return)
        for kind in _kinds(node.value, roles)
        if kind not in HOOKS[hook].kinds
    ]
    if not _always_exits(function.body):
        found.append((function.lineno, "can reach its end without a `return`, which gives None"))
    return sorted(found)


def roles_in(function: ast.FunctionDef | ast.AsyncFunctionDef, hook: str) -> dict[str, str]:
    """Which of `action`, `obs` and `ctx` each parameter is, leaving out those whose name is bound again."""
    nodes = [node for statement in function.body for node in ast.walk(statement)]
    rebound = bound_names(nodes)
    pairs = zip(parameters(function), HOOKS[hook].parameters, strict=False)
    return {name: role for name, role in pairs if name not in rebound}


def bound_names(nodes: Sequence[ast.AST]) -> set[str]:
    names = set()
    for node in nodes:
        match node:
            case ast.Name(id=name, ctx=ast.Store()) | ast.arg(arg=name) | ast.MatchMapping(rest=str(name)):
                names.add(name)
            case ast.alias():
                names.add(node.asname or node.name.partition(".")[0])
            case _ if isinstance(defined := getattr(node, "name", None), str):
                names.add(defined)
    return names


def _kinds(value: ast.expr | None, roles: dict[str, str]) -> Iterator[str]:
    match value:
        case None:
            yield "None"
        case ast.Constant():
            yield "a string" if isinstance(value.value, str) else f"{value.value!s:.20}"
        case ast.IfExp():
            yield from _kinds(value.body, roles)
            yield from _kinds(value.orelse, roles)
        case ast.Name(id=name) if name in roles:
            yield "Action" if roles[name] == "action" else roles[name]
        case ast.Attribute(value=ast.Name(id=name), attr="text" | "choices" | "args") if name in roles:
            yield f"{name}.{value.attr}"
        case ast.Call(func=ast.Name(id="Action" | "Block" | "End" | "Then" as name)):
            yield name
        case ast.Call(func=ast.Attribute(value=ast.Name(id="json"), attr="loads" | "dumps" as name)):
            yield f"the result of json.{name}()"
        case _ if type(value) in _LITERALS:
            yield _LITERALS[type(value)]


def _own_nodes(body: Sequence[ast.AST]) -> Iterator[ast.AST]:
    waiting = list(body)
    while waiting:
        yield (node := waiting.pop())
        if not isinstance(node, _SCOPES):
            waiting.extend(ast.iter_child_nodes(node))


def _always_exits(body: Sequence[ast.stmt]) -> bool:
    return any(map(_exits, body))


def _exits(statement: ast.stmt) -> bool:
    """Whether the next statement is unreachable. When unsure it says yes, to avoid a false report."""
    # An `elif` chain nests as deep as it is long, so it is followed in a loop.
    while isinstance(statement, ast.If) and len(statement.orelse) == 1 and _always_exits(statement.body):
        statement = statement.orelse[0]
    match statement:
        case ast.Return() | ast.Raise() | ast.Assert(test=ast.Constant(value=False)):
            return True
        case ast.If():
            return _always_exits(statement.body) and _always_exits(statement.orelse)
        case ast.While(test=ast.Constant(value=True)):
            return True
        case ast.For() | ast.While():
            return _always_exits(statement.orelse)
        case ast.With():
            return _always_exits(statement.body)
        case ast.Try():
            paths = [statement.body + statement.orelse, *(handler.body for handler in statement.handlers)]
            return _always_exits(statement.finalbody) or all(map(_always_exits, paths))
        case ast.Match():
            return all(_always_exits(case.body) for case in statement.cases)
    return False
