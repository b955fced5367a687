"""Takes the author's solution apart: which of its calls do the work, and which only read."""

import re
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import pairwise

from envrig.core.schema import misfit
from envrig.core.types import Action
from envrig.duels.audit.literals import literals
from envrig.duels.audit.patterns import Pattern, Step, is_sql
from envrig.duels.audit.rows import NUMBER
from envrig.duels.audit.runner import ProbeRunner, Run, always_changed, changed
from envrig.envs.authored.values import VALUE, passed
from envrig.envs.authored.world import Call, Table

SEEDS = 8
_FEWEST_SEEDS = 4
_MOST_PATTERNS = 24


class Solution:
    """The solution on a few seeds that it wins. `writes` are the calls that it cannot win without, by seed."""

    def __init__(self, runner: ProbeRunner, skip: int = 0) -> None:
        self.runner, self.program = runner, runner.program
        self.runs = {run.seed: run for run in runner.wins[skip : skip + SEEDS]}
        self.seeds = list(self.runs)
        self._code = " ".join(str(node.value) for node in literals(self.program, "solve"))
        """The constants that `solve` can reach, as one text."""
        words = set(VALUE.findall(re.sub(r"\\\w", " ", self._code)))
        always = set.intersection(*(_words(run.actions) for run in self.runs.values()))
        fixed = {word for word in words if word in always or not NUMBER.fullmatch(word)}
        self.steps = {seed: [Step.of(a, fixed.__contains__) for a in run.actions] for seed, run in self.runs.items()}
        self._played: dict[tuple[int, tuple[Action, ...]], Run] = {}
        needed = self._needed_patterns()
        self.writes = {seed: [s for s in steps if s.pattern in needed] for seed, steps in self.steps.items()}
        self.reads = {seed: [s for s in steps if s.pattern not in needed] for seed, steps in self.steps.items()}

    @staticmethod
    def can_be_read(runner: ProbeRunner, skip: int = 0) -> bool:
        return len(runner.wins) - skip >= _FEWEST_SEEDS

    @property
    def most(self) -> int:
        """On how many of the seeds something must hold to be no coincidence."""
        return len(self.seeds) - len(self.seeds) // 4

    def holds_on_most(self, outcomes: Iterable[object], misses: int | None = None) -> bool:
        """Takes one outcome for each seed, and stops reading once more than `misses` are false."""
        left = len(self.seeds) - self.most if misses is None else misses
        for outcome in outcomes:
            left -= not outcome
            if left < 0:
                return False
        return True

    def mentions(self, word: str) -> bool:
        """Whether the word is in the solution's code, in its SQL, or in a view that it reads."""
        return bool(re.search(rf"(?i)(?<![a-z0-9_]){re.escape(word)}(?![a-z0-9_])", self._vocabulary))

    @cached_property
    def _vocabulary(self) -> str:
        actions = self.runs[self.seeds[0]].actions
        text = " ".join([re.sub(r"\\\w", " ", self._code), *(t for a in actions if is_sql(a) for t in passed(a))])
        tables = self.tables(self.seeds[0]) if self.sql_patterns else {}
        views = [t.definition for name, t in tables.items() if t.rows is None and name.lower() in text.lower()]
        return " ".join([text, *views])

    @property
    def selects_all(self) -> bool:
        """Whether it may use columns without naming them."""
        return bool(re.search(r"(?i)select\s+\*|\w\.\*", self._vocabulary))

    def play(self, seed: int, actions: Sequence[Action]) -> Run | None:
        """None if no solver could make these calls."""
        key = (seed, tuple(actions))
        if key not in self._played:
            if len(actions) > self.program.max_steps or any(misfit(a, self.program.tools) for a in actions):
                return None
            self._played[key] = self.runner.replay(seed, actions)
        return self._played[key]

    def wins(self, seed: int, actions: Sequence[Action]) -> bool:
        return bool((run := self.play(seed, actions)) and not run.failed)

    def replies(self, seed: int, actions: Sequence[Action]) -> tuple[Call, ...]:
        return run.calls if (run := self.play(seed, actions)) else ()

    def end_state(self, seed: int, actions: Sequence[Action]) -> dict[str, str]:
        """Without logs and counters that every call changes."""
        with self.runner.playing(seed, actions) as play:
            return {place: value for place, value in play.world.contents().items() if place not in self._noise}

    def tables(self, seed: int, actions: Sequence[Action] = ()) -> dict[str, Table]:
        with self.runner.playing(seed, actions) as play:
            return play.world.tables()

    def depends_on(self, pattern: Pattern) -> bool:
        """Whether `solve` goes otherwise when the replies to these calls are withheld."""
        seed = next(seed for seed in self.seeds if any(step.pattern == pattern for step in self.steps[seed]))
        run = self.runs[seed]
        script = iter(zip(run.calls, self.steps[seed], strict=True))

        def answer(action: Action) -> Call:
            call, step = next(script, (Call(action, ""), None))
            return (
                Call(action, "") if step is None or step.pattern == pattern else Call(action, call.text, call.is_json)
            )

        return self.runner.solve_against(answer).actions != run.actions

    def depends_on_field(self, name: str) -> bool:
        """Whether `solve` goes otherwise when this field has one value throughout. It may read it without naming it."""
        run = self.runs[self.seeds[0]]
        field = re.compile(rf"""(\b{re.escape(name)}["']?(?:=|: +))("[^"]*"|'[^']*'|\[[^][]*]|[\w./@:-]+)""")
        first = next((found[2] for call in run.calls for found in field.finditer(call.text)), None)
        script = iter(run.calls)

        def answer(action: Action) -> Call:
            call = next(script, Call(action, ""))
            return Call(action, field.sub(lambda found: f"{found[1]}{first}", call.text), call.is_json)

        return self.runner.solve_against(answer).actions != run.actions

    @cached_property
    def sql_patterns(self) -> list[tuple[str, str]]:
        """The tools that the solution gives SQL to, each with the name of that argument."""
        actions = [action for run in self.runs.values() for action in run.actions if is_sql(action)]
        return list(
            dict.fromkeys((a.tool, k) for a in actions for k, v in a.args.items() if is_sql(Action("", {k: v})))
        )

    @cached_property
    def states(self) -> list[dict[str, str]]:
        """The state on the first seed, at the start and after each call."""
        return self.runner.states(self.seeds[0], self.runs[self.seeds[0]].actions)

    @cached_property
    def _noise(self) -> set[str]:
        return always_changed(self.states)

    @cached_property
    def acting(self) -> set[Pattern]:
        """The patterns whose calls change the state on the first seed."""
        effects = (set(changed(before, after)) - self._noise for before, after in pairwise(self.states))
        return {step.pattern for step, effect in zip(self.steps[self.seeds[0]], effects, strict=True) if effect}

    def _needed_patterns(self) -> set[Pattern]:
        """Drops the calls of one pattern after another, for as long as the rest still wins on every seed."""
        patterns = list(dict.fromkeys(step.pattern for steps in self.steps.values() for step in steps))
        needed = set(patterns)
        for pattern in sorted(patterns, key=self.acting.__contains__)[:_MOST_PATTERNS]:
            rest = needed - {pattern}
            # The first seeds decide, since dropping a read seldom matters on one seed alone.
            using = [seed for seed, steps in self.steps.items() if any(step.pattern == pattern for step in steps)][:3]
            if all(self.wins(seed, [s.action for s in self.steps[seed] if s.pattern in rest]) for seed in using):
                needed = rest
        return needed


def _words(actions: Iterable[Action]) -> set[str]:
    return {word for action in actions for text in passed(action) for word in VALUE.findall(text)}
