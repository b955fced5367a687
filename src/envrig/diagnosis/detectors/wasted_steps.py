"""Weaknesses that waste steps, and failing to retry."""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence

from envrig.core.episode import SERVER_SLIPS
from envrig.diagnosis.actions import any_kind
from envrig.diagnosis.detectors.base import BuiltIn, Description, Occurrence, Priority, hidden_turns, quoted
from envrig.diagnosis.detectors.omissions import skipped_steps
from envrig.diagnosis.traces import Status, Trace, TraceStep
from envrig.diagnosis.words import clip

_MUCH_WASTE = 0.25
_MOST_KINDS = 4


class _Habit(BuiltIn):
    """A weakness that is described by its commonest kinds of action."""

    wording: str

    def describe(self, found: Sequence[tuple[Trace, Occurrence]]) -> Description:
        steps = [step for _, occurrence in found for step in occurrence.steps]
        examples = {step.action.kind: step for step in reversed(steps)}
        kinds = Counter([step.action.kind for step in steps]).most_common(_MOST_KINDS)
        step = examples[kinds[0][0]]
        sentence = self.wording.format(
            steps=f"{len(steps):,} step{'s' * (len(steps) != 1)}",
            action=quoted(step.action),
            kind=quoted(step.action, by_kind=True),
            answer=f'"{clip(step.answer, 80)}"',
        )
        return Description(sentence, any_kind(examples[kind].action for kind, n in kinds if 10 * n >= kinds[0][1]))

    def _wasted(self, trace: Trace, steps: Sequence[TraceStep], testable: bool = True) -> Sequence[Occurrence]:
        """Waste explains undone work if it took a quarter of the steps, and the agent ran out or gave up amid it."""
        if not steps:
            return ()
        waste = self.context.waste(trace)
        sizes = len(waste.loops), len(waste.refused), len(waste.detours)
        much = len(steps) == max(sizes) and len(steps) > 2 and sum(sizes) >= _MUCH_WASTE * len(trace.steps)
        patterns: tuple[Hashable, ...] = (self.name,) if testable else ()
        gave_up = steps[-1].number >= trace.steps[-1].number - 1 and (testable or not trace.free_form)
        if not (much and (trace.ran_out or gave_up)):
            return [Occurrence(steps, "", Priority.SYMPTOM, None, patterns, wasted=len(steps))]
        patterns += (OutOfSteps.name,) if trace.ran_out else ()
        compared = self.context.compare(trace)
        return [Occurrence(steps, "", Priority.WASTE, compared.basis_if_incomplete, patterns, wasted=len(steps))]


class Loops(_Habit):
    name = "loops"
    wording = "goes round in a loop, for {steps} in all, as when it repeats {action} for the same answer"

    def detect(self, trace: Trace) -> Sequence[Occurrence]:
        return self._wasted(trace, self.context.waste(trace).loops)

    def exposure(self, trace: Trace) -> int:
        """The actions that failed, and those that the agent came back to."""
        tries = Counter(step.action.text for step in trace.steps)
        return len({step.action.text for step in trace.failed}) + sum(count > 1 for count in tries.values())


class RefusedActions(_Habit):
    name = "refused_actions"
    wording = "loses {steps} to refused or invalid actions, such as {action} ({answer})"

    def detect(self, trace: Trace) -> Sequence[Occurrence]:
        return self._wasted(trace, self.context.waste(trace).refused)

    def exposure(self, trace: Trace) -> int:
        """Refusals met, and turns on which a contract held back what would have shown the valid actions."""
        return len({step.action.text for step in trace.failed}) + hidden_turns(trace)


class Wandering(_Habit):
    name = "wandering"
    wording = "spends {steps} searching off the winning route, mostly with {kind}"

    def detect(self, trace: Trace) -> Sequence[Occurrence]:
        # The route is taken from the wins, so wins would stray from it less whatever the truth.
        return self._wasted(trace, self.context.waste(trace).detours, testable=False)

    def exposure(self, trace: Trace) -> int:
        """Choices of where to look next: each further target of one kind of action, and each turn with less shown."""
        targets = {step.action.key: step.action.kind for step in trace.worked}
        return len(targets) - len(set(targets.values())) + hidden_turns(trace)


class NoRetry(_Habit):
    name = "no_retry"
    wording = "does not retry after a failure, as when {action} gets {answer}"

    def detect(self, trace: Trace) -> Iterator[Occurrence]:
        if not trace.failed or not (dropped := self.context.waste(trace).dropped):
            return
        compared = self.context.compare(trace)
        missing = {action.kind for action in compared.missing}
        for step in dropped:
            transient = self.stats.is_transient(step)
            if not transient and any(f.wasted and step in f.steps for f in skipped_steps(self.context, trace)):
                continue
            needed = step.action.kind in missing
            gave_up = not any(
                s.number > step.number and s.action.kind not in self.stats.finishing for s in trace.worked
            )
            yield Occurrence(
                [step],
                priority=Priority.DROPPED if transient or needed else Priority.WASTE,
                basis=compared.basis_if_incomplete if needed or gave_up else None,
                patterns=(self.name,),
                action=step.action,
                wasted=1,
                needs_support=not transient and trace.episode.won,
            )

    def exposure(self, trace: Trace) -> int:
        """First tries that met a transient failure, or a block that a retry might get past."""
        first_tries = {step.action.key: step for step in reversed(trace.steps)}.values()
        return sum(
            self.stats.is_transient(step) or (step.status is Status.BLOCKED and not self.stats.is_permanent(step))
            for step in first_tries
            if step.status is not Status.WORKED
        )


class OutOfSteps(BuiltIn):
    name = "out_of_steps"
    only_matters_in_losses = True

    def candidates(self) -> list[Trace]:
        return [trace for trace in self.stats.traces if trace.ran_out]

    def detect(self, trace: Trace) -> Sequence[Occurrence]:
        # With the steps that the server wasted, the agent might have finished.
        if not trace.ran_out or any(step.slip in SERVER_SLIPS for step in trace.episode.steps):
            return ()
        compared = self.context.compare(trace)
        basis = None if compared.blocked else compared.basis_if_incomplete
        return [Occurrence(trace.steps[-1:], "", Priority.RAN_OUT, basis, (self.name,))]

    def exposure(self, trace: Trace) -> int:
        """What the task took of the budget: the different actions that the agent carried out, and the blocks."""
        return len({step.action.key for step in trace.worked}) + sum(s.status is Status.BLOCKED for s in trace.failed)
