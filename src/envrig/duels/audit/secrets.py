"""Does the solution need a value that no solver is shown?

`solve` has only the replies to go on, so what it passes is shown, computed or written into it. A written value is a
secret if it is not guessable, the solution loses with another in its place, and exploring does not bring it to light.
"""

from collections.abc import Iterator
from dataclasses import replace
from random import Random

from envrig.certify.shown import (
    IS_SQL,
    PIECE,
    SCRAMBLE,
    ShownValues,
    is_guessable,
    number_in,
    pieces,
    substituted,
    substitutes,
    with_substitute,
)
from envrig.core.schema import misfit
from envrig.core.types import Action
from envrig.duels.audit.constants import is_well_known
from envrig.duels.audit.findings import Finding, with_replay
from envrig.duels.audit.literals import literals, with_number
from envrig.duels.audit.random_player import RandomPlayer, described
from envrig.duels.audit.runner import Crashed, ProbeRunner, Run
from envrig.envs.authored.program import Program
from envrig.envs.authored.values import passed, values_in
from envrig.envs.authored.world import Call

_WORK = 2000
_RUNS_READ = 50
_SEEDS_PER_VALUE = 3
_SEEDS_PER_RULE = 8
_EXPLORED_CALLS = 120
_REPAIR = "State it in GOAL or a docstring, or let a tool return it and have solve read it there."


def secrets(runner: ProbeRunner) -> Iterator[Finding]:
    search = _SecretSearch(runner)
    uses = search.unshown()
    # Each value's first use comes before any value's second, so that many harmless values cannot hide the last.
    tries = [(piece, *found[n]) for n in range(_SEEDS_PER_VALUE) for piece, found in uses.items() if n < len(found)]
    for piece, run, place in runner.within(_WORK, tries):
        if search.is_written(piece, run, len(uses[piece])) and search.is_secret(piece, run, place):
            action = run.calls[place].action
            value = next((v for text in passed(action) for v in values_in(text) if piece in pieces(v)), piece)
            message = f"Call {place + 1} of solve passes {value!r:.60} and needs it, but {_unseen(runner, piece)}"
            yield with_replay("secret", message, run.seed, run.calls[: place + 1])
            return
    yield from search.unstated_rules()


