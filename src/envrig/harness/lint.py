"""Static checks of a contract's code, which find faults on paths that play may never take. Nothing is run."""

import ast
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import chain, islice
from typing import Literal, NamedTuple, TypeAlias

from envrig.core.wording import nearest
from envrig.harness.code import advice, envharness
from envrig.harness.code.returns import bound_names, roles_in, wrong_returns
from envrig.harness.code.source import ATTRIBUTES, HOOKS, functions, quoted, tree_of
from envrig.harness.spec import MAX_CODE
from envrig.sandbox.interpreter import CodeError, Interpreter

_Faults: TypeAlias = Iterator[tuple[int, str]]

MAX_FAULTS = 8
_PREDEFINED = {"Action", "Block", "End", "Then"}
_NO_EFFECT = "which has no effect"
_WRITABLE = {"action": ("tool", "args"), "obs": ("text", "choices")}
_BUILT_IN_METHODS = {name for kind in (str, dict, list, set) for name in vars(kind)}


class Problem(NamedTuple):
    """`kind` is "crash" where a hook would go wrong when called, and otherwise "invalid"."""

    kind: Literal["invalid", "crash"]
    message: str


def lint(code: str) -> list[Problem]:
    """Each fault, with its line and how to fix it. Code that does not load is reported by `Contract` instead."""
    return list(_lint(code)) if len(code) <= MAX_CODE else []


@lru_cache(maxsize=256)
def _lint(code: str) -> tuple[Problem, ...]:
    is_class = envharness.is_rules_class(code)
    if (tree := tree_of(envharness.runnable(code) if is_class else code)) is None:
        return ()
    nodes = list(ast.walk(tree))
    unguarded = list(_unguarded(tree))
    defined = envharness.methods(code) if is_class else functions(code)
    found = chain(
        _hook_faults(code, nodes, unguarded),
        _memory_faults(nodes, unguarded),
        _unsupported_features(nodes, unguarded, _PREDEFINED),
    )
    if is_class:
        found = chain(_class_faults(code, nodes))
    spans = [(range(node.lineno, (node.end_lineno or 0) + 1), name) for name, node in defined.items()]
    problems = []
    for line, fault in sorted(set(islice(found, MAX_FAULTS))):
        function = next((name for lines, name in spans if line in lines), None)
        message = f"{function or 'The code'} ({quoted(code, line)}) {fault}"
        problems.append(Problem("crash" if function and _NO_EFFECT not in fault else "invalid", message))
    return tuple(problems)


def _class_faults(code: str, nodes: Sequence[ast.AST]) -> _Faults:
    """Faults in an EnvHarness `_Rules` class. Methods that nothing calls are skipped, since they do no harm."""
    used = {node.attr for node in nodes if isinstance(node, ast.Attribute)} | {*HOOKS, "__init__"}
    dead = [method for name, method in envharness.methods(code).items() if name not in used]
    for method in dead:
        if meant := nearest(method.name, HOOKS, 0.85):
            yield method.lineno, f"is a misspelt hook, {_NO_EFFECT}. Did you mean `{meant}`?"
    skipped = {line for method in dead for line in range(method.lineno, (method.end_lineno or 0) + 1)}
    live = [node for node in _unguarded(nodes[0]) if getattr(node, "lineno", 0) not in skipped]
    yield from _unsupported_features(nodes, live, {*envharness.PREDEFINED, "_package"})
    for node in live:
        match node:
            case ast.Attribute(value=ast.Name(id="self"), attr="inner", ctx=ast.Load()):
                yield node.lineno, "reaches for the environment itself, which no contract can. Read env_state."


def _unguarded(tree: ast.AST) -> Iterator[ast.AST]:
    """The nodes whose errors nothing catches. Annotations are never evaluated."""
    waiting = [tree]
    while waiting:
        yield (node := waiting.pop())
        skipped = [getattr(node, "annotation", None), getattr(node, "returns", None)]
        if isinstance(node, ast.Try) and node.handlers:
            skipped += node.body
        if isinstance(node, ast.If) and "TYPE_CHECKING" in (getattr(node.test, key, 0) for key in ("id", "attr")):
            skipped += node.body
        waiting.extend(child for child in ast.iter_child_nodes(node) if child not in skipped)


