"""The protocol that each log format's reader follows, and what it hands back."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol, TypeAlias

from envrig.core.episode import InvalidTurn
from envrig.core.types import Action, Tool
from envrig.interop.logs.values import decoded, first_of, list_of, object_of, text_of

Entry: TypeAlias = Mapping[str, Any]
"""A JSON object of a log, with its keys in lower case."""


@dataclass(slots=True)
class Turn:
    """One action of the agent, and the answer to it."""

    action: Action
    answer: str = ""
    slip: InvalidTurn | None = None
    failed: bool | None = None
    """Whether the action was refused. None where the log does not say."""
    blocked: bool = False
    exit_code: int | None = None


@dataclass(slots=True)
class Record:
    """One episode as a reader found it."""

    goal: str
    turns: list[Turn]
    facts: Mapping[str, Any]
    """The task, outcome and ending, under the keys of a plain log: `task`, `success`, `score`, `stop` and `error`."""
    fields: Entry
    """The object in which `--outcome` looks for its field."""
    opening: str = ""
    """What the agent was shown at the start, besides the goal."""
    key: str = ""
    """Where the episode is in its entry, if that holds several."""


@dataclass(slots=True)
class Source:
    """A file that is being read. Readers note here whatever belongs to no single episode."""

    file: Path
    suite: str = ""
    """The benchmark or domain. Task ids are unique only within one."""
    references: dict[str, list[Action]] = field(default_factory=dict)
    answers: dict[str, list[str]] = field(default_factory=dict)
    outcomes: dict[str, bool] = field(default_factory=dict)
    """Outcomes by task, from a report on episodes in other files."""
    tools: dict[str, Tool] = field(default_factory=dict)
    skipped: Counter[str] = field(default_factory=Counter)
    warnings: list[str] = field(default_factory=list)

    def skip(self, what: str, kind: object = None) -> None:
        """Count an item that is left out."""
        self.skipped[f"{what} {str(kind)!r:.40}" if kind else what] += 1

    def add_tools(self, definitions: object) -> None:
        """Note the tools in a list of definitions, as OpenAI, Anthropic or MCP write them."""
        for definition in list_of(decoded(definitions)):
            outer = object_of(decoded(definition))
            tool = object_of(outer.get("function")) or outer
            if isinstance(name := tool.get("name"), str) and name not in self.tools:
                schema = decoded(first_of(tool, "parameters", "input_schema", "inputschema"))
                description = text_of(tool.get("description"))
                known = isinstance(schema, dict)
                self.tools[name] = Tool(name, description, schema) if known else Tool(name, description)


class Reader(Protocol):
    """One log format. Each module in `formats` is one."""

    def recognizes(self, entry: Entry) -> bool:
        """Whether the entry is in this format."""

    def read(self, entry: Entry, source: Source) -> Iterable[Record]:
        """The episodes in the entry. Raises ValueError if it is malformed."""


class FragmentReader(Reader, Protocol):
    """A format that may spread an episode over many JSON values, such as one span a line."""

    def is_fragment(self, entry: Entry) -> bool:
        """Whether the entry is one such value."""


def facts_of(entry: Entry) -> dict[str, Any]:
    """The entry's own fields, and beneath them those of its `metadata` and `info`."""
    return {**object_of(entry.get("metadata")), **object_of(entry.get("info")), **entry}
