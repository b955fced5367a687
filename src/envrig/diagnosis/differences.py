"""How the changes that a trace made with free-form tool calls differ from those of a reference."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from envrig.diagnosis.actions import COMMENT_ARGUMENTS, NormalizedAction, Role, is_prose
from envrig.diagnosis.finding import Mismatch
from envrig.diagnosis.traces import Status, Trace, TraceStep

_SHORTEST_NAME = 3


class Difference(NamedTuple):
    """A change that is missing or extra, or one argument of a change that is wrong."""

    type: Literal["missing", "extra", "wrong"]
    action: NormalizedAction
    """The reference's action, or for an extra one the agent's."""
    step: TraceStep | None
    """The agent's call. For a missing change, its last failed try, if any."""
    position: int
    """The action's index in the reference. For an extra one, the index of the next change that was still to be made."""
    mismatch: Mismatch | None = None
    minor: bool = False
    """Whether it may well be harmless: other wording, another order, a default value, a repeated or corrected call."""

    @property
    def feature(self) -> tuple[str, str, str, bool]:
        """What it has in common with like differences in other tasks: the type, tool and argument, and `minor`."""
        return self.type, self.action.kind, self.mismatch.name if self.mismatch else "", self.minor


def differences(
    trace: Trace, reference: Sequence[NormalizedAction], finishing: Collection[str], with_reads: bool = False
) -> list[Difference]:
    """Every difference, whatever the order of the calls. What a Stage did counts as done, and is never extra.

    `with_reads` also compares the reference's reads. A further read is never a difference.
    """

    def counts(action: NormalizedAction) -> bool:
        return not action.is_script and (action.changes or (with_reads and action.role is not Role.SPEAK))

    wanted = {index: action for index, action in enumerate(reference) if counts(action)}
    made = [step for step in trace.worked if counts(step.action)]
    if not trace.staged and [step.action.text for step in made] == [action.text for action in wanted.values()]:
        return []
    for action in trace.staged:
        _take(wanted, action)
    matched = {step.number: index for step in made if (index := _take(wanted, step.action)) is not None}
    spare = [step for step in made if step.number not in matched]
    if not spare and not wanted:
        return []
    found: list[Difference] = []
    right = {step.action.key for step in made if step.number in matched}  # a repeat of these is extra, not wrong
    pairs = [
        (len([m for m in mismatches if not m[1]]), -step.number, index, step, mismatches)
        for index, action in wanted.items()
        for step in spare
        if step.action.kind == action.kind and step.action.key not in right
        for mismatches in [list(_mismatches(action.args, step.action.args))]
    ]
    for *_, index, step, mismatches in sorted(pairs, key=lambda pair: pair[:3]):
        if index in wanted and step.number not in matched:
            matched[step.number], action = index, wanted.pop(index)
            found += [Difference("wrong", action, step, index, *mismatch) for mismatch in mismatches]
    for index, action in wanted.items():
        found += _not_made(trace, index, action)
    for step in spare:
        if step.number not in matched and step.action.changes and step.action.kind not in finishing:
            later = [index for number, index in matched.items() if number > step.number]
            corrected = any(_corrects(reference[index], step.action) for index in later)
            position = min([*later, *wanted], default=len(reference))
            found.append(Difference("extra", step.action, step, position, minor=corrected or step.action.key in right))
    return found


def look_alike_at(trace: Trace, step: TraceStep, value: object) -> int | None:
    """The latest step before `step` whose answer showed the agent this value. 0 is the opening text."""
    if not isinstance(value, str) or len(value) < _SHORTEST_NAME:
        return None  # a number or a short word turns up by chance
    shown = (s.number for s in reversed(trace.steps) if s.number < step.number and value in s.answer)
    return next(shown, 0 if value in trace.request else None)


def _take(wanted: dict[int, NormalizedAction], action: NormalizedAction) -> int | None:
    """Remove the first wanted action that equals this one, and return its index."""
    for index, other in wanted.items():
        if other.kind == action.kind and (other.text == action.text or not any(_mismatches(other.args, action.args))):
            del wanted[index]
            return index
    return None


def _not_made(trace: Trace, index: int, action: NormalizedAction) -> list[Difference]:
    """A wanted change that was not made is missing, unless the agent's last try was refused with wrong arguments."""
    tries = [step for step in trace.failed if step.action.kind == action.kind]
    for step in reversed(tries):
        if all(minor for _, minor in _mismatches(action.args, step.action.args)):
            return [Difference("missing", action, step, index)]
    last = next((step for step in reversed(trace.steps) if step.action.kind == action.kind), None)
    if last is None or last.status not in (Status.REFUSED, Status.INVALID):
        return [Difference("missing", action, None, index)]
    return [Difference("wrong", action, last, index, *found) for found in _mismatches(action.args, last.action.args)]


def _corrects(right: NormalizedAction, earlier: NormalizedAction) -> bool:
    """Whether a right call is of the same tool and the same first argument as an earlier one."""
    if right.kind != earlier.kind or len(right.args) < 2:
        return False
    name = next(iter(right.args))
    return _same(right.args[name], earlier.args.get(name))


def _mismatches(expected: Mapping[str, Any], actual: Mapping[str, Any]) -> Iterator[tuple[Mismatch, bool]]:
    """The first mismatch within each argument, and whether it is minor."""
    for name in {**expected, **actual}:
        if name in COMMENT_ARGUMENTS:
            continue
        if name not in expected or name not in actual:
            yield Mismatch(name, expected.get(name), actual.get(name)), True
        elif mismatch := _mismatch(name, expected[name], actual[name]):
            yield mismatch, is_prose(name, expected[name]) or _reordered(expected[name], actual[name])


def _mismatch(path: str, expected: Any, actual: Any) -> Mismatch | None:
    if expected == actual:
        return None
    if isinstance(expected, Mapping) and isinstance(actual, Mapping):
        # Keys that only the agent gave are passed over: models often copy a whole record where part of it is asked for.
        parts = [(f"{path}.{key}", value, actual.get(key)) for key, value in expected.items()]
    elif isinstance(expected, list | tuple) and isinstance(actual, list | tuple) and len(expected) == len(actual):
        parts = [(f"{path}[{index}]", *pair) for index, pair in enumerate(zip(expected, actual, strict=True))]
    else:
        return None if _same(expected, actual) else Mismatch(path, expected, actual)
    return next(filter(None, (_mismatch(*part) for part in parts)), None)


def _same(expected: object, actual: object) -> bool:
    return expected == actual or str(expected).strip() == str(actual).strip()


def _reordered(expected: object, actual: object) -> bool:
    both_lists = isinstance(expected, list) and isinstance(actual, list)
    return both_lists and sorted(map(str, expected)) == sorted(map(str, actual))  # type: ignore[call-overload]
