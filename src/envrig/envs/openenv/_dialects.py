"""The three action formats of servers: a single schema, MCP tools, and that of `envrig serve`."""

from collections.abc import Mapping, Sequence
from typing import Any

from envrig.core.errors import EpisodeError, InputError
from envrig.core.schema import misfit
from envrig.core.types import DO, Action, Choice, Tool, as_action
from envrig.envs.choices import CHOICE_FIELDS, all_actions
from envrig.envs.openenv._client import Client
from envrig.envs.openenv.wire import MARK
from envrig.envs.rewards import as_text


class Dialect:
    """One tool: `do(text)` where an action is one string, and otherwise `act` with the action's fields."""

    def __init__(self, schema: Mapping[str, Any]) -> None:
        self._fields = {name: part for name, part in schema.get("properties", {}).items() if name != "metadata"}
        parameters = {**schema, "type": "object", "properties": self._fields}
        self._every = all_actions("act", parameters)
        description = schema.get("description", "")
        self.tools: Sequence[Tool] = (Tool("act", description or "Take one action.", parameters),)
        self._only = next(iter(self._fields)) if len(self._fields) == 1 else None
        self._is_text = False
        if self._only:
            part = self._fields[self._only]
            part = {**schema.get("$defs", {}).get(part.get("$ref", "").rpartition("/")[2], {}), **part}
            if part.get("type") == "string":
                text = {"text": {key: value for key, value in part.items() if key not in ("$ref", "title")}}
                self.tools = (Tool("do", description or DO.description, {**DO.parameters, "properties": text}),)
                self._is_text = True

    def request(self, action: Action) -> dict[str, Any]:
        return {str(self._only): action.args["text"]} if self._is_text else action.args

    def choices(self, seen: Mapping[str, Any]) -> Sequence[Choice] | None:
        listed = seen.get(_choice_field(seen) or "")
        if listed is None:
            every = self._every
            return [action.args[str(self._only)] for action in every] if every and self._is_text else every
        if self._is_text:
            return [str(item) for item in listed]
        actions = (Action("act", item if isinstance(item, dict) else {str(self._only): item}) for item in listed)
        return [action for action in actions if not misfit(action, self.tools)] or None

    def text(self, seen: Mapping[str, Any]) -> str:
        # What became the choices stays out of the text, so that a contract can withhold them.
        hidden = ("metadata", _choice_field(seen) if self.choices(seen) else None)
        return as_text({name: value for name, value in seen.items() if name not in hidden and value not in (None, "")})

    def refused(self, seen: Mapping[str, Any]) -> bool:
        return False

    def blames_action(self, error: Mapping[str, Any]) -> bool:
        """Whether an error is the action's fault. The same code is also used for a malformed observation."""
        places = [problem.get("loc") or [None] for problem in error.get("errors") or ()]
        return error.get("code") == "VALIDATION_ERROR" and all(place[0] in (None, *self._fields) for place in places)

    def update_tools(self, seen: Mapping[str, Any]) -> None:
        """Update the tools from an observation."""


class _Mcp(Dialect):
    def __init__(self, listed: Sequence[Mapping[str, Any]]) -> None:
        super().__init__({})
        self.tools = [Tool(tool["name"], tool["description"], tool["input_schema"]) for tool in listed]
        calls = [all_actions(tool.name, tool.parameters) for tool in self.tools]
        self._every = None if None in calls else tuple(action for some in calls for action in some or ())

    def request(self, action: Action) -> dict[str, Any]:
        return {"type": "call_tool", "tool_name": action.tool, "arguments": action.args}

    def choices(self, seen: Mapping[str, Any]) -> Sequence[Choice] | None:
        return self._every

    def text(self, seen: Mapping[str, Any]) -> str:
        match seen:
            case {"error": {"error_type": "timeout" | "transport_error", "message": message}}:
                raise EpisodeError(f"The server's tool failed: {message!s:.500}")
            case {"error": {"message": message}}:
                return str(message)
            case {"result": {"content": list(parts)}}:
                return "\n".join(part["text"] for part in parts if "text" in part)
            case {"result": result}:
                return as_text(result)
        return super().text(seen)

    def refused(self, seen: Mapping[str, Any]) -> bool:
        return bool(seen.get("error"))


class EnvrigDialect(Dialect):
    """The format of `envrig serve`."""

    def __init__(self, mark: Mapping[str, Any]) -> None:
        super().__init__({})
        self.max_steps, self.deterministic = mark["max_steps"], mark["deterministic"]
        self.update_tools(mark)

    def request(self, action: Action) -> dict[str, Any]:
        return {"tool": action.tool, "args": action.args}

    def choices(self, seen: Mapping[str, Any]) -> Sequence[Choice] | None:
        listed = seen.get("choices")
        return None if listed is None else [item if isinstance(item, str) else as_action(item) for item in listed]

    def text(self, seen: Mapping[str, Any]) -> str:
        return str(seen["text"])

    def update_tools(self, seen: Mapping[str, Any]) -> None:
        if seen.get("tools"):
            self.tools = [Tool(tool["name"], tool["description"], tool["parameters"]) for tool in seen["tools"]]


def dialect_of(client: Client) -> Dialect:
    match client.page("schema"):
        case {"observation": dict(schema)} if MARK in schema:
            return EnvrigDialect(schema[MARK])
        case {"action": {"title": "Action" | "CallToolAction" | "ListToolsAction"}}:
            return _Mcp(client.once("step", {"type": "list_tools"})["observation"].get("tools", ()))
        case {"action": dict(schema)}:
            return Dialect(schema)
    raise InputError(f"{client.name} is no OpenEnv server: /schema gives no `action`.")


def _choice_field(seen: Mapping[str, Any]) -> str | None:
    return next((name for name in CHOICE_FIELDS if isinstance(seen.get(name), list)), None)
