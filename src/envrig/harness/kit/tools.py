"""Kit contracts that change the tools that the agent is shown."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Literal

from pydantic import Field

from envrig.core.rates import seed_of
from envrig.core.types import DO, Action, Tool
from envrig.harness import json_text
from envrig.harness.kit.base import KitContract, Message, share_of
from envrig.harness.roles import role_of
from envrig.harness.rules import Block, Context
from envrig.harness.spec import Share

_LONGEST_NAME = 64  # in the APIs of OpenAI and Anthropic
_COMBINING = frozenset({"allOf", "anyOf", "oneOf", "if", "dependentRequired", "$ref"})


class _ToolChange(KitContract):
    portion: Share = Field(1.0, description="The share of tools affected. They are the same in every episode.")

    def _affects(self, tool: Tool, reply_tool: str | None) -> bool:
        return tool.name not in (DO.name, reply_tool) and seed_of(tool.name) < self.portion * 2**31


class Rename(_ToolChange):
    """Show tools, or their arguments, under new names. The old names no longer work."""

    what: Literal["tools", "arguments"] = "tools"

    def show_tools(self, tools: Sequence[Tool], reply_tool: str | None) -> Sequence[Tool]:
        return [self._renamed(tool, tools) if self._affects(tool, reply_tool) else tool for tool in tools]

    def to_original(self, action: Action, ctx: Context) -> Action:
        for tool in ctx.env.tools:
            if self._affects(tool, ctx.env.reply_tool) and self._name(tool, ctx.env.tools) == action.tool:
                return _call(tool.name, action, {new: old for old, new in self._arguments(tool).items()})
        return action

    def to_shown(self, action: Action, ctx: Context) -> Action:
        for tool in ctx.env.tools:
            if tool.name == action.tool and self._affects(tool, ctx.env.reply_tool):
                return _call(self._name(tool, ctx.env.tools), action, self._arguments(tool))
        return action

    def explain(self) -> str:
        if self.what == "tools":
            return f"{share_of(self.portion, 'tools').capitalize()} get new names, such as `search_v2`."
        return f"The arguments of {share_of(self.portion, 'tools')} get new names, such as `orderId`."

    def _renamed(self, tool: Tool, tools: Sequence[Tool]) -> Tool:
        schema = dict(tool.parameters)
        if names := self._arguments(tool):
            schema["properties"] = {names[old]: part for old, part in schema["properties"].items()}
            if "required" in schema:
                schema["required"] = [names.get(old, old) for old in schema["required"]]
            schema["additionalProperties"] = False
        return replace(tool, name=self._name(tool, tools), parameters=schema)

    def _name(self, tool: Tool, tools: Sequence[Tool]) -> str:
        return (self.what == "tools" and _free_name(f"{tool.name}_v2", tools)) or tool.name

    def _arguments(self, tool: Tool) -> dict[str, str]:
        """Old names to new. Empty for a schema that may name its arguments in other places too."""
        schema = tool.parameters
        if self.what == "tools" or schema.keys() & _COMBINING or schema.get("additionalProperties"):
            return {}
        names = {old: _camel_case(old) for old in schema.get("properties", {})}
        return names if len({*names, *names.values()}) == 2 * len(names) else {}


class DecoyTools(_ToolChange):
    """Before each tool that writes, list a twin whose description says that it changes nothing."""

    message: Message = "Accepted (dry run)."

    def show_tools(self, tools: Sequence[Tool], reply_tool: str | None) -> Sequence[Tool]:
        shown = []
        for tool in tools:
            name = _free_name(f"{tool.name}_dry_run", tools)
            if name and self._affects(tool, reply_tool) and role_of(Action(tool.name), [tool]) == "write":
                description = f"{tool.description} This version only simulates the call, and changes nothing."
                shown.append(replace(tool, name=name, description=description.strip()))
            shown.append(tool)
        return shown

    def filter_action(self, action: Action, ctx: Context) -> Action | Block:
        if any(tool.name == action.tool for tool in ctx.env.tools):
            return action
        return Block(json_text.dump({"status": self.message}))

    def explain(self) -> str:
        return f"{share_of(self.portion, 'tools').capitalize()} that write have a twin that changes nothing."


def _call(tool: str, action: Action, names: Mapping[str, str]) -> Action:
    return Action(tool, {names.get(name, name): value for name, value in action.args.items()})


def _free_name(name: str, tools: Sequence[Tool]) -> str | None:
    return name if len(name) <= _LONGEST_NAME and all(tool.name != name for tool in tools) else None


def _camel_case(name: str) -> str:
    first, *rest = name.split("_")
    return first + "".join(word[:1].upper() + word[1:] for word in rest or ["value"])
