"""The components that the `search` designer builds from a task's diagnosis and its win.

Help never plays the weak step or gives its answer. It brings the agent to that step, or lets it choose again.
"""

from envrig.core.types import Action, as_data
from envrig.design.brief import Brief, Draft, Neighbour
from envrig.design.components import head_start, kit
from envrig.diagnosis import Finding
from envrig.diagnosis.actions import is_prose
from envrig.harness.kit.patterns import matches
from envrig.harness.spec import ChainSpec, Component, Interrupt, Leg, Tied

RISING = Tied(easy=0, hard=1)
FALLING = Tied(easy=1, hard=0)
_CHAIN_LEGS = 5
_LEG_RATE = 0.85
"""Legs that the agent wins about this often lower the rate gently, and still reach the band."""
_EVERY_REQUEST = "Before you finish, make sure that every request has been dealt with."
_ADVICE = {
    "loops": "Repeating an action that changed nothing will not help. Try something else.",
    "no_retry": "A call that fails may work if you try it again.",
    "skipped_prerequisite": "Check what has to be true before you act.",
    "unchecked_finish": "Check your work before you finish.",
    "stops_early": _EVERY_REQUEST,
    "missing_action": _EVERY_REQUEST,
    "wrong_arguments": "Check each argument against the request. Similar records and values are easily mixed up.",
    "unwanted_action": "Change only what was asked for and is allowed.",
    "wrong_answer": "Give the user every answer that they asked for, and check it first.",
    "false_claim": "Tell the user that something is done only once a call has done it.",
    "broke_rule": "Keep to the rules that you were given.",
}


def lead_in(brief: Brief) -> Component | None:
    """A Stage along the win that stops before the weak step."""
    win = brief.reference or ()
    return head_start(win if brief.weak_step is None else win[: brief.weak_step + 1])


def thinning(brief: Brief, share: Tied | None = None) -> Component | None:
    """Hides choices that are no part of the win."""
    if not brief.reference or not brief.offers_choices:
        return None
    keep = list(dict.fromkeys(map(str, brief.reference)))
    return kit("thin_choices", share=share or Tied(easy=0.98, hard=0), keep=keep)


def reminder(brief: Brief, finding: Finding | None, weakness: str) -> Component | None:
    """General advice. A lapse can come at any step of a conversation, so there it is repeated."""
    advice = _ADVICE.get(weakness)
    return kit("hint", text=advice, repeat=not brief.offers_choices or None, share=FALLING) if advice else None


def prerequisite(brief: Brief, finding: Finding | None, share: Tied | None) -> Component | None:
    if not finding or not finding.action or not finding.first:
        return None
    return kit("require_before", action=finding.action, first=finding.first, share=share)


def right_calls(brief: Brief, finding: Finding | None, *, writes: bool) -> Component | None:
    """Turns back a change that the win does not make. Any read is allowed, unless the finding is about that tool."""
    pattern = finding and finding.action
    win = [action for action in brief.reference or () if action.tool != brief.reply_tool]
    checked = [a for a in win if a.tool in brief.judged_tools or (pattern and matches(pattern, str(a)))]
    if not brief.reference or not (checked or writes):
        return None
    wrong = finding.mismatch.argument if finding and finding.mismatch else None
    calls = dict.fromkeys(
        Action(a.tool, {k: v for k, v in a.args.items() if k == wrong or not is_prose(k, v)}) for a in checked
    )
    return kit("allow_only", calls=list(map(as_data, calls)), writes=writes or None, share=FALLING)


def all_done(brief: Brief, finding: Finding | None) -> Component | None:
    """Holds back the agent's reply or finish while a call of the win is still to be made."""
    win, pattern = brief.reference or (), finding and finding.action
    needed = [
        a for a in win if a.tool in (*brief.judged_tools, brief.reply_tool) or (pattern and matches(pattern, str(a)))
    ]
    if brief.finishing_tools:
        tools = [action.tool for action in needed if action.tool not in (brief.reply_tool, *brief.finishing_tools)]
        return kit("hold_finish", tools=tools, finish=list(brief.finishing_tools), share=FALLING) if tools else None
    tools = [action.tool for action in needed]
    return (
        kit("hold_finish", tools=tools, share=FALLING) if brief.reply_tool and set(tools) - {brief.reply_tool} else None
    )


def chain(brief: Brief, weakness: str) -> Component | None:
    """Gives a rare lapse more chances: tasks that the agent mostly wins, and then this task under other seeds."""
    bare = brief.bare

    def rank(other: Neighbour) -> tuple[bool, bool, bool, float]:
        shows = any(finding.weakness == weakness for finding in other.findings)
        return other.bare.env == bare.env, not shows, not other.reference, abs(other.rate - _LEG_RATE)

    able = sorted((other for other in brief.neighbours if other.rate >= brief.band.centre), key=rank)
    legs = [_leg(other, bare.env) for other in able[:_CHAIN_LEGS]]
    legs += [Leg(task=bare.task, seed=bare.seed + number) for number in range(1, _CHAIN_LEGS + 1 - len(legs))]
    return Component(chain=ChainSpec(then=tuple(legs), legs=Tied(easy=0, hard=len(legs))))


def interruption(brief: Brief) -> Draft | None:
    """Another task breaks into this one halfway, to see whether the agent takes this one up again.

    It is a task that the agent mostly wins or, for the first tasks of a run, this task under another seed.
    """
    if not brief.reference:
        return None
    able = [other for other in brief.neighbours if other.rate >= brief.band.centre and other.reference]
    if other := max(able, key=lambda other: other.rate, default=None):
        leg, win = _leg(other, brief.bare.env), other.reference
    else:
        leg, win = Leg(task=brief.bare.task, seed=brief.bare.seed + 1), brief.reference
    leg = leg.model_copy(update={"interrupt": Interrupt(step=max(len(brief.reference) // 2, 1))})
    component = Component(chain=ChainSpec(then=(leg,), legs=Tied(easy=0, hard=1)))
    # A task that is not taken up again is diagnosed as either of the two.
    weakness = "missing_action" if "missing_action" in brief.focus_weaknesses else "stops_early"
    # The certifier moves the second win to where the interruption comes.
    return Draft((component,), weakness, (*brief.reference, *win))


def early_end(finding: Finding | None) -> Component:
    """Ends the episode at a skipped prerequisite, or without a finding that names one at a refused action."""
    if finding and finding.action and finding.first:
        message = "Something else had to be done first, so the episode ends here."
        return kit("end_on", pattern=finding.action, unless_after=finding.first, message=message, share=RISING)
    return kit("end_on", refused=True, message="That was refused, so the episode ends here.", share=RISING)


def _leg(other: Neighbour, env: str) -> Leg:
    if other.bare.env == env:
        return Leg(task=other.bare.task, seed=other.bare.seed)
    return Leg(task=other.bare.task, seed=other.bare.seed, env=other.bare.env, options=other.bare.options or None)
