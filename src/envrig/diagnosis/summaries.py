"""Puts a weakness into a sentence, and into the patterns that kit contracts take."""

from collections import Counter
from typing import NamedTuple

from envrig.diagnosis.actions import NormalizedAction, any_kind
from envrig.diagnosis.signs import Sign
from envrig.diagnosis.words import clip

_MOST_KINDS = 4


class Description(NamedTuple):
    summary: str
    action: str | None = None
    first: str | None = None


def describe(signs: list[Sign], episodes: str) -> Description:
    """`signs` are of one weakness, with the most telling first; `episodes` is like "3 of 5 episodes"."""
    lead = signs[0]
    match lead.weakness:
        case "loops" | "refused_actions" | "wandering" | "no_retry":
            sentence, action, first = _habit(signs)
        case "skipped_prerequisite" | "unchecked_finish":
            sentence, action, first = _omission(signs)
        case "stops_early" | "parting_point":
            sentence, action, first = _shortfall(signs)
        case _:
            sentence, action, first = Description("runs out of steps or context before it is done")
    return Description(f"In {episodes} the agent {sentence}.", action, first)


def _habit(signs: list[Sign]) -> Description:
    moves = [move for sign in signs for move in sign.moves]
    examples = {move.deed.kind: move for move in reversed(moves)}
    kinds = Counter(move.deed.kind for move in moves).most_common(_MOST_KINDS)
    usual = [examples[kind].deed for kind, count in kinds if 10 * count >= kinds[0][1]]
    move, steps = examples[kinds[0][0]], f"{len(moves)} step{'s' * (len(moves) != 1)}"
    action, answer = _named(move.deed), f'"{clip(move.answer, 80)}"'
    sentence = {
        "loops": f"goes round in a loop, for {steps} in all, as when it repeats {action} for the same answer",
        "refused_actions": f"loses {steps} to refused or invalid actions, such as {action} ({answer})",
        "wandering": f"spends {steps} searching off the winning route, mostly with {_named(move.deed, True)}",
        "no_retry": f"does not retry after a failure, as when {action} gets {answer}",
    }
    return Description(sentence[signs[0].weakness], any_kind(usual))


def _omission(signs: list[Sign]) -> Description:
    lead = signs[0]
    alike = [s for s in signs if s.action and (s.first and s.first.kind) == (lead.first and lead.first.kind)]
    action = any_kind(list({s.action.kind: s.action for s in alike if s.action}.values())[:_MOST_KINDS])
    first = lead.first.kind_pattern if lead.first else None
    doing = _named(lead.action, True) if lead.action else None
    if lead.weakness == "unchecked_finish":
        check = _named(lead.first, True) if lead.first else "any check"
        sentence = f"finishes{f' with {doing}' if doing else ''} without {check} after its last change"
    elif lead.first:
        what = "step" if lead.first.role.value == "work" else "check"
        sentence = f"skips a {what}: it goes on to {doing} without {_named(lead.first, True)} first"
    else:
        sentence = f'skips a step or check that {doing} needs ("{clip(lead.moves[0].answer, 80)}")'
    return Description(sentence, action, first)


def _shortfall(signs: list[Sign]) -> Description:
    lead = signs[0]
    if lead.action is None:
        return Description("stops by its own choice with part of the request undone")
    by_kind = lead.loose or any(sign.trace.task != lead.trace.task for sign in signs)
    if lead.weakness == "stops_early" and not lead.action.command and not lead.trace.episode.first.choices:
        # Free-form arguments can be written in many ways, so they count only where they tell two requests apart.
        by_kind = by_kind or all(deed.kind != lead.action.kind for deed in lead.trace.deeds)
    step, pattern = _named(lead.action, by_kind), lead.action.kind_pattern if by_kind else lead.action.pattern
    at = "at" if all(sign.action and sign.action.kind == lead.action.kind for sign in signs) else "most often at"
    if lead.weakness == "stops_early":
        return Description(f"stops by its own choice and drops the rest of the request, {at} {step}", pattern)
    instead = [move.deed for move in lead.moves if move.deed.kind == lead.action.kind]
    if not instead:
        return Description(f"parts from the wins {at} {step}, a step that it fails to make", pattern)
    right = (
        f'under the goal "{clip(lead.trace.episode.goal, 80).rstrip(".")}"'
        if lead.loose
        else f"for {_named(lead.action)}"
    )
    return Description(f"parts from the wins {at} {step}, as when it does {_named(instead[0])} {right}", pattern)


def _named(deed: NormalizedAction, by_kind: bool = False) -> str:
    return f'"{clip(deed.kind if by_kind else deed.text, 80)}"'
