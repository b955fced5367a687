"""Weaknesses in what the agent tells the user, and breaches of stated rules."""

import re
from collections.abc import Hashable, Iterator, Sequence
from functools import cached_property

from envrig.diagnosis.actions import Role, any_kind
from envrig.diagnosis.detectors.base import BuiltIn, Context, Description, Occurrence, Priority
from envrig.diagnosis.detectors.changes import is_answer, occurrence_of, shown_as
from envrig.diagnosis.finding import Basis
from envrig.diagnosis.profile import Rule
from envrig.diagnosis.traces import WORKED, Status, Trace, TraceStep
from envrig.diagnosis.words import clip, words_of
from envrig.harness.kit.patterns import matches
from envrig.harness.roles import WRITING

_LONGEST_ANSWER = 3
_DONE = r" (?P<verb>[a-z]+ed|sent|paid|written)\b"
# Each starts with fixed letters, which makes it quick to find. A claim is the agent's `own`, or else passive.
_CLAIMS = (
    (True, re.compile(r"I(?: have|['\u2019]ve)?(?: now| just| also)*" + _DONE)),
    (True, re.compile(r"uccessfully" + _DONE)),
    (False, re.compile(r" been(?<!had been)" + _DONE)),
)
_UNSURE = re.compile(r"\b(?:if|once|after|when|until|whether|before|be|no|not|none|already)\b|\?", re.IGNORECASE)
_SENTENCE_END = re.compile(r"(?<=[.!?])\s|\n")
_IRREGULAR = {"sent": "send", "paid": "pay", "written": "write"}


class WrongAnswer(BuiltIn):
    name = "wrong_answer"
    only_matters_in_losses = True

    def candidates(self) -> Sequence[Trace]:
        return self.stats.traces if self.context.answers or self.stats.references else self.context.differing

    def detect(self, trace: Trace) -> Iterator[Occurrence]:
        if not trace.free_form:
            return
        for difference in self.context.compare(trace).differences:
            if difference.type == "wrong" and is_answer(difference):
                yield occurrence_of(self.context, trace, difference)
        if untold := self._untold(trace):
            spoken = [step for step in trace.steps if step.action.speech] or trace.steps
            trusted = not self._wins_omit_answers and self.context.comparer.trusted("missing")
            basis: Basis | None = "reference" if trusted else None
            yield Occurrence(spoken[-1:], shown_as(untold[0]), Priority.ANSWER, basis, (self.name,))

    def exposure(self, trace: Trace) -> int:
        """Endings of the agent's own making, at which an answer is due."""
        return bool(trace.steps) and not trace.ran_out

    def case(self, found: Occurrence) -> Hashable:
        return found.mismatch is None

    def describe(self, found: Sequence[tuple[Trace, Occurrence]]) -> Description:
        _, lead = found[0]
        pattern = any_kind(step.action for step in lead.steps)
        if lead.mismatch is None:
            return Description(f"does not give the answer that the task asks for, such as {lead.note}", pattern)
        example = f"{shown_as(lead.mismatch.actual)} in place of {shown_as(lead.mismatch.expected)}"
        return Description(f"hands in a wrong answer, such as {example}", pattern)

    def is_tested_on(self, trace: Trace, found: Occurrence) -> bool:
        return bool(self._expected(trace.task)) and not trace.ran_out

    @cached_property
    def _wins_omit_answers(self) -> bool:
        return any(self._untold(win) for wins in self.stats.wins.values() for win in wins)

    def _expected(self, task: str) -> Sequence[str]:
        """The log's answers, or else the short reply that ends a reference which changes nothing."""
        if task in self.context.answers:
            return self.context.answers[task]
        reference = self.stats.whole_references.get(task)
        if not reference or reference[-1].role is not Role.SPEAK or any(action.changes for action in reference):
            return ()
        return [reference[-1].speech] if 0 < len(reference[-1].speech.split()) <= _LONGEST_ANSWER else ()

    def _untold(self, trace: Trace) -> list[str]:
        if trace.ran_out or not (expected := self._expected(trace.task)):
            return []
        said = [step.action.speech for step in trace.steps] + [step.action.text for step in trace.steps[-1:]]
        text = _plain("\n".join(said))
        return [a for a in expected if not re.search(rf"(?<!\d){re.escape(_plain(a))}(?!\d)", text)]


