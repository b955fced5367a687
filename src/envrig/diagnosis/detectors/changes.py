"""Changes made with free-form tool calls that are unwanted, wrong or missing."""

import json
import re
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace

from envrig.diagnosis.actions import Role
from envrig.diagnosis.detectors.base import BuiltIn, Context, Description, Occurrence, Priority, quoted
from envrig.diagnosis.detectors.omissions import reached_weak_step
from envrig.diagnosis.differences import Difference, look_alike_at
from envrig.diagnosis.routes import progress
from envrig.diagnosis.traces import Status, Trace
from envrig.diagnosis.words import clip, words_of

_ANSWERING = frozenset({"answer", "final"})


class _Change(BuiltIn):
    only_matters_in_losses = True

    def candidates(self) -> list[Trace]:
        return self.context.differing

    def case(self, found: Occurrence) -> Hashable:
        return found.action and found.action.kind


class UnwantedAction(_Change):
    name = "unwanted_action"

    def detect(self, trace: Trace) -> Iterator[Occurrence]:
        for difference in self.context.compare(trace).differences if trace.free_form else ():
            if difference.type == "extra":
                yield occurrence_of(self.context, trace, difference)

    def exposure(self, trace: Trace) -> int:
        """What might prompt a change: the request, each further turn of the user's, and each record that was read."""
        prompts = (Role.SPEAK, Role.READ)
        return 1 + len({s.answer for s in trace.steps if s.action.role in prompts and s.status is Status.WORKED})

    def describe(self, found: Sequence[tuple[Trace, Occurrence]]) -> Description:
        action = found[0][1].steps[0].action
        sentence = f"makes a call of {quoted(action, by_kind=True)} that is not needed to win, such as {quoted(action)}"
        return Description(sentence, action.kind_pattern)


class WrongArguments(_Change):
    name = "wrong_arguments"

    def detect(self, trace: Trace) -> Iterator[Occurrence]:
        if not trace.free_form:
            return
        compared = self.context.compare(trace)
        if step := compared.wrong_target:
            yield Occurrence([step], "", Priority.WRONG, compared.basis, action=step.action, by_kind=True)
        for difference in compared.differences:
            if difference.type == "wrong" and not is_answer(difference):
                yield occurrence_of(self.context, trace, difference)

    def exposure(self, trace: Trace) -> int:
        """The different changes with arguments that the agent tried, of the finding's tool if it names one."""
        pattern = self.context.finding.action or ""
        actions = {s.action.key: s.action for s in trace.steps if s.action.changes and s.action.args}.values()
        return sum(re.search(pattern, action.text) is not None for action in actions)

    def case(self, found: Occurrence) -> Hashable:
        return super().case(found), found.mismatch and found.mismatch.name

    def describe(self, found: Sequence[tuple[Trace, Occurrence]]) -> Description:
        _, lead = found[0]
        action, mismatch = lead.steps[0].action, lead.mismatch
        if mismatch is None:
            sentence = (
                f"calls {quoted(action, by_kind=True)} on something that it was not told of, as in {quoted(action)}"
            )
            return Description(sentence, action.kind_pattern)
        name = mismatch.name
        part = "" if name == mismatch.argument else f"{clip(mismatch.argument, 60)} = "
        example = f"{part}{shown_as(mismatch.actual)} in place of {shown_as(mismatch.expected)}"
        if mismatch.look_alike_at is not None:
            where = f"at step {mismatch.look_alike_at}" if mismatch.look_alike_at else "at the start"
            example += f" (a look-alike that it was shown {where})"
        sentence = f"calls {quoted(action, by_kind=True)} with the wrong {clip(name, 60)}, such as {example}"
        return Description(sentence, action.kind_pattern)


class MissingAction(_Change):
    name = "missing_action"

    def detect(self, trace: Trace) -> Iterator[Occurrence]:
        if not trace.free_form or trace.ran_out:
            return
        compared = self.context.compare(trace)
        if not compared.missing or compared.blocked or compared.stopped_midway:
            return
        for difference in compared.differences:
            if difference.type == "missing":
                yield occurrence_of(self.context, trace, difference)
        if not compared.differences:
            action = compared.missing[0]
            yield Occurrence(trace.steps[-1:], "", Priority.UNDONE, compared.basis, action=action, by_kind=True)

    def exposure(self, trace: Trace) -> int:
        """The finding's change if the agent came to it, or without one each needed change that it came to."""
        if self.context.finding.action:
            return reached_weak_step(self.context, trace) + self.context.guards(trace)
        matches = progress(self.context.fixed_route(trace), trace)
        return sum(match.step is not None for match in matches if match) + (not all(matches))

    def describe(self, found: Sequence[tuple[Trace, Occurrence]]) -> Description:
        trace, lead = found[0]
        assert lead.action
        example = "" if lead.by_kind or not lead.action.args else f", such as {quoted(lead.action)}"
        sentence = f"leaves out a call of {quoted(lead.action, by_kind=True)} that the task needs{example}"
        # Free-form arguments can be written in many ways, so they count only where they tell two requests apart.
        one_call = all(not o.by_kind and o.action and o.action.key == lead.action.key for _, o in found)
        exact = one_call and any(done.kind == lead.action.kind for done in trace.done)
        return Description(sentence, lead.action.pattern if exact else lead.action.kind_pattern)


def occurrence_of(context: Context, trace: Trace, difference: Difference) -> Occurrence:
    """Only a trace's first difference can be the cause, since the later ones may follow from it."""
    compared, step, mismatch = context.compare(trace), difference.step, difference.mismatch
    if difference is not compared.differences[0]:
        priority = Priority.NEVER
    elif difference.minor:
        priority = Priority.SYMPTOM
    else:
        priority = Priority.UNDONE if difference.type == "missing" else Priority.WRONG
    if step and mismatch:
        mismatch = replace(mismatch, look_alike_at=look_alike_at(trace, step, mismatch.actual))
    return Occurrence(
        [step] if step else trace.steps[-1:],
        priority=priority,
        basis=compared.basis,
        action=difference.action,
        mismatch=mismatch,
        reference_index=difference.position if compared.basis == "reference" else None,
    )


def is_answer(difference: Difference) -> bool:
    """Whether a wrong argument is the answer that the agent hands in."""
    return difference.feature[2] == "answer" or not _ANSWERING.isdisjoint(words_of(difference.action.kind))


def shown_as(value: object) -> str:
    return "nothing" if value is None else clip(json.dumps(value, ensure_ascii=False, default=str), 80)