def _hook_faults(code: str, nodes: Sequence[ast.AST], unguarded: Sequence[ast.AST]) -> _Faults:
    checked = set(unguarded)
    # An attribute that the code assigns, or names in a string as hasattr() does, may be its own.
    own = {node.attr for node in nodes if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)}
    for node in nodes:
        match node:
            case ast.Call(func=ast.Name(id="hasattr" | "setattr"), args=[_, ast.Constant(value=str(name)), *_]):
                own.add(name)
    for hook, function in functions(code).items():
        if hook not in HOOKS:
            continue
        for line, fault in wrong_returns(code, hook):
            yield line, f"{fault}. {HOOKS[hook].expected}"
        roles = roles_in(function, hook)
        for node in filter(checked.__contains__, ast.walk(function)):
            match node:
                case ast.Attribute(value=ast.Name(id=name), ctx=ast.Store()) if roles.get(name) in _WRITABLE:
                    if node.attr not in (writable := _WRITABLE[roles[name]]):
                        repair = f"Only {' and '.join(f'{name}.{one}' for one in writable)} can be changed."
                        yield node.lineno, f"assigns {name}.{node.attr}, {_NO_EFFECT}. {repair}"
                case ast.Attribute(value=ast.Name(id=name), attr=attr) if name in roles and attr not in own:
                    if attr not in ATTRIBUTES[roles[name]] and not attr.startswith("__"):
                        repair = advice.for_attribute(roles[name], attr)
                        yield node.lineno, f"reads {name}.{attr}, which does not exist. {repair}"
                case ast.Subscript(value=ast.Name(id=name)) if name in roles:
                    yield node.lineno, f"indexes `{name}`, which is no dict. {advice.for_attribute(roles[name], '')}"


def _memory_faults(nodes: Sequence[ast.AST], unguarded: Sequence[ast.AST]) -> _Faults:
    uses = {node for node in nodes if isinstance(node, ast.Attribute) and node.attr == "memory"}
    updated = {node.target for node in nodes if isinstance(node, ast.AugAssign)}
    checked = set(unguarded)
    written: set[object] = set()
    read: list[tuple[int, object]] = []
    for node in nodes:
        match node:
            case ast.Subscript(value=ast.Attribute(attr="memory") as use, slice=ast.Constant(value=key)):
                if isinstance(node.ctx, ast.Store) and node not in updated:
                    written.add(key)
                elif node in checked:
                    read.append((node.lineno, key))
            case ast.Call(
                func=ast.Attribute(value=ast.Attribute(attr="memory") as use, attr="setdefault"),
                args=[ast.Constant(value=key), *_],
            ):
                written.add(key)
            case ast.Attribute(value=ast.Attribute(attr="memory") as use, attr="get" | "pop" | "keys" | "items"):
                pass
            case ast.Compare(comparators=[ast.Attribute(attr="memory") as use]):
                pass
            case _:
                continue
        uses.discard(use)
    if not uses:  # any other use, such as an alias or update(), may write any key
        for line, name in read:
            if name not in written:
                yield line, f"reads ctx.memory[{name!r:.60}], which nothing ever sets. {advice.MEMORY}"


def _unsupported_features(nodes: Sequence[ast.AST], unguarded: Sequence[ast.AST], predefined: set[str]) -> _Faults:
    bound = bound_names(nodes) | predefined
    shadowed = bound_names([node for node in nodes if not isinstance(node, ast.alias)])
    defined = {node.name for node in nodes if isinstance(node, ast.FunctionDef)}
    imports = [alias for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    modules = {name: alias.name for alias in imports if (name := alias.asname or alias.name) not in shadowed}
    binds_anything = "*" in bound or any(isinstance(node, ast.Name) and node.id == "exec" for node in nodes)
    for node in unguarded:
        match node:
            case ast.Import() | ast.ImportFrom():
                names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else [node.module or ""]
                for name in names:
                    if _sandbox_error(f"import {name}"):
                        yield node.lineno, f"imports {name}, which the sandbox lacks. {advice.for_module(name)}"
            case ast.Name(id=name, ctx=ast.Load()) if name not in bound and not binds_anything and _sandbox_error(name):
                yield node.lineno, f"uses `{name}`, which is not defined. {advice.for_name(name)}"
            case ast.Attribute(value=ast.Name(id=name), ctx=ast.Load()) if name in modules:
                error = _sandbox_error(f"import {modules[name]} as module\nmodule.{node.attr}\nNone") or ""
                if error.startswith("AttributeError"):
                    repair = advice.advice(error, "") or "Do without it."
                    yield node.lineno, f"uses {name}.{node.attr}, which the sandbox lacks. {repair}"
            case ast.Call(func=ast.Name(id="next"), args=[ast.GeneratorExp(), *_]):
                if _sandbox_error("next(x for x in [1])"):
                    yield node.lineno, f"cannot run: {advice.NEXT}"
            case ast.Call(func=ast.Attribute(value=ast.Name(id="re"), attr="sub" | "subn"), args=[_, second, *_]):
                is_function = isinstance(second, ast.Lambda) or getattr(second, "id", None) in defined
                if is_function and _sandbox_error("import re\nre.sub('a', lambda found: '', 'a')"):
                    yield node.lineno, f"cannot run: {advice.SUB}"
            case ast.keyword(arg="key", value=ast.Attribute(attr=method)) if method in _BUILT_IN_METHODS - defined:
                if _sandbox_error("max([1], key={1: 1}.get)"):
                    yield node.lineno, f"cannot run: {advice.METHOD}"


@lru_cache(maxsize=1024)
def _sandbox_error(probe: str) -> str | None:
    """The error that the sandbox gives for a snippet, if any. This tracks what the sandbox supports."""
    interpreter = Interpreter()
    try:
        interpreter.run(probe)
    except CodeError as error:
        return str(error)
    finally:
        interpreter.close()
    return None
