"""The calls that a curious solver could try, each in a form that can be made on every seed."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice, product
from random import Random
from typing import Any, Literal

from envrig.core.schema import misfit
from envrig.core.types import Action, Tool
from envrig.duels.audit.literals import literals
from envrig.duels.audit.patterns import NUMERIC, NUMERICS, TEXT, TEXTS, Pattern, is_general_sql, is_sql, word_blank
from envrig.duels.audit.random_player import BLANK, SCHEMA_QUERY, RandomPlayer, described, takes_command, takes_sql
from envrig.duels.audit.rows import Row, rows_of
from envrig.duels.audit.solution import Solution
from envrig.envs.authored.database import quoted_name
from envrig.envs.authored.values import passed, values_in
from envrig.envs.authored.world import Call

ABOUT = "about"
"""The label under which a row holds the value that its call asked about."""
UNKNOWN = "zq-404"
_PAGING = re.compile(r"(?i)page|cursor|offset")
_CUSTOMARY = {"help", "--help", "ls", "-a", "-l", "-la", "-v", "*", "all", "--all", "%"}
_WORK = 1500
_ROUNDS = 3
_MOST_CONSTANTS = 40
_MOST_PATTERNS = 60
_MOST_FIXED = 80


@dataclass(frozen=True, eq=False)
class Probe:
    """Some calls for each seed, made at the start of an episode."""

    actions: Mapping[int, Sequence[Action]]
    origin: Literal["listing", "lookup", "explored"]
    """A `listing` is a read of `solve` that needs no knowledge, a `lookup` is any other, and it makes no `explored`."""
    pattern: Pattern | None = None
    about: Mapping[int, Sequence[str]] = field(default_factory=dict)
    """The value that each call asks about."""
    after: "Probe | None" = None
    """The reads that show the values which it asks about."""

    def with_listing(self, seed: int) -> list[Action]:
        return [*(self.after.with_listing(seed) if self.after else ()), *self.actions[seed]]

    def rows(self, seed: int, calls: Sequence[Call]) -> list[Row]:
        about: list[Row] = [((ABOUT, value),) for value in self.about.get(seed, ())]
        about = about or [()] * len(calls)
        return [(*first, *row) for first, call in zip(about, calls, strict=False) for row in rows_of(call.text)]


class Explorer:
    """Finds the calls that get a real answer. It takes words from usage texts and from the file's own code."""

    def __init__(self, solution: Solution) -> None:
        self._solution, self._seed, self._program = solution, solution.seeds[0], solution.program
        self._player = RandomPlayer(self._program, Random(0))
        self._shown = "\n".join([self._program.goal, *map(described, self._program.tools)])
        code = literals(self._program, "setup", *(f"tool_{tool.name}" for tool in self._program.tools))
        texts = (node.value for node in code if isinstance(node.value, str))
        names = [text for text in texts if re.fullmatch(r"[\w./*-]{2,60}", text)]
        parts = (name[:cut] for name in names for cut in range(1, len(name)) if name[cut] == "/")
        self._literals = list(dict.fromkeys([*names, *parts]))
        self.patterns: list[Pattern] = []
        """Calls with blanks."""
        self._fixed: dict[Action, None] = {}
        self._tried: set[Action] = set()
        self._screened: set[Pattern] = set()
        self._refusals: set[str] = set()
        self._unknown_commands: set[str] = set()
        self._learn(solution.runs[self._seed].calls)
        for _ in solution.runner.within(_WORK, range(_ROUNDS)):
            if not self._explore():
                break
        own = list(self._own_reads())
        made = {action for probe in own if probe.origin == "listing" for action in probe.actions[self._seed]}
        fixed = [action for action in self._fixed if action not in made][:_MOST_FIXED]
        self.probes = own + [Probe(dict.fromkeys(solution.seeds, (action,)), "explored") for action in fixed]

    def rows(self, probe: Probe, seed: int) -> list[Row]:
        return probe.rows(seed, self._solution.replies(seed, probe.actions[seed]))

    def understands(self, pattern: Pattern, values: Sequence[str]) -> bool:
        """Whether the tool answers otherwise about any of the values than about one that does not exist."""
        unknown = "987654" if values[0].isdigit() else UNKNOWN
        calls = [action for value in (unknown, *values) if (action := filled_alike(pattern, value))]
        replies = self._solution.replies(self._seed, calls[: self._program.max_steps])
        return len(set(map(masked, replies))) > 1 or any(self._changes_state(call) for call in calls[1:2])

    def _changes_state(self, action: Action) -> bool:
        return self._solution.end_state(self._seed, [action]) != self._solution.end_state(self._seed, [])

    def _own_reads(self) -> Iterator[Probe]:
        """One probe for each pattern. The pages of a listing count as one."""
        solution = self._solution
        paged = {tool.name for tool in self._program.tools if any(map(_PAGING.search, tool.parameters["properties"]))}
        groups: dict[Pattern | str, dict[int, list[Action]]] = {}
        patterns: dict[Pattern | str, Pattern] = {}
        for seed, steps in solution.reads.items():
            for step in steps:
                key = step.pattern.tool if step.pattern.tool in paged else step.pattern
                patterns.setdefault(key, step.pattern)
                actions = groups.setdefault(key, {seed: [] for seed in solution.seeds})[seed]
                actions += [step.action] * (step.action not in actions)
        for key, by_seed in groups.items():
            pattern = patterns[key]
            plain = not pattern.blanks or _PAGING.search(pattern.arguments)
            informed = any(is_general_sql(action) for actions in by_seed.values() for action in actions)
            if plain and not informed:
                yield Probe(by_seed, "listing", pattern)
            else:
                earlier = {seed: self._reads_before(seed, actions) for seed, actions in by_seed.items()}
                yield Probe(by_seed, "lookup", pattern, after=Probe(earlier, "lookup"))

    def _reads_before(self, seed: int, actions: Sequence[Action]) -> list[Action]:
        reads = [step.action for step in self._solution.reads[seed]]
        return reads[: reads.index(actions[0])] if actions else []

    def _explore(self) -> bool:
        """Try every pattern with every word known so far. Returns whether any reply was new."""
        constants = self._constants()
        found = [pattern for tool in self._program.tools[:-1] for pattern in self._patterns_of(tool, constants)]
        found += [step.pattern for step in self._solution.steps[self._seed] if not is_sql(step.action)]
        known = len(self._fixed)
        self._try(action for pattern in found if not pattern.blanks and (action := pattern.filled([])))
        self._unknown_commands = self._unknown_commands or set(self._refusals)
        new = [pattern for pattern in dict.fromkeys(found) if pattern.blanks and pattern not in self._screened]
        self._screened.update(new)
        self.patterns = [*self.patterns, *filter(self._exists, new[: 4 * _MOST_PATTERNS])][:_MOST_PATTERNS]
        for pattern in self._solution.runner.within(_WORK, self.patterns):
            self._try(filter(None, (filled_alike(pattern, word) for word in (UNKNOWN, *constants, "*", "all"))))
        self._try(self._table_reads())
        return len(self._fixed) > known

    def _exists(self, pattern: Pattern) -> bool:
        """Whether it gets another reply than a command that does not exist."""
        steps = self._solution.steps[self._seed]
        real = [values[0] for step in steps for values in step.values if values][-1:]
        calls = [action for value in (UNKNOWN, "1", *real) if (action := filled_alike(pattern, value))]
        replies = self._solution.replies(self._seed, calls[: self._program.max_steps])
        return any(masked(call) not in self._unknown_commands for call in replies)

    def _try(self, actions: Iterable[Action]) -> None:
        """Keep the calls whose reply is not that to an unknown word. They share episodes, which is good enough here."""
        fresh = iter([a for a in dict.fromkeys(actions) if a not in self._tried and not misfit(a, self._program.tools)])
        while batch := list(islice(fresh, self._program.max_steps)):
            self._tried.update(batch)
            calls = self._solution.replies(self._seed, batch)
            self._learn(calls)
            for call in calls:
                if any(UNKNOWN in text for text in passed(call.action)):
                    self._refusals.add(masked(call))
                elif masked(call) not in self._refusals:
                    self._fixed[call.action] = None

    def _learn(self, calls: Iterable[Call]) -> None:
        for call in calls:
            self._player.see(call)
            if (text := masked(call)[:4000]) not in self._shown:
                self._shown += f"\n{text}"

    def _constants(self) -> list[str]:
        """The likeliest names of files, commands and options. Those that a solver is shown come first."""
        words = set(re.findall(r"[\w.-]*\w", self._shown)) | set(values_in(self._shown)) | _CUSTOMARY
        fields = set(re.findall(r"[\"'](\w+)[\"']:", self._shown))

        def rank(text: str) -> tuple[bool, bool, bool]:
            return text.replace("_", "").isalnum(), text not in words, text in fields

        return sorted(self._literals, key=rank)[:_MOST_CONSTANTS]

    def _patterns_of(self, tool: Tool, constants: Sequence[str]) -> Iterator[Pattern]:
        properties, required = tool.parameters["properties"], tool.parameters["required"]
        if any(takes_sql(self._program, tool, name) for name in required):
            return
        command = next((name for name in properties if takes_command(self._program, name)), None)
        if command and properties[command].get("type") in ("string", "array"):
            for line in self._command_lines(tool, command, constants):
                argv = [TEXT if word == word_blank() else word for word in line.split("\t")]
                value = argv if properties[command]["type"] == "array" else line.replace("\t", " ")
                yield Pattern.of(tool.name, {command: value})
            return
        for chosen in islice(product(*(_options(properties[name]) for name in required)), 8):
            base = dict(zip(required, chosen, strict=True))
            yield Pattern.of(tool.name, base)
            for name in [name for name in properties if name not in required]:
                yield from (Pattern.of(tool.name, base | {name: option}) for option in _options(properties[name]))

    def _command_lines(self, tool: Tool, name: str, constants: Sequence[str]) -> Iterator[str]:
        """With tabs between their words."""
        given = [a.args.get(name) for a in self._solution.runs[self._seed].actions if a.tool == tool.name]
        used = [words for line in given if (words := line.split() if isinstance(line, str) else line)]
        # A first word that several commands share, as in `git log` and `git diff`, is a program's name.
        starts = Counter(
            first for first, _ in {(str(w[0]), str(w[1])) for w in used if len(w) > 1 and str(w[1]).isalpha()}
        )
        program = [first for first, count in starts.most_common(1) if count > 1]
        flags = [word for word in constants if word.startswith("-")]
        verbs = [word for word in constants if re.fullmatch(r"[a-z][\w-]*", word)]
        forms = [[UNKNOWN], [*program, UNKNOWN], ["help"], [*program, "help"], [*program, "--help"]]
        for form in self._player.commands:
            for line in dict.fromkeys([re.sub(r"\[.*\]", "", form), re.sub(r"[\[\]]|\.\.\.", "", form)]):
                choices = [word.split("|") for word in BLANK.sub("\0", line).split()]
                forms += [[word_blank() if "\0" in w else w for w in words] for words in islice(product(*choices), 4)]
        forms += [[*program, verb, *rest] for verb in verbs for rest in ([], [word_blank()])]
        forms += [[*form, flag] for form in forms[5:25] for flag in flags[:5] if form and flag not in form]
        return ("\t".join(form) for form in forms if form)

    def _table_reads(self) -> Iterator[Action]:
        """Each table that a solver can learn of, and each column that the solution does not name."""
        solution = self._solution
        tools = [(t.name, n) for t in self._program.tools for n in t.parameters.get("required", ())]
        by_name = {tool.name: tool for tool in self._program.tools}
        takers = [(tool, name) for tool, name in tools if takes_sql(self._program, by_name[tool], name)]
        for tool, argument in dict.fromkeys([*solution.sql_patterns, *takers]):
            yield Action(tool, {argument: f"select * from {quoted_name(UNKNOWN)}"})
            yield Action(tool, {argument: SCHEMA_QUERY})
            for name, table in solution.tables(self._seed).items():
                if name in self._shown:
                    unnamed = [f"{table.columns[0]}, {c}" for c in table.columns[1:] if not solution.mentions(c)]
                    for columns in ["*", *unnamed]:
                        yield Action(tool, {argument: f"select {columns} from {name}"})


