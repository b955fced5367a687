"""Weaknesses in which a step or a check is left out."""

import re
from collections.abc import Hashable, Iterator, Sequence

from envrig.core.episode import Stop
from envrig.diagnosis.actions import NormalizedAction, Role, any_kind
from envrig.diagnosis.checks import DueCheck
from envrig.diagnosis.detectors.base import BuiltIn, Context, Description, Occurrence, Priority, quoted
from envrig.diagnosis.routes import NeededStep, progress
from envrig.diagnosis.traces import Status, Trace, TraceStep
from envrig.diagnosis.words import clip

_MOST_KINDS = 4


class SkippedPrerequisite(BuiltIn):
    name = "skipped_prerequisite"

    def detect(self, trace: Trace) -> Sequence[Occurrence]:
        found = skipped_steps(self.context, trace)
        return [*found, *_turned_back(self.context, trace, closing=False)] if trace.failed else found

    def exposure(self, trace: Trace) -> int:
        """Guards met, and tries at the guarded action whose prerequisite was left to the agent."""
        action, first = self.context.finding.action, self.context.finding.first
        if action is None:
            guarded = {need.action.kind for need in self.context.fixed_route(trace).needs[-1:] if need.after}
            tried = {step.action.key for step in trace.steps if step.action.kind in guarded}
        elif first and any(re.search(first, staged.text) for staged in trace.staged):
            tried = set()
        else:
            tried = {step.action.key for step in trace.steps if re.search(action, step.action.text)}
            if not trace.episode.first.choices:
                # One check covers every call. Counting each would let the calls that a guard cuts off cancel it out.
                return bool(tried) + self.context.guards(trace)
        return len(tried) + self.context.guards(trace)

    def case(self, found: Occurrence) -> Hashable:
        return found.first.kind if found.first else (found.action and found.action.kind, None)

    def describe(self, found: Sequence[tuple[Trace, Occurrence]]) -> Description:
        _, lead = found[0]
        actions = list({o.action.kind: o.action for _, o in found if o.action}.values())
        doing = " or ".join(quoted(action, by_kind=True) for action in actions[:_MOST_KINDS])
        doing += " or another action" * (len(actions) > _MOST_KINDS)
        if not lead.first:
            sentence = f'skips a step or check that {doing} needs ("{clip(lead.steps[0].answer, 80)}")'
            return Description(sentence, any_kind(actions))
        what = "step" if lead.first.changes else "check"
        sentence = f"skips a {what}: it goes on to {doing} without {quoted(lead.first, by_kind=True)} first"
        if lead.first.role is Role.READ and all(self._is_on_route(trace, lead.first) for trace, _ in found):
            # Episodes of other tasks may skip the read too, and are not counted.
            sentence += ", though its task's reference or shortest win has that"
        return Description(sentence, any_kind(actions[:_MOST_KINDS]), lead.first.kind_pattern)

    def is_tested_on(self, trace: Trace, found: Occurrence) -> bool:
        return not (found.action and found.first) or found.action.kind in [s.action.kind for s in trace.steps]

    def _is_on_route(self, trace: Trace, action: NormalizedAction) -> bool:
        return any(other.kind == action.kind for other in self.stats.shortest.get(trace.task, ()))


class UncheckedFinish(BuiltIn):
    name = "unchecked_finish"

    def detect(self, trace: Trace) -> Iterator[Occurrence]:
        context = self.context
        if trace.failed:
            yield from _turned_back(context, trace, closing=True)
        if trace.ran_out or not trace.steps:
            return
        finish, end = _finish(context, trace), trace.steps[-1:]
        for due in context.checks.skipped_at_the_end(trace):
            yield _skipped_check(context, trace, end, finish, due)
        if context.checks.ends_unchecked(trace):
            yield Occurrence(end, "", Priority.SYMPTOM, None, (self.name,), finish, needs_support=True)

    def exposure(self, trace: Trace) -> int:
        """Endings of the agent's own making, and guards met on the way."""
        return (bool(trace.steps) and not trace.ran_out) + self.context.guards(trace)

    def case(self, found: Occurrence) -> Hashable:
        return found.first and found.first.kind

    def describe(self, found: Sequence[tuple[Trace, Occurrence]]) -> Description:
        first = found[0][1].first
        sentence = f"finishes without {quoted(first, by_kind=True) if first else 'any check'} after its last change"
        finishes = list({o.action.kind: o.action for _, o in found if o.action}.values())
        return Description(sentence, any_kind(finishes[:_MOST_KINDS]), first.kind_pattern if first else None)

    def is_tested_on(self, trace: Trace, found: Occurrence) -> bool:
        return not trace.ran_out and self.context.checks.made_a_change(trace)


class _MissedStep(BuiltIn):
    """A weakness that is described by the needed step that was missed."""

    only_matters_in_losses = True

    def candidates(self) -> list[Trace]:
        return [trace for trace in self.stats.traces if trace.lost]

    def case(self, found: Occurrence) -> Hashable:
        return found.action and found.action.kind

    def _step(self, found: Sequence[tuple[Trace, Occurrence]], action: NormalizedAction) -> tuple[str, str]:
        """The step in words and as a pattern: in full if it is the same in every case, and otherwise its kind."""
        by_kind = any(o.by_kind or not o.action or o.action.key != action.key for _, o in found)
        return quoted(action, by_kind), action.kind_pattern if by_kind else action.pattern


