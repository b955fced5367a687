"""Loads a contract's code into the sandbox, and rejects code that is not a valid contract."""

import ast
from functools import cache, lru_cache
from importlib.resources import files
from typing import NamedTuple

from envrig.core.errors import ContractError
from envrig.core.rates import seed_of
from envrig.core.wording import nearest
from envrig.harness.code.advice import advice
from envrig.harness.code.envharness import is_rules_class, live_hooks, methods, runnable
from envrig.harness.code.source import HOOKS, functions, line_of, may_read, parameters, quoted, signature, tree_of
from envrig.harness.spec import MAX_CODE
from envrig.sandbox.interpreter import CodeError, Interpreter

_CONTRACT_RUN = 1
"""The prelude is the interpreter's run 0."""
_ALL_HOOKS = ", ".join(map(signature, HOOKS))


class Needs(NamedTuple):
    """The hooks that the code defines, and whether it can use the inputs that are costly to copy into the sandbox."""

    hooks: frozenset[str]
    state: bool
    choices: bool


@lru_cache(maxsize=256)
def needs_of(code: str) -> Needs:
    if len(code) > MAX_CODE:
        raise ContractError(f"The code has {len(code):,} characters, and the limit is {MAX_CODE:,}.", "invalid")
    interpreter = started(code, 0, 1.0)
    if is_rules_class(code):
        interpreter.close()
        return _needs_of_class(code)
    try:
        hooks = frozenset(hook for hook in HOOKS if interpreter.run(f"{hook} is not None") is True)
    finally:
        interpreter.close()
    if faults := [fault for function in functions(code).values() if (fault := _definition_problem(code, function))]:
        raise ContractError("\n".join(faults[:5]), "invalid")
    if not hooks:
        message = f"The code defines no hook. Define at least one as a function at the top level: {_ALL_HOOKS}."
        raise ContractError(message, "invalid")
    return Needs(hooks, may_read(code, "state"), may_read(code, "choices"))


def started(code: str, seed: int, dial: float) -> Interpreter:
    """An interpreter that has run the code's top level."""
    interpreter = Interpreter(seed)
    is_class, text = is_rules_class(code), code.encode(errors="replace").decode()
    interpreter.run(
        _prelude("envharness_prelude" if is_class else "prelude"), _seed=seed_of(seed, "ctx.random"), _dial=dial
    )
    try:
        interpreter.run(runnable(text) if is_class else text)
        if is_class:
            interpreter.run("_episode = _Episode()")
    except CodeError as error:
        line = failing_line(error)
        place = f" ({quoted(code, line)})" if line else ""
        words = advice(str(error), line_of(code, line or 0))
        raise ContractError(f"The code does not load{place}: {error}. {words}".strip(), "invalid") from None
    return interpreter


def failing_line(error: CodeError) -> int | None:
    return next((line for run, line in reversed(error.frames) if run == _CONTRACT_RUN), None)


@cache
def _prelude(name: str) -> str:
    return files("envrig.harness.code").joinpath(f"{name}.txt").read_text(encoding="utf-8")


def _needs_of_class(code: str) -> Needs:
    if not live_hooks(code):
        raise ContractError(f"`_Rules` defines no hook. The hooks are {', '.join(HOOKS)}.", "invalid")
    for name, method in methods(code).items():
        if name in HOOKS and not method.decorator_list and not _takes(method, len(HOOKS[name].parameters) + 1):
            wanted = signature(name).replace("(", "(self, ").replace("ctx", "env_state")
            message = f"{name} is defined wrongly ({quoted(code, method.lineno)}). Write `def {wanted}:`."
            raise ContractError(message.replace("action, obs", "action, response"), "invalid")
    # The prelude follows every step, whichever hooks there are, to keep `env_state`.
    return Needs(frozenset(HOOKS), state=True, choices=True)


def _takes(function: ast.FunctionDef | ast.AsyncFunctionDef, count: int) -> bool:
    """Whether a plain call with so many arguments works."""
    given = len(parameters(function))
    too_many = given - len(function.args.defaults) > count or None in function.args.kw_defaults
    too_few = given < count and not function.args.vararg
    return not (isinstance(function, ast.AsyncFunctionDef) or too_many or too_few)


def _definition_problem(code: str, function: ast.FunctionDef | ast.AsyncFunctionDef) -> str | None:
    name, given, place = function.name, parameters(function), quoted(code, function.lineno)
    if name in HOOKS:
        wanted = list(HOOKS[name].parameters)
        swapped = any(one in wanted and one != other for one, other in zip(given, wanted, strict=False))
        if swapped or not _takes(function, len(wanted)):
            return f"{name} is defined wrongly ({place}). Write `def {signature(name)}:`."
        return None
    by_parameters = (hook for hook in HOOKS if list(HOOKS[hook].parameters) == given)
    meant = next(by_parameters, None) or nearest(name, HOOKS, 0.7)
    if meant is None or name.startswith("_") or _is_used(code, name):
        return None
    return f"`{name:.80}` is not a hook and is never called ({place}). Did you mean `def {signature(meant)}:`?"


def _is_used(code: str, name: str) -> bool:
    tree = tree_of(code)
    return tree is not None and any(isinstance(node, ast.Name) and node.id == name for node in ast.walk(tree))
