"""Calls a contract's hooks in the sandbox. JSON goes in and comes out, and nothing that comes out is trusted."""

import json
from collections.abc import Sequence
from typing import Any, NoReturn

from envrig.core.errors import ContractError, EpisodeError
from envrig.core.types import Action, Choice, as_action
from envrig.harness.code.advice import advice
from envrig.harness.code.envharness import EXPECTED, is_rules_class, methods
from envrig.harness.code.load import failing_line, needs_of, started
from envrig.harness.code.returns import wrong_returns
from envrig.harness.code.source import HOOKS, functions, line_of, quoted
from envrig.harness.rules import Block, Context, End, Rules, View
from envrig.sandbox.interpreter import CodeError, Interpreter

MAX_THEN = 20
MAX_ADDED = 100_000
"""Characters by which a hook's result may be longer than the longest input of its episode."""


class Sandboxed(Rules):
    def __init__(self, code: str) -> None:
        self._code = code
        self._needs = needs_of(code)
        self._is_class = is_rules_class(code)
        self._interpreter: Interpreter | None = None
        self._seed = 0

    def start(self, ctx: Context) -> None:
        self.release()
        self._seed = ctx.seed
        self._interpreter = started(self._code, ctx.seed, ctx.dial)

    def filter_action(self, action: Action, ctx: Context) -> Action | Block | End:
        if "filter_action" not in self._needs.hooks:
            return action
        result: Action | Block | End = self._call("filter_action", ctx, action, None)
        return action if result == action else result

    def modify_transition(self, action: Action, view: View, ctx: Context) -> Sequence[Action] | End:
        if "modify_transition" not in self._needs.hooks:
            return ()
        then: Sequence[Action] | End = self._call("modify_transition", ctx, action, view)
        return then

    def filter_observation(self, view: View, ctx: Context) -> None:
        if "filter_observation" in self._needs.hooks:
            self._call("filter_observation", ctx, None, view)

    def snapshot(self) -> bytes | None:
        return self._interpreter.snapshot() if self._interpreter else None

    def restore(self, snapshot: bytes | None) -> None:
        self.release()
        self._interpreter = Interpreter(self._seed, snapshot)

    def release(self) -> None:
        if self._interpreter:
            self._interpreter.close()
        self._interpreter = None

    def _call(self, hook: str, ctx: Context, action: Action | None, view: View | None) -> Any:
        if self._interpreter is None:
            raise EpisodeError("The contract has no episode in progress: call reset() first.")
        request = self._request(ctx, action, view)
        longest = ctx.memory["longest"] = max(len(request), ctx.memory.get("longest", 0))
        given = _CallInputs(ctx.step, action, view)
        call = f"_call({repr(hook) if self._is_class else hook}, _request)"
        try:
            return self._read(hook, self._interpreter.run(call, _request=request), longest, view)
        except CodeError as error:
            line = failing_line(error)
            message = str(error).replace("'_obs'", "'obs'").replace("'_ctx'", "'ctx'")
            words = "" if self._is_class else advice(str(error), line_of(self._code, line or 0))
            raise ContractError(f"{self._place(hook, line)} raised {message}. {given} {words}".strip()) from None
        except _WrongResult as wrong:
            line = next((line for line, _ in wrong_returns(self._code, hook)), None) if wrong.wrong_type else None
            expected = EXPECTED[hook] if self._is_class else HOOKS[hook].expected
            raise ContractError(f"{self._place(hook, line)} {wrong}. {given} {expected}") from None

    def _request(self, ctx: Context, action: Action | None, view: View | None) -> str:
        request: dict[str, object] = {"step": ctx.step, "state": ctx.env.state() if self._needs.state else None}
        if action is not None:
            request["action"] = action
        if view is not None:
            choices = list(view.choices) if self._needs.choices and view.choices is not None else None
            flags = {"refused": bool(view.refused), "done": bool(view.done)}
            request["obs"] = {"text": view.text, "choices": choices, "goal": view.goal, **flags}
        try:
            return json.dumps(request, ensure_ascii=False, default=_plain).encode(errors="replace").decode()
        except (TypeError, ValueError) as error:
            raise EpisodeError(f"The environment's state() is not plain JSON data: {error}") from None

    def _read(self, hook: str, output: object, longest: int, view: View | None) -> object:
        if isinstance(output, str) and len(output) > longest + MAX_ADDED:
            raise _WrongResult(f"returned {len(output):,} characters, and may add only {MAX_ADDED:,} to its input")
        try:
            answer = json.loads(output if isinstance(output, str) else "", parse_constant=_not_json)
            kind = answer["kind"]
            if kind not in HOOKS[hook].kinds:
                value = f"{answer['value']} ({answer['type']})" if kind == "other" else f"`{kind}`"
                raise _WrongResult(f"returned {value:.250}", wrong_type=True)
            if kind == "End":
                return End(_text(answer["reason"], "End's reason"))
            if view is None:
                return (
                    Block(_text(answer["reason"], "Block's reason")) if kind == "Block" else _action(answer["action"])
                )
            view.text = _text(answer["text"], "obs.text")
            if self._needs.choices:
                view.choices = None if answer["choices"] is None else _choices(answer["choices"], "obs.choices")
            return _then(answer["actions"]) if kind == "Then" else ()
        except (ValueError, LookupError, TypeError, RecursionError):
            raise _WrongResult("returned something that is not plain JSON data") from None

    def _place(self, hook: str, line: int | None) -> str:
        if line is None and (function := (methods if self._is_class else functions)(self._code).get(hook)):
            line = function.lineno
        return hook if line is None else f"{hook} ({quoted(self._code, line)})"


class _WrongResult(Exception):
    def __init__(self, message: str, wrong_type: bool = False) -> None:
        super().__init__(message)
        self.wrong_type = wrong_type


class _CallInputs:
    """A hook's inputs before the call, formatted only if an error message needs them."""

    def __init__(self, step: int, action: Action | None, view: View | None) -> None:
        self._step, self._action, self._text = step, action, view and view.text

    def __str__(self) -> str:
        action = f"action = Action({self._action.tool!r}, {self._action.args!r:.200})" if self._action else None
        text = None if self._text is None else f"obs.text = {self._text!r:.200}"
        return f"Its input at step {self._step}: {', '.join(filter(None, (action, text)))}."


def _plain(value: object) -> object:
    if isinstance(value, Action):
        return {"tool": value.tool, "args": value.args}
    return sorted(value, key=repr) if isinstance(value, set | frozenset) else str(value)


def _not_json(constant: str) -> NoReturn:
    raise ValueError(constant)


def _text(value: object, name: str) -> str:
    if not isinstance(value, str):
        raise _WrongResult(f"made {name} {value!r:.100}, but it must be a string")
    return value


def _action(value: object) -> Action:
    try:
        return as_action(value)
    except ValueError:
        form = 'an action is Action("tool", {"name": value})'
        raise _WrongResult(f"gave {value!r:.100} as an action, but {form}") from None


def _choices(values: object, name: str) -> list[Choice]:
    if not isinstance(values, list):
        raise _WrongResult(f"made {name} {values!r:.100}, but it must be a list of actions")
    return [value if isinstance(value, str) else _action(value) for value in values]


def _then(values: object) -> list[Action]:
    actions = _choices(values, "Then's argument")
    if len(actions) > MAX_THEN:
        raise _WrongResult(f"returned Then with {len(actions):,} actions, and the limit is {MAX_THEN}")
    return [as_action(action) for action in actions]
