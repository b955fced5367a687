"""Action spaces as a tool with choices, and observations as plain data."""

import math
import re
from collections.abc import Mapping, Sequence
from enum import Enum, EnumMeta
from typing import Any

import numpy as np
from gymnasium import spaces

from envrig.core.args import env_arg
from envrig.core.errors import InputError
from envrig.core.types import DO, Action, Tool
from envrig.envs.choices import CHOICE_FIELDS, MAX_CHOICES, all_actions

_MAX_CELLS = 1024
_SUPPORTED = "envrig takes Text, Discrete, MultiDiscrete and MultiBinary, and Tuples and Dicts of them."


def require_readable(space: Any) -> None:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for part in _parts(space).values():
            require_readable(part)
        return
    # A small grid of whole numbers, such as a board, is discrete in all but name.
    arrays = isinstance(space, spaces.Box | spaces.MultiDiscrete | spaces.MultiBinary)
    grid = arrays and np.dtype(space.dtype).kind in "iub" and math.prod(space.shape) <= _MAX_CELLS
    if not grid and not isinstance(space, spaces.Text | spaces.Discrete):
        raise InputError(f"its observations hold {_kind(space)}, which cannot be shown as text. {_SUPPORTED}")


def plain(value: Any) -> Any:
    """A value of a readable space as JSON data."""
    if isinstance(value, Mapping):
        return {str(name): plain(part) for name, part in value.items()}
    if isinstance(value, tuple | list):
        return [plain(part) for part in value]
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


class ActionAdapter:
    """`do(text)` for a Text or Discrete space, whose actions go by name, and `act(...)` for one with several parts."""

    def __init__(self, env: Any, names: Sequence[str] | None) -> None:
        self._space = space = env.action_space
        self._moves: dict[str, int] = {}
        self._choices: Sequence[Action | str] | None = None
        self.tool = DO
        if isinstance(space, spaces.Discrete):
            self._numbers = numbers = range(int(space.start), int(space.start + space.n))
            if len(numbers) > MAX_CHOICES and not names:
                self.tool = Tool(
                    "do", f"Take an action, by its number from {numbers[0]} to {numbers[-1]}.", DO.parameters
                )
                return
            self._moves = dict(zip(_names(env.unwrapped, numbers, names), numbers, strict=True))
            self._choices = tuple(self._moves)
        elif names:
            raise InputError(
                f"{env_arg('actions')} names the actions of a Discrete space, and this one is {_kind(space)}."
            )
        elif not isinstance(space, spaces.Text):
            schema = _schema(space)
            self.tool, self._choices = Tool("act", "Take one action.", schema), all_actions("act", schema)

    def read(self, action: Action) -> Any:
        """Convert an action to a value of the space, or raise ValueError with a message for the agent."""
        if isinstance(self._space, spaces.Discrete):
            text = " ".join(action.args["text"].lower().split())
            move = self._moves.get(text, int(text) if re.fullmatch(r"-?[0-9]{1,18}", text) else None)
            if move is None or move not in self._numbers:
                raise ValueError("That is none of the actions.")
            return move
        return _value(self._space, action.args["text"] if isinstance(self._space, spaces.Text) else action.args)

    def name_of(self, move: int) -> str:
        return list(self._moves)[move - self._numbers.start]

    def is_masked(self, move: Any, mask: Any) -> bool:
        return self._fits(mask) and not mask[move - self._numbers.start]

    def choices(self, mask: Any, info: Mapping[str, Any]) -> Sequence[Action | str] | None:
        if self._fits(mask):
            return tuple(name for name, allowed in zip(self._moves, mask, strict=True) if allowed)
        if isinstance(self._space, spaces.Text):
            listed = next((info[name] for name in CHOICE_FIELDS if isinstance(info.get(name), list | tuple)), None)
            return None if listed is None else tuple(map(str, listed))
        return self._choices

    def _fits(self, mask: Any) -> bool:
        return bool(self._moves) and mask is not None and np.shape(mask) == (len(self._moves),)


def _names(env: Any, numbers: range, given: Sequence[str] | None) -> list[str]:
    def usable(names: Any) -> list[str] | None:
        if not isinstance(names, list | tuple):
            return None
        tidy = [" ".join(str(name).lower().split()) for name in names]
        return tidy if len(set(tidy) - {""}) == len(tidy) == len(numbers) else None

    if given:
        if names := usable(given.split(",") if isinstance(given, str) else given):
            return names
        raise InputError(
            f"{env_arg('actions')} takes {len(numbers)} different names, such as left,right; not {given!r:.80}."
        )
    own = env.get_action_meanings() if hasattr(env, "get_action_meanings") else getattr(env, "actions", None)
    if isinstance(own, EnumMeta):
        members: Mapping[str, Enum] = own.__members__
        own = list(members) if [member.value for member in members.values()] == list(numbers) else None
    # One word each, since the learner takes `action 1` and `action 2` for the same kind of thing.
    return usable(own) or [str(number) for number in numbers]


def _parts(space: Any) -> dict[str, Any]:
    """The parts of a compound space, by the names that arguments get."""
    if isinstance(space, spaces.Dict):
        return {str(name): part for name, part in space.items()}
    if isinstance(space, spaces.Tuple):
        parts = list(space)
    elif isinstance(space, spaces.MultiDiscrete) and len(space.shape) == 1:
        parts = [space[place] for place in range(len(space))]
    elif isinstance(space, spaces.MultiBinary) and len(space.shape) == 1:
        parts = [spaces.Discrete(2)] * space.shape[0]
    else:
        raise InputError(f"its actions hold {_kind(space)}, which an agent cannot name. {_SUPPORTED}")
    return {f"a{place}": part for place, part in enumerate(parts)}


def _schema(space: Any) -> dict[str, Any]:
    if isinstance(space, spaces.Text):
        return {"type": "string", "minLength": space.min_length, "maxLength": space.max_length}
    if isinstance(space, spaces.Discrete):
        return {"type": "integer", "minimum": int(space.start), "maximum": int(space.start + space.n) - 1}
    parts = {name: _schema(part) for name, part in _parts(space).items()}
    return {"type": "object", "properties": parts, "required": list(parts), "additionalProperties": False}


def _value(space: Any, given: Any) -> Any:
    if isinstance(space, spaces.Text):
        # The character set is not enforced: many leave it at its default, which lacks even the space.
        if not space.min_length <= len(given) <= space.max_length:
            raise ValueError(f"A command has from {space.min_length} to {space.max_length} characters.")
        return given
    if isinstance(space, spaces.Discrete):
        return int(given)
    values = [_value(part, given[name]) for name, part in _parts(space).items()]
    if isinstance(space, spaces.Dict):
        return dict(zip(space, values, strict=True))
    return tuple(values) if isinstance(space, spaces.Tuple) else np.array(values, dtype=space.dtype)


def _kind(space: Any) -> str:
    return f"a {type(space).__name__}" + (f" of shape {space.shape} and type {space.dtype}" if space.shape else "")
