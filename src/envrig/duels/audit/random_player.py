"""A random player that fills each call with values from the goal and from earlier replies."""

import re
from collections.abc import Mapping
from random import Random
from typing import Any

from envrig.core.types import Action, Tool
from envrig.envs.authored.program import Program
from envrig.envs.authored.values import passed, records, values_in
from envrig.envs.authored.world import Call

SCHEMA_QUERY = "select sql from sqlite_master"
_READ = 4000
_KEPT = 200
_NUMBER = re.compile(r"\d{1,15}(\.\d{1,15})?")
BLANK = re.compile(r"<[^<>]{1,30}>|\[[^\[\]]{1,30}\]|\b[A-Z][A-Z_]+\b")
_USAGE = re.compile(r"(?i)\busage\b|\bcommands\b")
_TABLE = re.compile(r"(?i)create table (?:if not exists )?\W?(\w+)")
_TAKES_SQL = re.compile(r"(?i)sql|statement")
_TAKES_COMMAND = re.compile(r"(?i)command|cmd|line|argv?|args|input|text")


class RandomPlayer:
    def __init__(self, program: Program, rng: Random, *, reads_only: bool = False) -> None:
        self._program, self._rng, self._reads_only = program, rng, reads_only
        self._tools = program.tools[:-1]
        public = " ".join([program.goal, *map(described, self._tools)])
        self._public = [values_in(public)[:_KEPT] or ["a"]]
        self._listed: list[list[str]] = []
        """Rows of replies that look like listings, as opposed to acknowledgements and errors."""
        self._said: list[list[str]] = []
        self.commands = dict.fromkeys(re.findall(r"`([^`\n]{1,80})`", public))
        self._tables: dict[str, None] = {}
        self._made: set[str] = set()
        for tool in self._tools:
            self._learn_commands(described(tool))

    def see(self, call: Call) -> None:
        text = call.text[:_READ]
        self._made.add(str(call.action))
        self._tables |= dict.fromkeys(_TABLE.findall(text))
        if _USAGE.search(text) or any("help" in given for given in passed(call.action)):
            self._learn_commands(text.replace("\\n", "\n"))
            rows, pool = records([text]), self._said
        else:
            rows = records([text])
            pool = self._listed if len(rows) > 1 or not call.action.args or call.is_json else self._said
        pool += [row for row in rows if row not in pool][: _KEPT - len(pool)]

    def action(self) -> Action:
        bare = [Action(tool.name) for tool in self._tools if not tool.parameters["required"]]
        if not self._listed and (unseen := [action for action in bare if str(action) not in self._made]):
            return self._rng.choice(unseen)
        return self.call_of(self._rng.choice(self._tools))

    def new_action(self) -> Action:
        """One that it has not made yet, if a few draws find it."""
        return next((action for _ in range(20) if str(action := self.action()) not in self._made), self.action())

    def call_of(self, tool: Tool) -> Action:
        properties, row = tool.parameters["properties"], self._row()
        names = [name for name in properties if name in tool.parameters["required"] or self._rng.random() < 0.5]
        args = {}
        for name in names:
            text = properties[name].get("type") == "string" and "enum" not in properties[name]
            if text and takes_sql(self._program, tool, name):
                args[name] = self._statement()
            elif text and takes_command(self._program, name):
                args[name] = self._command()
            else:
                args[name] = self._value(properties[name], row)
        return Action(tool.name, args)

    def _row(self) -> list[str]:
        draw = self._rng.random()
        pool = self._listed if draw < 0.8 else self._said if draw < 0.9 else None
        return list(self._rng.choice(pool or self._said or self._public if draw < 0.9 else self._public))

    def _value(self, schema: Mapping[str, Any], row: list[str]) -> Any:
        """Takes the value out of `row`, so that a call's arguments belong together and differ."""
        rng = self._rng
        if "enum" in schema:
            return rng.choice(schema["enum"])
        match schema.get("type"):
            case None if "anyOf" in schema:
                return self._value(rng.choice(schema["anyOf"]), row)
            case "null":
                return None
            case "boolean":
                return rng.random() < 0.5
            case "array":
                return [self._value(schema["items"], self._row()) for _ in range(rng.randint(1, 3))]
            case "object":
                return {self._name(row): self._value(schema.get("additionalProperties", {}), row)}
            case "integer" | "number" as kind:
                numbers = [value for value in row if _NUMBER.fullmatch(value)]
                if not numbers or rng.random() < 0.1:
                    return rng.randint(0, 5)
                row.remove(number := rng.choice(numbers))
                return int(float(number)) if kind == "integer" else float(number)
        return self._name(row)

    def _name(self, row: list[str]) -> str:
        row = row or self._row()
        # Ids lead their rows, and are seldom plain words or plain numbers.
        odds = [(3 if n == 0 else 1) * (1 if v.isalpha() or v.isdigit() else 4) for n, v in enumerate(row)]
        row.remove(value := self._rng.choices(row, odds)[0])
        return value

    def _statement(self) -> str:
        if not self._tables:
            return SCHEMA_QUERY
        table, number = self._rng.choice(list(self._tables)), self._value({"type": "integer"}, self._row())
        writes = [] if self._reads_only else [f"delete from {table}", f"delete from {table} where rowid = {number}"]
        return self._rng.choice([*[f"select * from {table}"] * 2, " ".join(self._row()[:3]), *writes])

    def _command(self) -> str:
        rng, row = self._rng, self._row()
        if not self.commands or rng.random() < 0.1:
            program = next(iter(self.commands), "").split()[:1]
            return " ".join([*program[: rng.randint(0, 1)], rng.choice(["help", "--help", "ls", self._name(row)])])
        filled = BLANK.sub(lambda _: self._name(row if rng.random() < 0.8 else []), rng.choice(list(self.commands)))
        words = [rng.choice(word.split("|")) for word in filled.split()]
        return " ".join([*words, self._name(row)] if rng.random() < 0.1 else words)

    def _learn_commands(self, text: str) -> None:
        """Reads `usage: app start NAME | stop NAME`, lists with commas, and a command a line with its explanation."""
        for line in re.sub(r"(?im)^.*?\b(usage|commands)\b[^:\n]*:", "", text).splitlines():
            forms = [re.split(r"  | - | # |: ", form.strip(" .-*"))[0] for form in re.split(r" \| |, |; ", line)]
            first = forms[0].split()
            for form in forms:
                if re.fullmatch(r"[a-z][^`]{0,60}", form) and len(self.commands) < _KEPT:
                    shared = " | " in line and len(first) > 1 and first[1][0].islower() and form.split()[0] != first[0]
                    self.commands[f"{first[0]} {form}" if shared else form] = None


def takes_sql(program: Program, tool: Tool, name: str) -> bool:
    """Whether this parameter seems to take an SQL statement."""
    alone = len(tool.parameters["required"]) == 1
    asks = _TAKES_SQL.search(f"{tool.name} {tool.description}") or (program.kind, name) == ("sql", "query")
    return bool(_TAKES_SQL.search(name) or (alone and asks and name in tool.parameters["required"]))


def takes_command(program: Program, name: str) -> bool:
    return program.kind == "cli" and bool(_TAKES_COMMAND.fullmatch(name))


def described(tool: Tool) -> str:
    """All that a solver reads of a tool."""
    parts = [f"{name} {_words(schema)}" for name, schema in tool.parameters["properties"].items()]
    return "\n".join([tool.description, f"({tool.name} {' '.join(parts)})"])


def _words(schema: Mapping[str, Any]) -> str:
    inner = [*schema.get("anyOf", ()), *filter(None, [schema.get("items"), schema.get("additionalProperties")])]
    own = [schema.get("description", ""), schema.get("default", ""), *schema.get("enum", ())]
    return " ".join([*map(str, own), *map(_words, inner)])
