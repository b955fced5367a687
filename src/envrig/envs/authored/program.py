"""An authored file, read and loaded."""

import ast
import hashlib
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, field
from functools import cache, lru_cache
from importlib.resources import files
from typing import Any, Self

from envrig.core.types import Action, Tool
from envrig.envs.authored.engines import Engine, Sandbox, default_engine, sandbox
from envrig.envs.authored.faults import ProgramError, program_error
from envrig.envs.authored.signatures import tool_of
from envrig.sandbox.interpreter import CodeError
from envrig.sandbox.source import parse, quoted

KINDS = ("sql", "cli", "service")
MAX_SOURCE = 50_000
MAX_STEPS = 200
SUBMIT = Action("submit")
_SUBMIT_TOOL = Tool("submit", "End the episode and have the work judged.")
_SETTINGS = ("KIND", "GOAL", "HINT", "MAX_STEPS")
_MOST_TOOLS = 40
_MOST_PROBLEMS = 5
_MOST_NEAR_MISSES = 8
_TOOL_NAME = re.compile(r"[A-Za-z0-9_]{1,64}")


@dataclass(frozen=True, slots=True)
class Program:
    """A file that loads. Whether it is sound is for the audit to say."""

    name: str
    source: str = field(repr=False)
    kind: str
    goal: str
    hint: str
    max_steps: int
    tools: tuple[Tool, ...] = field(compare=False)
    """The file's tools, and then `submit`."""
    tests: tuple[str, ...]
    must_return: frozenset[str]
    """The tools declared `-> str`."""
    near_misses: tuple[str, ...] = ()
    """The functions that play as a careless solver would, and must fail the tests."""
    engine: Engine = "monty"

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.source.encode()).hexdigest()

    @classmethod
    def of(cls, source: str, name: str, engine: Engine | None = None) -> Self:
        """Raises a ProgramError of the kind `invalid`."""
        if len(source) > MAX_SOURCE:
            raise ProgramError(f"The file has more than {MAX_SOURCE:,} characters.", "invalid")
        source = re.sub(r"\r\n?", "\n", source.removeprefix("\ufeff")).encode(errors="replace").decode()
        functions = _functions(source)
        engine = engine or default_engine()
        settings = _settings(source, engine)
        tools: list[Tool] = []
        problems = [*_setting_problems(settings), *_function_problems(source, functions, tools)]
        if problems:
            raise ProgramError(" ".join(problems[:_MOST_PROBLEMS]), "invalid")
        kind, goal, hint, max_steps = (settings[key] for key in _SETTINGS)
        tests = tuple(key for key in functions if key.startswith("test_"))
        texts = {t.name for t in tools if getattr(functions[f"tool_{t.name}"].returns, "id", None) == "str"}
        offered = (*tools, _SUBMIT_TOOL)
        misses = tuple(key for key, node in functions.items() if key.startswith("near_miss") and _takes_one(node.args))
        about = (kind, goal.strip(), hint.strip(), max_steps)
        return cls(name, source, *about, offered, tests, frozenset(texts), misses[:_MOST_NEAR_MISSES], engine)


def author_guide(engine: Engine) -> str:
    """The file format, the audit's rules and what the engine lacks, for a model's prompt."""
    return f"{_packaged('guide.txt')}\n{_packaged(f'guide_{engine}.txt')}"


def loaded(interpreter: Sandbox, source: str) -> Sandbox:
    """The interpreter, having run the file's top level."""
    interpreter.run(_packaged("prelude.txt"))
    try:
        interpreter.run(source + "\nNone")
    except CodeError as error:
        raise program_error("Loading the file", error, source, "invalid") from None
    return interpreter


@lru_cache(maxsize=32)
def after_loading(engine: Engine, source: str, noise: int) -> bytes:
    """A snapshot after the top level, which costs less to restore than the file does to parse."""
    with closing(sandbox(engine, source, noise, {})) as interpreter:
        return loaded(interpreter, source).snapshot()


@cache
def _packaged(name: str) -> str:
    return files("envrig.envs.authored").joinpath(name).read_text(encoding="utf-8")


