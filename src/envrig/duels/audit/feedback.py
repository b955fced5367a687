"""Do the replies to wrong writes turn trial and error into a win?

Each player here takes the place of one write of the solution, and decides from replies alone what to pass next.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from itertools import islice, product
from random import Random
from typing import TypeAlias

from envrig.core.schema import misfit
from envrig.core.types import Action
from envrig.duels.audit.answer import Answer, Part, is_lookup
from envrig.duels.audit.patterns import Step, is_sql
from envrig.duels.audit.plans import Plan
from envrig.duels.audit.probes import masked
from envrig.duels.audit.rows import NUMBER, normal
from envrig.envs.authored.world import Call

_AMOUNT = re.compile(r"[0-9]{1,15}(?:,[0-9]{3}){0,4}(?:\.[0-9]{1,6})?")
_WORK = 600
_MOST_CHECKS = 3
_MOST_CANDIDATES = 200
Try: TypeAlias = Callable[[Step], Call]
"""Makes a write, and gives the reply to it or to the check after it."""
Player: TypeAlias = Callable[[Try, int, Step], None]
"""Gets the seed and the write whose place it takes."""


class _Stuck(Exception):
    """The player has no steps left, or made a call that fits no tool."""


def trial_and_error(answer: Answer) -> Iterator[Plan]:
    solution = answer.solution
    steps = solution.writes[solution.seeds[0]]
    for first in {step.pattern: step for step in steps[::-1] if not is_sql(step.action)}.values():
        if not (parts := answer.to_find(first.pattern)):
            continue
        alone = all(answer.is_routine(step) for step in steps if step.pattern != first.pattern)
        numbers = [p for p in parts if all(NUMBER.fullmatch(value) for values in p.values.values() for value in values)]
        if alone:
            yield from _until_accepted(_Trials(answer, parts, first))
        if len(numbers) == 1 and (numbers[0].computed or (alone and numbers == parts)):
            yield from _from_numbers(_Trials(answer, numbers, first))


class _Trials:
    """Plays other values for `parts`. What the replies mean is learned from `first`, a write on the first seed."""

    def __init__(self, answer: Answer, parts: Sequence[Part], first: Step) -> None:
        self.answer, self.parts, self.first = answer, parts, first
        self.solution, self.seed = answer.solution, answer.solution.seeds[0]

    def reply(self, instead: Step, check: Sequence[Action]) -> Call:
        writes = self.solution.writes[self.seed]
        before = [step.action for step in writes[: writes.index(self.first)]]
        calls = self.solution.replies(self.seed, [*before, instead.action, *check])
        return calls[-1] if calls else Call(instead.action, "")

    def checks(self, wrong: Sequence[Step]) -> Iterator[Sequence[Action]]:
        """No further call, and then the fixed calls, such as a health check, whose reply tells wrong from right."""
        fixed = [p.actions[self.seed] for p in self.answer.explorer.probes if p.pattern is None or not p.pattern.blanks]
        tried = self.solution.runner.within(_WORK, (check for check in fixed if len(check) == 1))
        yield ()
        yield from islice((check for check in tried if self.tells_apart(wrong, check)), _MOST_CHECKS)

    def tells_apart(self, wrong: Sequence[Step], check: Sequence[Action]) -> bool:
        return any(_form(self.reply(step, check)) != _form(self.reply(self.first, check)) for step in wrong)

    def plan(self, what: str, player: Player, check: Sequence[Action]) -> Plan:
        solution, pattern = self.solution, self.first.pattern
        parts = [part for part in self.answer.parts if part.pattern == pattern]
        listings = [c.probe for part in parts for c in [c for c in part.columns if not is_lookup(c)][:1]]

        @cache
        def actions(seed: int) -> list[Action]:
            with solution.runner.playing(seed) as play:

                def call(*calls: Action) -> Call:
                    for action in calls:
                        if len(play.calls) == solution.program.max_steps or misfit(action, solution.program.tools):
                            raise _Stuck
                        play.call(action)
                    return play.calls[-1]

                try:
                    for action in dict.fromkeys(action for probe in listings for action in probe.actions[seed]):
                        call(action)
                    for step in solution.writes[seed]:
                        if step.pattern == pattern:
                            player(lambda attempt: call(attempt.action, *check), seed, step)
                        else:
                            call(step.action)
                except _Stuck:
                    return []
                return [made.action for made in play.calls]

        return Plan(what, actions, lambda seed: not set(actions(seed)) <= set(solution.runs[seed].actions))


def _until_accepted(trials: _Trials) -> Iterator[Plan]:
    """Each candidate in turn, until one gets the reply that the solution gets."""

    def candidates(part: Part, seed: int) -> Sequence[str]:
        if listing := next((listing for listing in part.columns if not is_lookup(listing)), None):
            return [] if trials.answer.is_exact(listing, part) else listing.values[seed]
        seen = {value for values in part.values.values() for value in values}
        small = all(re.fullmatch(r"[0-9]{1,2}", value) for value in seen)
        return [str(number) for number in range(max(map(int, seen)) + 2)] if small else []

    def attempts(seed: int, step: Step) -> Iterator[Step]:
        options = list(islice(product(*(candidates(part, seed) for part in trials.parts)), _MOST_CANDIDATES))
        for values in Random(seed).sample(options, len(options)):
            for part, value in zip(trials.parts, values, strict=True):
                step = step.with_values(part.blank, [value])
            yield step

    def player(accepted: str, attempt: Try, seed: int, step: Step) -> None:
        any(_form(attempt(other)) == accepted for other in attempts(seed, step))

    wrong = list(islice((step for step in attempts(trials.seed, trials.first) if step != trials.first), 4))
    for check in trials.checks(wrong) if wrong else ():
        if trials.tells_apart(wrong, check):
            accepted = _form(trials.reply(trials.first, check))
            yield trials.plan("Trying each candidate until a reply accepts it", partial(player, accepted), check)


def _from_numbers(trials: _Trials) -> Iterator[Plan]:
    """A wrong amount is answered with the right one, with the difference, or with "too high" and "too low"."""
    (part,), first = trials.parts, trials.first
    right = float(first.values[part.blank][0])
    largest = int(max(abs(float(value)) for values in part.values.values() for value in values))
    above = 10 ** len(str(largest))

    def passing(step: Step, number: float) -> Step:
        return step.with_values(part.blank, [normal(round(number, 6))])

    def corrects(guess: int, place: int, base: int, scale: int, attempt: Try, _: int, step: Step) -> None:
        for shown in _amounts(attempt(passing(step, guess)))[place : place + 1]:
            attempt(passing(step, base + scale * shown))

    def bisects(too_low: str, accepted: str, attempt: Try, _: int, step: Step) -> None:
        low, high = 0, 2 * largest
        while low <= high and (reply := _form(attempt(passing(step, middle := (low + high) // 2)))) != accepted:
            low, high = (middle + 1, high) if reply == too_low else (low, middle - 1)

    for check in trials.checks([passing(first, right + 1)]):
        for guess in 0, 1, above - 1, 10 * above - 1, 1000 * above - 1:
            numbers = enumerate(_amounts(trials.reply(passing(first, guess), check))[:8])
            for (place, shown), scale in product(numbers, (1, -1, 100, -100)):
                # The second write may replace the first or add to it.
                for base in (0, guess) if min(abs(b + scale * shown - right) for b in (0, guess)) < 1e-6 else ():
                    what = f"Passing {guess} and correcting it by a number in the reply"
                    yield trials.plan(what, partial(corrects, guess, place, base, scale), check)._replace(kind="leak")
        too_low, accepted, too_high = (_form(trials.reply(passing(first, right + by), check)) for by in (-1, 0, 1))
        if len({too_low, accepted, too_high}) == 3:
            what = "Halving the range by the replies to wrong amounts"
            yield trials.plan(what, partial(bisects, too_low, accepted), check)._replace(kind="leak")


def _form(call: Call) -> str:
    """The reply without its numbers, its ids and what it repeats of the call."""
    return re.sub(r"[\w.-]+", lambda word: "#" if re.search(r"\d", word[0]) else word[0], masked(call))


def _amounts(call: Call) -> list[float]:
    return [float(number.replace(",", "")) for number in _AMOUNT.findall(call.text)]