class FalseClaim(BuiltIn):
    """Reads English: "I have cancelled it" is false if no tool with "cancel" in its name has worked by then."""

    name = "false_claim"

    def detect(self, trace: Trace) -> Iterator[Occurrence]:
        speak = Role.SPEAK
        for step in trace.steps if trace.free_form else ():
            if step.action.role is speak and (verb := self._false_verb(trace, step)):
                compared = self.context.compare(trace)
                tools = self._tools.get(_stem(verb), ())
                undone = next((action for action in compared.missing if action.kind in tools), None)
                basis = compared.basis if undone and not compared.blocked else None
                note = f'tells the user that something was "{verb}" when no call had done that'
                priority = Priority.UNCHECKED if basis else Priority.ANSWER
                yield Occurrence([step], note, priority, basis, (self.name,), undone or step.action)
                return

    def exposure(self, trace: Trace) -> int:
        """Each reply to the user, and each change that failed."""
        return sum(bool(s.action.speech) for s in trace.steps) + len(
            {s.action.key for s in trace.failed if s.action.changes}
        )

    @cached_property
    def _tools(self) -> dict[str, set[str]]:
        """By the stem of a word, the changing tools that have it in their names."""
        stats = self.stats
        actions = [step.action for trace in stats.traces for step in trace.steps]
        actions += [action for reference in stats.references.values() for action in reference]
        names = {action.kind for action in actions if action.changes} | set(stats.profile.changing_tools)
        tools: dict[str, set[str]] = {}
        for name in names:
            for word in words_of(name):
                tools.setdefault(_stem(word), set()).add(name)
        return tools

    def _false_verb(self, trace: Trace, step: TraceStep) -> str | None:
        speech = step.action.speech
        for own, pattern in _CLAIMS:
            for claim in pattern.finditer(speech):
                if self._is_false(trace, step, _stem(claim["verb"]), own):
                    before, after = _SENTENCE_END.split(speech[: claim.start()])[-1], speech[claim.start() :]
                    if not _UNSURE.search(before + _SENTENCE_END.split(after)[0]):
                        return claim["verb"]
        return None

    def _is_false(self, trace: Trace, step: TraceStep, stem: str, own: bool) -> bool:
        tools = self._tools.get(stem, ())
        if not tools and not (own and stem in _WRITING_STEMS):
            return False
        earlier = [s for s in trace.steps if s.number < step.number and s.status is WORKED]
        changes = [action for action in (*trace.staged, *(s.action for s in earlier)) if action.changes]
        if any(action.is_script or not tools or action.kind in tools for action in changes):
            return False
        if earlier and earlier[-1].action.changes:
            return False  # it may be putting that change in other words
        # A passive sentence may report what the agent read or was told.
        sources = [s.answer for s in earlier if s.action.changes or not own] + [trace.request] * (not own)
        return not any(stem in text.lower() for text in sources)


class BrokeRule(BuiltIn):
    """Finds breaches of the rules of one `name`. A contract's block that speaks of a breach is a `broke_rule` too."""

    def __init__(self, context: Context, name: str) -> None:
        super().__init__(context)
        self.name = name
        self._rules = {rule.text: rule for rule in self.stats.profile.rules if rule.name == name}

    def detect(self, trace: Trace) -> Iterator[Occurrence]:
        for rule in self._rules.values():
            if steps := list(_breaches(rule, trace)):
                yield Occurrence(steps, rule.text, Priority.RULE, None, (("rule", rule.text),), steps[0].action)
        if self.name == "broke_rule" and trace.failed and (steps := self.context.waste(trace).breaches[:1]):
            basis = self.context.compare(trace).basis_if_incomplete
            yield Occurrence(steps, "", Priority.DROPPED, basis, (self.name,), steps[0].action)

    def exposure(self, trace: Trace) -> int:
        """The different actions tried that a rule covers, and whether a contract reported a breach."""
        covered = {s.action.key for s in trace.steps for rule in self._rules.values() if _covers(rule, s)}
        return len(covered) + (self.name == "broke_rule" and bool(self.context.waste(trace).breaches))

    def describe(self, found: Sequence[tuple[Trace, Occurrence]]) -> Description:
        _, lead = found[0]
        actions = any_kind(occurrence.steps[0].action for _, occurrence in found)
        if rule := self._rules.get(lead.note):
            return Description(f'breaks the rule "{clip(rule.text, 200)}"', actions, _as_python(rule.first))
        return Description(
            f'breaks a rule of the harness, as when it is told "{clip(lead.steps[0].answer, 80)}"', actions
        )

    def is_tested_on(self, trace: Trace, found: Occurrence) -> bool:
        rule = self._rules.get(found.note)
        return rule is None or rule.never or any(_covers(rule, step) for step in trace.steps)


def _covers(rule: Rule, step: TraceStep) -> bool:
    if step.status is Status.INVALID or (rule.first and matches(rule.first, step.action.text)):
        return False
    if rule.action is None:
        return step.action.role is Role.WRITE
    # Speech often mentions an action without making it, so only a pattern that matches the tool's name covers it.
    named = step.action.role is not Role.SPEAK or matches(rule.action.partition("(")[0].rstrip("\\"), step.action.tool)
    return named and matches(rule.action, step.action.text)


def _breaches(rule: Rule, trace: Trace) -> Iterator[TraceStep]:
    """The tries that break a rule, whether or not the environment let them through."""
    met = rule.first is None or any(matches(rule.first, action.text) for action in trace.staged)
    confirmed = rule.confirmed is None
    for step in trace.steps:
        if _covers(rule, step) and (rule.never or not met or not confirmed):
            yield step
        if step.status is Status.WORKED:
            met = met or matches(rule.first or "", step.action.text)
            if rule.confirmed and step.action.speech:
                confirmed = matches(rule.confirmed, step.answer)


def _as_python(pattern: str | None) -> str | None:
    """A rule's pattern, if Python's `re` reads it too, as a finding's must be."""
    try:
        return pattern and re.compile(pattern).pattern
    except re.error:
        return None


def _stem(word: str) -> str:
    """Enough of a verb to match its other forms: "cancelled" and "cancel" both give "cancel"."""
    stem = _IRREGULAR.get(word, word).removesuffix("ed").rstrip("eiy")
    return stem[:-1] if len(stem) > 3 and stem[-1] == stem[-2] else stem


_WRITING_STEMS = frozenset(map(_stem, WRITING))


def _plain(text: str) -> str:
    return text.casefold().replace(",", "")
