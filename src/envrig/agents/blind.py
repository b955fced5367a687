"""Draws random actions: from the choices, or from a tool's schema and the words shown so far."""

import math
import re
from collections.abc import Mapping, Sequence
from random import Random
from typing import Any

from envrig.core.schema import misfit
from envrig.core.types import Action, Observation, Tool, as_action

_WORD = re.compile(r"\w+(?:[-./@]\w+)*")
_NUMBER = re.compile(r"\d{1,15}(?:\.\d{1,15})?")
_RECENT = 4000
"""How many characters from each end of the text are drawn from: the goal is at one, the news at the other."""
_TRIES = 8
_DEPTH = 6


def random_action(tools: Sequence[Tool], observation: Observation, seen_text: str, rng: Random) -> Action:
    """One of the choices; without any, a call of some tool that fits its schema if a few draws can manage that."""
    if observation.choices:
        return as_action(rng.choice(observation.choices))
    if len(seen_text) > 2 * _RECENT:
        seen_text = f"{seen_text[:_RECENT]} {seen_text[-_RECENT:]}"
    tool = rng.choice(tools)
    draw = _Draw(tool.parameters, _WORD.findall(seen_text) or ["a"], _NUMBER.findall(seen_text), rng)
    for _ in range(_TRIES):
        args = draw.value({"type": "object", **tool.parameters}, _DEPTH)
        action = Action(tool.name, args if isinstance(args, dict) else {})
        if misfit(action, tools) is None:
            break
    return action


class _Draw:
    def __init__(self, root: Mapping[str, Any], words: list[str], numbers: list[str], rng: Random) -> None:
        self.root, self.words, self.numbers, self.rng = root, words, numbers, rng

    def value(self, schema: object, depth: int) -> object:
        rng = self.rng
        if depth < 0:
            return None
        if not isinstance(schema, Mapping):
            return rng.choice(self.words)
        if "const" in schema:
            return schema["const"]
        if schema.get("enum"):
            return rng.choice(schema["enum"])
        if "$ref" in schema:
            return self.value(self._target(schema["$ref"]), depth - 1)
        kind = schema.get("type", "object" if "properties" in schema else None)
        if kind is None and (branches := schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf")):
            return self.value(rng.choice(branches), depth - 1)
        match rng.choice(kind) if isinstance(kind, list) else kind:
            case "object":
                properties, required = schema.get("properties", {}), schema.get("required", ())
                names = [*required, *(name for name in properties if name not in required and rng.random() < 0.75)]
                return {name: self.value(properties.get(name), depth - 1) for name in names}
            case "array":
                fewest = schema.get("minItems", 0)
                count = rng.randint(fewest, max(fewest, min(schema.get("maxItems", fewest + 2), fewest + 2)))
                items = schema.get("prefixItems") or [schema.get("items")] * count
                return [self.value(item, depth - 1) for item in items]
            case "integer" | "number" as kind:
                return self._number(schema, whole=kind == "integer")
            case "boolean":
                return rng.random() < 0.5
            case "null":
                return None
            case _:
                return self._string(schema)

    def _target(self, reference: str) -> object:
        target: object = self.root
        for part in reference.split("/")[1:]:
            target = target.get(part) if isinstance(target, Mapping) else None
        return target

    def _number(self, schema: Mapping[str, Any], whole: bool) -> float:
        low = schema.get("minimum", schema.get("exclusiveMinimum", -math.inf))
        high = schema.get("maximum", schema.get("exclusiveMaximum", math.inf))
        shown = [number for text in self.numbers if low <= (number := float(text)) <= high]
        if shown and self.rng.random() < 0.5:
            number = self.rng.choice(shown)
        else:
            low = min(0, high - 10) if low == -math.inf else low
            number = self.rng.uniform(low, low + 10 if high == math.inf else high)
        return round(number) if whole else number

    def _string(self, schema: Mapping[str, Any]) -> str:
        if "pattern" in schema and (fitting := [word for word in self.words if re.search(schema["pattern"], word)]):
            return self.rng.choice(fitting)
        start = self.rng.randrange(len(self.words))
        text = " ".join(self.words[start : start + self.rng.choice((1, 1, 1, 2, 3))])
        return text.ljust(schema.get("minLength", 0), "a")[: schema.get("maxLength")]