def filled_alike(pattern: Pattern, value: str) -> Action | None:
    """The value in the first blank that takes it, and 1 in any other."""
    calls = (pattern.filled([[value if n == m else "1"] for n in range(pattern.blanks)]) for m in range(pattern.blanks))
    return next(filter(None, calls), None)


def reads_table(probe: Probe) -> tuple[str, str] | None:
    """For an explored query, the table and the last column that it names."""
    action = next(iter(probe.actions.values()))[0] if probe.origin == "explored" and not probe.pattern else None
    found = action and is_sql(action) and re.fullmatch(r"select (?:.*, )?(.*) from (.*)", passed(action)[0])
    return (found[2], found[1]) if found else None


def _options(schema: Mapping[str, Any]) -> list[Any]:
    if "enum" in schema:
        return list(schema["enum"][:6])
    if "anyOf" in schema:
        return _options(schema["anyOf"][0])
    match schema.get("type"):
        case "boolean":
            return [True, False]
        case "integer" | "number":
            return [NUMERIC]
        case "array":
            return [NUMERICS if schema["items"].get("type") in ("integer", "number") else TEXTS]
        case "object":
            return [{}]
    return [TEXT]


def masked(call: Call) -> str:
    """The reply without what it repeats of the call."""
    words = {word for text in passed(call.action) for word in (text, *text.split()[-1:], *text.split()[:1]) if word}
    text = call.text
    for word in sorted(words, key=len, reverse=True):
        text = re.sub(rf"(?<!\w){re.escape(word)}(?!\w)", "_", text)
    return text
