"""Works out from an episode's record what its harness changed, in the opening and at each step."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from envrig.certify.parts import parts_of
from envrig.core.episode import Episode, Step
from envrig.core.types import NEXT_LEG, Choice, Observation
from envrig.harness.branching import INTERRUPTED, RESUMED
from envrig.harness.spec import Harness


@dataclass(frozen=True, slots=True)
class Change:
    """What lay behind one observation that the agent was shown. None stands for what the run did not record."""

    marks: tuple[str, ...] = ()
    true_choices: Sequence[Choice] | None = None
    true_opening: str | None = None
    """The environment's own opening text, where a task starts."""


def changes(episode: Episode, harness: Harness | None, bare_opening: Observation | None) -> list[Change]:
    """One for the opening, and one for each step. `bare_opening` is how the task opens without a harness."""
    parts = [part.component for part in parts_of(harness)] if harness else []
    has_contract, has_chain = any(part.contract for part in parts), any(part.chain for part in parts)
    opening = _opening(episode, bare_opening) if has_contract else Change()
    result = [replace(opening, marks=("staged", *opening.marks)) if episode.staged else opening]
    starts = sum(has_chain and step.shown.goal is not None for step in episode.steps)
    # The record lists the openings in one row. They can be told apart only if each task that started added one.
    later = iter(episode.true_openings[1:] if len(episode.true_openings) == starts + 1 else ())
    for step in episode.steps:
        if has_chain and step.shown.goal is not None:
            result.append(_next_task(step, next(later, None), episode.true_openings if has_contract else ()))
        else:
            result.append(_ordinary(step))
    return result


def _opening(episode: Episode, bare: Observation | None) -> Change:
    openings = episode.true_openings or ((bare.text,) if bare else ())  # older runs did not record them
    if not openings:
        return Change()
    history, answers = episode.history, [answer for _, answer in episode.staged]
    shown = [history.opening.text, *(seen.text for _, seen in history.turns)] if history else [episode.first.text]
    pieces = [*openings, *(answer.text for answer in answers)]
    true = next((opening for opening in openings if opening in shown[0]), None)
    altered = true is None or not all(_is_joined_from(text, pieces) for text in shown)
    choices = None
    if true in (None, openings[0]):  # or else a Stage has played on into a later task
        choices = answers[-1].choices if answers else bare.choices if bare and bare.text == openings[0] else None
    marks = _true_of(altered=altered, choices_changed=choices is not None and _differ(choices, episode.first.choices))
    return Change(marks, choices, openings[0] if true is None else true)


def _next_task(step: Step, opening: str | None, openings: Sequence[str]) -> Change:
    """A step after which a Chain turns to another task. `openings` is empty if no contract could have altered it.

    The choices shown are the new task's, and the record has only those of the task that was left.
    """
    text = step.shown.text
    pieces = [*openings, *(answer.text for _, answer in step.effects), INTERRUPTED]
    intact = RESUMED in text or (_is_joined_from(text, pieces) and (opening or "") in text)
    acted = step.action != NEXT_LEG and bool(step.effects)
    marks = _true_of(
        next_task=True,
        blocked=step.blocked,
        rewritten=acted and step.effects[0].action != step.action,
        followed=len(step.effects) > acted,
        altered=bool(openings) and not step.blocked and not intact,
        refused=acted and step.refused,
    )
    return Change(marks, None, opening)


def _ordinary(step: Step) -> Change:
    if step.slip:
        return Change((step.slip.value,))
    if not step.effects:
        return Change(_true_of(blocked=step.blocked))
    true = step.effects[-1].observation
    marks = _true_of(
        blocked=step.blocked,
        rewritten=step.effects[0].action != step.action,
        followed=len(step.effects) > 1,
        altered=true.text != step.shown.text,
        choices_changed=_differ(true.choices, step.shown.choices),
        refused=step.refused,
    )
    return Change(marks, true.choices)


def _true_of(**marks: bool) -> tuple[str, ...]:
    return tuple(mark for mark, holds in marks.items() if holds)


def _differ(one: Sequence[Choice] | None, other: Sequence[Choice] | None) -> bool:
    return tuple(one or ()) != tuple(other or ())


def _is_joined_from(text: str, pieces: Collection[str]) -> bool:
    """Whether the text is whole pieces with blank lines between them, as a Stage or a Chain joins them."""
    while text and text not in pieces:
        piece = max((piece for piece in pieces if text.startswith(f"{piece}\n\n")), key=len, default=None)
        if piece is None:
            return False
        text = text[len(piece) + 2 :]
    return True
