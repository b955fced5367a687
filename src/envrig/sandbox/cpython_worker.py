"""The script that runs inside the sandbox for `cpython.py`. envrig reads its text, and never imports it.

Requests come as marshalled tuples, which the host writes. Answers go back as lines of JSON, which the host distrusts.
Nothing here is a security boundary: bubblewrap is.
"""

import ast
import json
import marshal
import os
import random
import signal
import sys
import time
from collections.abc import Callable, Iterable
from functools import lru_cache, partial
from types import CodeType, FrameType, ModuleType
from typing import Any

# SQL must go through the host's limits, and time zone data differs from one machine to the next.
_BLOCKED = ("sqlite3", "zoneinfo")
_MODULE = "environment"
_requests, _answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
_dumps, _cpu_seconds = json.dumps, time.process_time


class _Aborted(BaseException):
    """The host has ended this run."""


class _Run:
    """The run in progress."""

    clock = 0.0
    recorded: list[tuple[str, Any]] | None = None
    """When a run is replayed, the host's earlier replies, last first."""


class _Blocker:
    @staticmethod
    def find_spec(name: str, *_: object) -> None:
        if name in _BLOCKED:
            raise ModuleNotFoundError(f"No module named {name!r}")


def _receive() -> Any:
    size = _requests.read(4)
    if len(size) < 4:
        os._exit(0)
    return marshal.loads(_requests.read(int.from_bytes(size)))


def _send(*answer: object) -> None:
    text = _dumps(answer, default=lambda value: {"$bytes": value.hex()} if isinstance(value, bytes) else None)
    _answers.write(text.encode() + b"\n")
    _answers.flush()


def _call_host(name: str, *args: object) -> object:
    if _Run.recorded is None:
        _send("call", name, args)
        kind, value = _receive()
    else:
        kind, value = _Run.recorded.pop() if _Run.recorded else ("abort", None)
    if kind == "abort":
        _Run.recorded = []
        raise _Aborted
    if kind == "refusal":
        raise ValueError(value)
    return value


@lru_cache(maxsize=4096)
def _compiled(code: str, number: int) -> tuple[CodeType, CodeType]:
    """The statements, and the last expression."""
    tree = ast.parse(code, name := f"<run {number}>")
    last = tree.body.pop() if tree.body and isinstance(tree.body[-1], ast.Expr) else None
    value = compile(ast.Expression(last.value) if isinstance(last, ast.Expr) else "None", name, "eval")
    return compile(tree, name, "exec", dont_inherit=True), value


def _execute(module: ModuleType, number: int, seed: int, code: str, inputs: dict[str, Any], hosted: list[str]) -> Any:
    sys.modules[_MODULE] = module  # dataclasses look their module up
    random.seed(seed << 32 | number)
    names = vars(module)
    names.update(inputs, **{name: partial(_call_host, name) for name in hosted})
    statements, value = _compiled(code, number)
    exec(statements, names)
    return eval(value, names)


def _places(frames: Iterable[tuple[FrameType, int]]) -> list[tuple[int, int]]:
    named = ((frame.f_code.co_filename, line) for frame, line in frames)
    return [(int(name[5:-1]), line) for name, line in named if name.startswith("<run ")][-20:]


def _time_out(_signal: int, frame: FrameType | None) -> None:
    """Exits, since the code could catch an exception."""
    frames = []
    while frame:
        frames.append((frame, frame.f_lineno))
        frame = frame.f_back
    _send("fatal", "TimeoutError: time limit exceeded", _places(reversed(frames)), 0.0)
    os._exit(0)


def _failure(error: BaseException) -> tuple[str, str, list[tuple[int, int]]]:
    frames, trace = [], error.__traceback__
    while trace:
        frames.append((trace.tb_frame, trace.tb_lineno))
        trace = trace.tb_next
    message = f"{type(error).__name__}: {error}".removesuffix(": ")[:300]
    return "fatal" if isinstance(error, MemoryError) else "error", message, _places(frames)


def _freeze_clock() -> None:
    def defaulted(convert: Callable[[float], object]) -> Callable[..., object]:
        return lambda seconds=None: convert(_Run.clock if seconds is None else seconds)

    names, strftime = vars(time), time.strftime
    for name in "time", "monotonic", "perf_counter":
        names[name], names[f"{name}_ns"] = lambda: _Run.clock, lambda: int(_Run.clock * 1e9)
    names.update({name: defaulted(names[name]) for name in ("gmtime", "localtime", "ctime")})
    names.update(sleep=lambda _: None, strftime=lambda form, when=None: strftime(form, when or time.gmtime()))
    # The C version of datetime reads the system's clock, and the Python version reads `time`.
    modules: dict[str, Any] = sys.modules
    modules["_datetime"] = None
    vars(os)["urandom"] = random.randbytes


def main() -> None:
    for stream in 0, 1:
        os.dup2(os.open(os.devnull, os.O_RDWR), stream)
    _freeze_clock()
    sys.meta_path.insert(0, _Blocker)
    signal.signal(signal.SIGVTALRM, _time_out)
    modules: dict[int, ModuleType] = {}
    while True:
        key, closed, _Run.clock, history, run, seconds = _receive()
        began = _cpu_seconds()
        for old in closed:
            modules.pop(old, None)
        module = modules.setdefault(key, ModuleType(_MODULE))
        try:
            # The second timer kills the process, where one long operation keeps the first from being handled.
            signal.setitimer(signal.ITIMER_PROF, seconds * (4 + len(history)))
            for earlier in history:
                *before, replies = marshal.loads(earlier)
                signal.setitimer(signal.ITIMER_VIRTUAL, 2 * seconds)
                _Run.recorded = replies[::-1]
                _execute(module, *before)
            _Run.recorded = None
            signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
            _send("done", _execute(module, *run), (), _cpu_seconds() - began)
        except BaseException as error:
            _send(*_failure(error), _cpu_seconds() - began)


if __name__ == "__main__":
    main()
