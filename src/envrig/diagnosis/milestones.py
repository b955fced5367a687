"""How far the losses of a task got, for a task that has no win to compare them with.

A milestone is a change to a thing that the goal names, such as `take apple 1` under "Heat an apple".
"""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from envrig.core.episode import Episode
from envrig.core.types import Action, as_action
from envrig.diagnosis.actions import NormalizedAction, any_kind
from envrig.diagnosis.profile import EnvProfile
from envrig.diagnosis.words import words_of


@dataclass(frozen=True, slots=True)
class FurthestLoss:
    """The start of the loss that made most milestones, up to the last of them."""

    actions: tuple[Action, ...]
    milestones: tuple[int, ...]
    """Their indexes in `actions`."""
    habits: str | None
    """A regular expression for the kinds of action that most losses made. Those alone do not win."""


def furthest_loss(losses: Sequence[Episode], completing: Collection[str], profile: EnvProfile) -> FurthestLoss | None:
    """`completing` are the kinds of action that have ended wins of other tasks.

    A loss that made one of those went wrong before it, so no later milestone counts. While none is known, only a
    loss's first milestone does.
    """
    best: tuple[Action, ...] = ()
    marks: list[int] = []
    made: Counter[str] = Counter()
    examples: dict[str, NormalizedAction] = {}
    for episode in losses:
        actions = (*(effect.action for effect in episode.staged), *episode.worked)
        steps = list(map(profile.normalizer, actions))
        kinds = {step.kind: step for step in steps}
        made.update(kinds.keys())
        examples |= kinds
        found = _milestones(steps, _things(episode, profile), completing)
        if found and (not marks or (len(found), -found[-1]) > (len(marks), -marks[-1])):
            best, marks = actions[: found[-1] + 1], found
    habits = any_kind(examples[kind] for kind in sorted(made) if 2 * made[kind] >= len(losses))
    return FurthestLoss(best, tuple(marks), habits) if marks else None


def _things(episode: Episode, profile: EnvProfile) -> set[str]:
    """The goal's words, but for those that the opening choices name as places, as in `go to desk`."""
    opening = episode.history.opening if episode.history else episode.first
    offered = [profile.normalizer(as_action(choice)) for choice in opening.choices or ()]
    return set(words_of(episode.goal)) - {term for step in offered for term in step.terms if term != _object(step)}


def _milestones(steps: Sequence[NormalizedAction], things: Collection[str], completing: Collection[str]) -> list[int]:
    found: dict[tuple[str, str], int] = {}
    for index, step in enumerate(steps):
        if step.changes and (thing := _object(step)) in things and thing in step.terms:
            if step.kind in completing or (found and not completing):
                break
            found.setdefault((step.kind, thing), index)
    return list(found.values())


def _object(step: NormalizedAction) -> str:
    """What an action is done to: the word after a command's verb, or a call's first argument."""
    if step.is_command:
        return step.head.partition(" ")[2].lower()
    return step.slots[0][1] if step.slots else ""
