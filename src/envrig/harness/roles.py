"""What a tool is for: its declared role, or else a guess from the English words in its name."""

import re
from collections.abc import Sequence
from functools import lru_cache

from envrig.core.types import Action, Tool, ToolRole, command_of

CHECKING = {"assert", "audit", "authenticate", "check", "confirm", "diff", "lint", "preview", "pytest", "review"}
CHECKING |= {"mypy", "test", "tests", "tox", "unittest", "validate", "verify"}
READING = {"calculate", "cat", "compute", "count", "describe", "display", "estimate", "examine", "fetch", "find"}
READING |= {"get", "grep", "head", "inspect", "list", "look", "lookup", "ls", "pwd", "read", "retrieve", "search"}
READING |= {"show", "tail", "view", "wc"}
WRITING = {"add", "apply", "approve", "book", "cancel", "change", "create", "delete", "downgrade", "edit", "exchange"}
WRITING |= {"insert", "issue", "modify", "move", "pay", "place", "post", "process", "refund", "remove", "rename"}
WRITING |= {"reset", "return", "save", "schedule", "send", "set", "update", "upgrade", "write"}
SPEAKING = {"ask", "chat", "escalate", "handoff", "human", "reply", "respond", "say", "speak", "talk", "tell", "think"}

_ROLES: dict[ToolRole, set[str]] = {"write": WRITING, "check": CHECKING, "speak": SPEAKING, "read": READING}
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[^\W\d_]+")


def role_of(action: Action, tools: Sequence[Tool]) -> ToolRole:
    """The role of the action's tool. A text game's command goes by its first word."""
    declared = next((tool.role for tool in tools if tool.name == action.tool), None)
    return declared or role_by_name((command_of(action) or action.tool).strip().partition(" ")[0])


@lru_cache(maxsize=1024)
def role_by_name(name: str) -> ToolRole:
    """The role of the name's first known word, so that `delete_review` writes and `review_ticket` checks."""
    words = words_of(name)
    if words == ["send", "message"] or words == ["message"]:
        return "speak"
    return next((role for word in words for role, known in _ROLES.items() if word in known), "write")


def words_of(text: str) -> list[str]:
    """Lower-case words, with snake_case and camelCase taken apart."""
    return [word.lower() for word in _WORD.findall(text)]