class _SecretSearch:
    def __init__(self, runner: ProbeRunner) -> None:
        self._runner, self._program, self._wins = runner, runner.program, runner.wins[:_RUNS_READ]
        self._literals = literals(runner.program, "solve")
        self._written = {piece for node in self._literals for piece in pieces(f"{node.value!s:.20000}")}
        self._explored: dict[tuple[int, int], ShownValues] = {}

    def unshown(self) -> dict[str, list[tuple[Run, int]]]:
        """The words and numbers that the solution passes before it has been shown them, and where it first does."""
        uses: dict[str, list[tuple[Run, int]]] = {}
        for run in self._wins:
            shown, met = _shown_at_start(self._program), set()
            for place, call in enumerate(run.calls):
                for text in passed(call.action):
                    for piece in [piece for piece in dict.fromkeys(pieces(text)) if piece not in met]:
                        met.add(piece)
                        if not (shown.has(piece) or _is_free(piece, bool(IS_SQL.match(text)))):
                            uses.setdefault(piece, []).append((run, place))
                shown.add([call.text])
        return uses

    def is_written(self, piece: str, run: Run, seeds: int) -> bool:
        """Whether it stands in the code, or is pieced together there: it then outlasts a scrambling of the replies."""
        if piece in self._written or seeds < len(self._wins):
            return piece in self._written
        replies = iter(run.calls)

        def scrambled(action: Action) -> Call:
            call = next(replies, Call(action, ""))
            kept = {"1", *self._written} | ({"true", "false", "null"} if call.is_json else set())
            text = PIECE.sub(lambda m: m[0] if m[0].lower() in kept else m[0].translate(SCRAMBLE), call.text)
            return replace(call, action=action, text=text)

        actions = self._runner.solve_against(scrambled).actions
        return any(piece in pieces(text) for action in actions for text in passed(action))

    def is_secret(self, piece: str, run: Run, place: int) -> bool:
        for other in substitutes(piece):
            if any(misfit(with_substitute(action, piece, other), self._program.tools) for action in run.actions):
                return False
            without = self._solved_with(run.seed, piece, other)
            refusal = _shown_at_start(self._program)
            refusal.add(substituted(call.text, other, " ") for call in without.calls[place : place + 1])
            if not without.failed or refusal.has(piece):
                return False
        return not (self._explore(run, 0).has(piece) or self._explore(run, place).has(piece))

    def unstated_rules(self) -> Iterator[Finding]:
        """Numbers that the solution compares or reckons with, and never passes."""
        numbers = [(n, n.value) for n in self._literals if isinstance(n.value, int | float) and abs(n.value) < 1e15]
        numbers = [(node, number) for node, number in numbers if not _is_free(f"{number + 0:.12g}")]
        if not (numbers and self._wins):
            return
        shown = _shown_at_start(self._program)
        shown.add({call.text[:2000] for run in self._wins[:_SEEDS_PER_RULE] for call in run.calls})
        for node, number in self._runner.within(_WORK, numbers):
            piece = str(number).removesuffix(".0")
            if shown.has(piece) or any(
                piece in call.text for run in self._wins for call in run.calls if len(call.text) < 200
            ):
                continue
            altered = [with_number(self._program, node, type(number)(float(other))) for other in substitutes(piece)]
            if all(self._loses(program) for program in altered) and not self._explore(self._wins[0], 0).has(piece):
                message = f"solve needs the number {piece} (line {node.lineno}), but {_unseen(self._runner, piece)}"
                yield with_replay("secret", message, self._wins[0].seed, self._wins[0].calls)
                return

    def _solved_with(self, seed: int, piece: str, other: str) -> Run:
        """The solution is run anew, since it may need the value only to read something."""
        with self._runner.playing(seed) as play:

            def answer(action: Action) -> Call:
                changed = with_substitute(action, piece, other)
                call = play.call(action if misfit(changed, self._program.tools) else changed)
                # A name that the solution made up comes back in replies, where it looks for it.
                return replace(call, text=substituted(call.text, other, piece)) if number_in(piece) is None else call

            self._runner.solve_against(answer)
            return Run(seed, tuple(play.calls), play.world.judge())

    def _loses(self, altered: Program) -> bool:
        try:
            return any(self._runner.solve(run.seed, altered)[0].failed for run in self._wins[:_SEEDS_PER_RULE])
        except Crashed:
            return True

    def _explore(self, run: Run, place: int) -> ShownValues:
        """What an inquisitive solver is shown after the solution's first calls, over several episodes."""
        if (run.seed, place) not in self._explored:
            shown = self._explored[run.seed, place] = _shown_at_start(self._program)
            player = RandomPlayer(self._program, Random(place), reads_only=True)
            steps = min(self._program.max_steps - place, _EXPLORED_CALLS // 6)
            for _ in range(min(12, _EXPLORED_CALLS // steps)):
                with self._runner.playing(run.seed, run.actions[:place]) as play:
                    for call in play.calls:
                        player.see(call)
                    for _ in range(steps):
                        player.see(play.call(player.new_action()))
                shown.add({call.text for call in play.calls})
        return self._explored[run.seed, place]


def _is_free(piece: str, in_sql: bool = False) -> bool:
    """Whether any solver could write it without being shown."""
    return is_guessable(piece, in_sql) or is_well_known(piece)


def _shown_at_start(program: Program) -> ShownValues:
    """The goal and the tools. The hint is left out, since not every solver gets it."""
    return ShownValues([program.goal, *map(described, program.tools)])


def _unseen(runner: ProbeRunner, piece: str) -> str:
    where = "only HINT gives it" if piece in pieces(runner.program.hint) else "no solver is shown it"
    return f"{where}. {_REPAIR}"