class StopsEarly(_MissedStep):
    name = "stops_early"

    def detect(self, trace: Trace) -> Iterator[Occurrence]:
        if not trace.lost or trace.ran_out or not trace.steps:
            return
        compared, end = self.context.compare(trace), trace.steps[-1:]
        if compared.missing:
            if not compared.blocked and (compared.stopped_midway or not trace.free_form):
                action = compared.missing[0]
                # Free-form arguments can be written in many ways, so they count only to tell two requests apart.
                new_kind = trace.free_form and all(done.kind != action.kind for done in trace.done)
                by_kind = new_kind or compared.any_of_its_kind
                yield Occurrence(end, "", Priority.UNDONE, compared.basis, action=action, by_kind=by_kind)
        elif trace.last and not compared.differences and self._seems_unfinished(trace):
            yield Occurrence(end, "", Priority.SYMPTOM)

    def exposure(self, trace: Trace) -> int:
        """Moments at which to judge whether all is done: after each late piece of work, each reply and each leg.

        With free-form tools, a finish that a guard turns back is one more.
        """
        route = self.context.fixed_route(trace)
        matches = progress(route, trace)
        start = max(0, self.context.weak_step(route, len(matches) // 2) - 1)
        late = [match for match in matches[start:] if match]
        pieces = sum(match.step is not None for match in late) + any(match.step is None for match in late)
        heard = {s.answer for s in trace.steps if s.action.role is Role.SPEAK and s.status is Status.WORKED}
        finishes = () if trace.episode.first.choices else self.stats.finishing
        turned_back = any(step.action.kind in finishes and self.context.is_guard(step) for step in trace.failed)
        replies = 0 if finishes and matches else len(heard)  # where the work and its finish are known, talk adds none
        return (pieces if matches else bool(trace.worked)) + replies + (not trace.last) + turned_back

    def describe(self, found: Sequence[tuple[Trace, Occurrence]]) -> Description:
        if (action := found[0][1].action) is None:
            return Description("stops by its own choice with part of the request undone")
        step, pattern = self._step(found, action)
        return Description(f"stops by its own choice and drops the rest of the request, at {step}", pattern)

    def _seems_unfinished(self, trace: Trace) -> bool:
        """With no route to go by: a partial score, or stopping in an environment that ends by itself when it is won."""
        keys = self.stats.route(trace).keys
        did_it_all = trace.task in self.stats.shortest and (trace.free_form or keys <= {a.key for a in trace.done})
        return (trace.partly_done and not did_it_all) or (self.stats.ends_itself and trace.stop is Stop.AGENT)


class PartingPoint(_MissedStep):
    """For commands and choices. With free-form tools, the detectors of `changes` say more."""

    name = "parting_point"

    def detect(self, trace: Trace) -> Iterator[Occurrence]:
        if not trace.lost or trace.free_form:
            return
        compared = self.context.compare(trace)
        if step := compared.wrong_target:
            yield Occurrence([step], "", Priority.WRONG, compared.basis, action=step.action, by_kind=True)
            return
        matches = compared.matches
        missed = [index for index, match in enumerate(matches) if match is None or not match.right]
        if not missed:
            return
        # Among the needed steps that the trace never got past: the first that it got wrong, or else the first.
        passed = max((index for index, match in enumerate(matches) if match and match.right), default=-1)
        missed = [index for index in missed if index > passed] or missed
        index = next((index for index in missed if matches[index]), missed[0])
        need, match = self.stats.route(trace).needs[index], matches[index]
        if match and match.step:
            yield Occurrence([match.step], "", Priority.WRONG, compared.basis, action=need.action, by_kind=need.loose)
            return
        last_right = max((m.step.number for m in matches[:index] if m and m.step), default=0)
        where = [step for step in trace.steps if step.number > last_right][:1] or trace.steps[-1:]
        basis = None if compared.blocked else compared.basis
        yield Occurrence(where, "", Priority.SYMPTOM, basis, action=need.action, by_kind=need.loose)

    def exposure(self, trace: Trace) -> int:
        return reached_weak_step(self.context, trace)

    def describe(self, found: Sequence[tuple[Trace, Occurrence]]) -> Description:
        trace, lead = found[0]
        assert lead.action
        step, pattern = self._step(found, lead.action)
        instead = [s.action for s in lead.steps if s.action.kind == lead.action.kind]
        if not instead:
            return Description(f"parts from the wins at {step}, a step that it fails to make", pattern)
        goal = f'under the goal "{clip(trace.episode.goal, 80).rstrip(".")}"'
        right = goal if lead.by_kind else f"for {quoted(lead.action)}"
        return Description(f"parts from the wins at {step}, as when it does {quoted(instead[0])} {right}", pattern)


def reached_weak_step(context: Context, trace: Trace) -> bool:
    """Whether the agent came to where the finding's step is the next to make, with no Stage to make it."""
    route = context.fixed_route(trace)
    if not route.needs:
        return False
    index = context.weak_step(route, len(route.needs) - 1)
    need, matches = route.needs[index], progress(route, trace)
    if (match := matches[index]) and match.right:
        return match.step is not None
    arrived = need.after is None or not need.after.changes or any(a.key == need.after.key for a in trace.done)
    return arrived and all(match and match.right for match in matches[:index])


def skipped_steps(context: Context, trace: Trace) -> list[Occurrence]:
    """The steps that came without a needed step or a due check. One that was turned back for it counts as wasted."""
    found = [*_skipped_change(context, trace)] if trace.lost and not trace.free_form else []
    for step, due in context.checks.skipped(trace):
        found.append(_skipped_check(context, trace, [step], step.action, due))
    return found


def _skipped_change(context: Context, trace: Trace) -> Iterator[Occurrence]:
    """A needed step is missing, and the agent went on to one that follows it."""
    stats, compared = context.stats, context.compare(trace)
    if all(compared.matches):
        return
    refused = {step.action.head: step for step in reversed(trace.failed) if not stats.is_transient(step)}
    tried = {step.action.head for step in trace.failed}
    missing: NeededStep | None = None
    for need, match in zip(stats.route(trace).needs, compared.matches, strict=True):
        step = match.step if match else refused.get(need.action.head)
        if need.action.kind in stats.finishing:
            continue
        if missing and step and (need.loose or step.action.shape == need.action.shape):
            # Steps about different things may be separate requests, which can be met in any order.
            apart = not missing.action.terms & need.action.terms
            separate = trace.partly_done if need.loose or not need.action.is_command else True
            if missing.action.kind != need.action.kind and not (apart and separate):
                wasted = int(step.status is not Status.WORKED)
                yield Occurrence(
                    [step], "", Priority.SKIPPED, compared.basis, (), step.action, missing.action, True, wasted
                )
                return
        missing = need if match is None and need.action.head not in tried else None


def _skipped_check(
    context: Context, trace: Trace, steps: Sequence[TraceStep], action: NormalizedAction | None, due: DueCheck
) -> Occurrence:
    compared, is_check = context.compare(trace), due.action.role is Role.CHECK
    stopped = bool(due.before) and steps[0].status is not Status.WORKED and not context.stats.is_transient(steps[0])
    # A reference may hold any read. Only a check that it holds, and that no win leaves out, is shown to be needed.
    on_route = any(a.kind == due.action.kind for a in context.stats.shortest.get(trace.task, ()))
    shown = is_check and due.in_every_win and on_route
    basis = None
    if (
        stopped
        and compared.missing
        and not _is_symptom(context, trace, steps[0])
        and (is_check or context.is_guard(steps[0]))
    ):
        priority, basis = Priority.SKIPPED, compared.basis
    elif compared.missing or trace.ran_out:
        priority = Priority.NEVER
    else:
        priority = Priority.UNCHECKED if is_check else Priority.SYMPTOM
        basis = None if not shown else "wins" if trace.task in context.stats.wins else "reference"
    pattern = ("check", due.before, due.action.kind)
    ordinary = not is_check and not (due.in_every_win and on_route) and priority is not Priority.SKIPPED
    return Occurrence(steps, "", priority, basis, (pattern,), action, due.action, True, int(stopped), ordinary)


def _turned_back(context: Context, trace: Trace, closing: bool) -> Iterator[Occurrence]:
    """Failures for want of an earlier step: those of a finish that wanted a check, or all the others."""
    if not trace.failed or not (too_soon := context.waste(trace).too_soon):
        return
    compared = context.compare(trace)
    explained = {step.number for found in skipped_steps(context, trace) if found.wasted for step in found.steps}
    # A free-form finish that is turned back, with all the work done and none of it checked, wanted a check.
    all_done = all(action.kind in context.stats.finishing for action in compared.missing)
    bare = trace.free_form and all_done and context.checks.ends_unchecked(trace)
    for step, first in too_soon:
        is_closing = step.action.kind in context.stats.finishing and (first.role is Role.CHECK if first else bare)
        if step.number in explained or is_closing != closing:
            continue
        if first:
            yield Occurrence([step], action=step.action, first=first, by_kind=True, wasted=1)
        else:
            patterns = (("turned back", closing),)
            priority = Priority.SYMPTOM if _is_symptom(context, trace, step) else Priority.SKIPPED
            yield Occurrence([step], "", priority, compared.basis_if_incomplete, patterns, step.action, wasted=1)


def _is_symptom(context: Context, trace: Trace, step: TraceStep) -> bool:
    """Whether the environment refused a call after another change had already gone wrong or been left out."""
    differences = context.compare(trace).differences
    return step.status is Status.REFUSED and bool(differences) and differences[0].action.kind != step.action.kind


def _finish(context: Context, trace: Trace) -> NormalizedAction | None:
    last = trace.worked[-1].action if trace.worked else None
    return last if last and last.kind in context.stats.finishing else None
