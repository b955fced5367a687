"""Translates tools, arguments and results between an MCP server and the agent."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from envrig.core.schema import misfit
from envrig.core.types import Action, Tool, ToolRole
from envrig.core.wording import did_you_mean
from envrig.envs.mcp._file import Call, McpFile
from envrig.envs.schema_refs import inline_refs
from envrig.system.yaml_text import Place

if TYPE_CHECKING:
    from mcp.types import CallToolResult, ContentBlock
    from mcp.types import Tool as McpTool

SHOWN_DIR = "/episode"
"""The agent's name for the episode's folder. Its real path differs between instances, which would break replays."""
_SHOWN_PATH = re.compile(rf"\A(file://)?{SHOWN_DIR}(?=/|\Z)")


def annotated_role(tool: "McpTool") -> ToolRole | None:
    """The role that a tool's annotations state. With None, envrig guesses it from the name."""
    hints = tool.annotations
    if hints is None or (hints.read_only_hint is None and hints.destructive_hint is None):
        return None
    return "read" if hints.read_only_hint else "write"


class Catalog:
    """The tools that the agent is offered, and the tasks' reference calls, checked against the server's list."""

    def __init__(self, file: McpFile, listed: "Sequence[McpTool]", instructions: str, folder: Path) -> None:
        self._file, settings = file, file.settings
        self.instructions = (
            with_shown_path(instructions, folder) if settings.instructions is None else settings.instructions
        )
        names = [tool.name for tool in listed]
        if not names:
            raise file.fault(("command" if settings.command else "url",), "the server has no tools.")
        for number, name in enumerate(settings.tools or ()):
            self._require(name, names, ("tools", number))
        for name in settings.roles:
            self._require(name, names, ("roles", name))
        self.server_names: dict[str, str] = {}
        """The server's name for each tool, by the name that the agent sees."""
        offered = [self._offer(tool, folder) for tool in listed if tool.name in (settings.tools or names)]
        self.finish = Tool("finish", "End the episode, once the task is done.", role="finish")
        while self.finish.name in self.server_names:
            self.finish = replace(self.finish, name=f"{self.finish.name}_episode")
        self.tools = (*offered, self.finish)
        self.references: dict[str, list[Action]] = {}
        """By task, without the finish."""
        for n, task in enumerate(settings.tasks):
            if task.reference is not None:
                calls = [self._checked(call, ("tasks", n, "reference", i)) for i, call in enumerate(task.reference)]
                self.references[task.id] = [call for call in calls if call.tool != self.finish.name]

    def _offer(self, tool: "McpTool", folder: Path) -> Tool:
        from jsonschema.exceptions import SchemaError
        from jsonschema.validators import validator_for

        advice = "Give a list of `tools` without it."
        if (name := _shown_name(tool.name)) in self.server_names:
            raise self._file.fault(("tools",), f"the tool {tool.name!r:.80} would be a second {name}. {advice}")
        self.server_names[name] = tool.name
        schema = json.loads(with_shown_path(json.dumps(tool.input_schema, ensure_ascii=False), folder))
        try:
            validator_for(schema).check_schema(schema)
        except SchemaError as error:
            problem = f"the server's schema for {name} is not valid, at {error.json_path}: {error.message:.200}."
            raise self._file.fault(("tools",), f"{problem} {advice}") from None
        schema = {"type": "object", "properties": {}} | inline_refs(schema)
        role = self._file.settings.roles.get(tool.name) or annotated_role(tool)
        return Tool(name, with_shown_path(tool.description or "", folder), schema, role)

    def _checked(self, call: Call, place: Place) -> Action:
        action = Action(_shown_name(call.tool), call.args)
        self._require(action.tool, [tool.name for tool in self.tools], place)
        if problem := misfit(action, self.tools):
            raise self._file.fault(place, problem)
        return action

    def _require(self, name: str, known: Sequence[str], place: Place) -> None:
        if name not in known:
            problem = f"there is no tool {name!r:.80}.{did_you_mean(name, known)} The tools: {', '.join(known)}."
            raise self._file.fault(place, problem)


def with_real_paths(value: Any, folder: Path) -> Any:
    """Arguments in which each text that is a path under SHOWN_DIR leads to the episode's folder."""
    if isinstance(value, dict):
        return {key: with_real_paths(item, folder) for key, item in value.items()}
    if isinstance(value, list):
        return [with_real_paths(item, folder) for item in value]
    return _SHOWN_PATH.sub(lambda found: f"{found[1] or ''}{folder}", value) if isinstance(value, str) else value


def with_shown_path(text: str, folder: Path) -> str:
    return text.replace(str(folder), SHOWN_DIR)


def result_text(result: "CallToolResult") -> str:
    if result.content or result.structured_content is None:
        return "\n".join(map(_block_text, result.content)) or ("The call failed." if result.is_error else "Done.")
    return json.dumps(result.structured_content, ensure_ascii=False)


def _block_text(block: "ContentBlock") -> str:
    if block.type == "text":
        return block.text
    if block.type == "resource_link":
        return f"[link to {block.uri}]"
    if block.type == "resource":
        return str(getattr(block.resource, "text", f"[the binary resource {block.resource.uri}, not shown]"))
    return f"[{block.mime_type}, not shown]"


def _shown_name(name: str) -> str:
    """MCP allows names that model APIs refuse, such as `files.read`."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)[:64]
