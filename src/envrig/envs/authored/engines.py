"""The two Pythons that can run an authored file: CPython under bubblewrap, or Monty where that is missing."""

import os
from collections.abc import Callable, Mapping
from datetime import datetime, timedelta
from typing import Literal, TypeAlias

from envrig.core.errors import InputError
from envrig.sandbox.cpython import CPythonInterpreter, why_unavailable
from envrig.sandbox.interpreter import FROZEN_CLOCK, Interpreter

Engine: TypeAlias = Literal["cpython", "monty"]
Sandbox: TypeAlias = CPythonInterpreter | Interpreter
VARIABLE = "ENVRIG_AUTHORED_ENGINE"


def default_engine() -> Engine:
    """The one that the variable names, or else CPython where it can be sandboxed."""
    match os.environ.get(VARIABLE, "").strip().lower():
        case "":
            return "monty" if why_unavailable() else "cpython"
        case "monty":
            return "monty"
        case "cpython":
            require("cpython", f"{VARIABLE} asks for CPython")
            return "cpython"
        case other:
            raise InputError(f"{VARIABLE} is cpython or monty, not {other!r:.40}.")


def require(engine: Engine, because: str) -> None:
    if engine == "cpython" and (reason := why_unavailable()):
        raise InputError(f"{because}, which runs only under bubblewrap on Linux. {reason}")


def sandbox(
    engine: Engine,
    source: str,
    noise: int,
    functions: Mapping[str, Callable[..., object]],
    meter: Callable[[float], None] | None = None,
    snapshot: bytes | None = None,
    *,
    side: Literal["world", "solver"] = "world",
) -> Sandbox:
    """`noise` seeds the `random` module and sets the clock, which a file must not depend on.

    Two files never share a process, and nor do the two sides of one, or `solve` could read the state.
    """
    clock = clock_of(noise)
    if engine == "monty":
        return Interpreter(noise, snapshot, clock=clock, functions=functions, meter=meter)
    return CPythonInterpreter((source, side), noise, snapshot, clock=clock, functions=functions, meter=meter)


def clock_of(noise: int) -> datetime:
    return FROZEN_CLOCK + noise * timedelta(days=401, seconds=3671, microseconds=123_457)