def _functions(source: str) -> dict[str, ast.FunctionDef]:
    try:
        body = parse(source).body
    except SyntaxError as error:
        raise _not_python(error, source) from None
    found: dict[str, ast.FunctionDef] = {}
    for node in body:
        if isinstance(node, ast.AsyncFunctionDef):
            raise ProgramError(f"Write `def`, not `async def` ({quoted(source, node.lineno)}).", "invalid")
        if isinstance(node, ast.FunctionDef):
            if node.name in found and node.name.startswith(("tool_", "test_")):
                raise ProgramError(f"{node.name} is defined twice ({quoted(source, node.lineno)}).", "invalid")
            found[node.name] = node
    return found


def _not_python(error: SyntaxError, source: str) -> ProgramError:
    place = f" ({quoted(source, error.lineno)})" if error.lineno else ""
    fences = " Give the code alone, without Markdown fences." if re.search("(?m)^```", source) else ""
    return ProgramError(f"The file is not Python: {error.msg}{place}.{fences}", "invalid")


def _settings(source: str, engine: Engine) -> dict[str, Any]:
    def refuse(*_: object) -> None:
        raise ProgramError("sql() is called at the top level. Create the tables in setup(rng).", "invalid")

    read = "".join(f"try:\n    _envrig_set[{key!r}] = {key}\nexcept NameError:\n    pass\n" for key in _SETTINGS)
    with closing(sandbox(engine, source, 0, {"_envrig_sql": refuse})) as interpreter:
        loaded(interpreter, source)
        try:
            text = interpreter.run(f"_envrig_set = {{}}\n{read}_envrig_text(_envrig_set)[:{MAX_SOURCE}]")
            return dict(json.loads(text if isinstance(text, str) else ""))
        except (CodeError, ValueError, TypeError, RecursionError):
            raise ProgramError(
                "KIND, GOAL and HINT must be short strings, and MAX_STEPS a number.", "invalid"
            ) from None


def _setting_problems(settings: Mapping[str, Any]) -> Iterator[str]:
    kind, goal, hint, steps = map(settings.get, _SETTINGS)
    wanted = {
        "KIND": (kind in KINDS, '"sql", "cli" or "service"'),
        "GOAL": (isinstance(goal, str) and goal.strip(), "a string that tells the solver what to achieve"),
        "HINT": (isinstance(hint, str), "a string"),
        "MAX_STEPS": (type(steps) is int and 0 < steps <= MAX_STEPS, f"a whole number from 1 to {MAX_STEPS}"),
    }
    for key, (holds, what) in wanted.items():
        if not holds:
            yield f"{key} is {repr(settings[key])[:40] if key in settings else 'missing'}; set it to {what}."


def _function_problems(source: str, functions: Mapping[str, ast.FunctionDef], tools: list[Tool]) -> Iterator[str]:
    for start, form in ("tool_", "tool_NAME(state, ...)"), ("test_", "test_NAME(state)"):
        if not 0 < sum(name.startswith(start) for name in functions) <= _MOST_TOOLS:
            yield f"Define from 1 to {_MOST_TOOLS} functions `{form}` at the top level."
    single = {"setup": "rng", "solve": "call"} | {name: "state" for name in functions if name.startswith("test_")}
    for name, parameter in single.items():
        if name not in functions:
            yield f"Define `{name}({parameter})` at the top level."
        elif not _takes_one(functions[name].args):
            yield f"Write `def {name}({parameter}):` ({quoted(source, functions[name].lineno)})."
    if "sql" in functions:
        yield "Remove `def sql`: the sandbox provides sql(query, params)."
    for name, function in functions.items():
        if name == "tool_submit":
            yield "Rename tool_submit: `submit` is built in, takes no arguments and ends the episode."
        elif name.startswith("tool_"):
            try:
                tools.append(tool_of(function))
                if not _TOOL_NAME.fullmatch(tools[-1].name):
                    raise ValueError("its name after `tool_` must be 1 to 64 ASCII letters, digits or underscores")
            except (ValueError, RecursionError) as error:
                yield f"In {name:.80} (line {function.lineno}), {error}."


def _takes_one(given: ast.arguments) -> bool:
    count = len(given.posonlyargs) + len(given.args)
    return count - len(given.defaults) <= 1 <= count and None not in given.kw_defaults
