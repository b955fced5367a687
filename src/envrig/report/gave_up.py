"""Explains a task that `rig` gave up: what was spent on it, and what to try next."""

from collections import Counter

from envrig.core.args import arg
from envrig.curriculum.outcome import Outcome
from envrig.design.brief import Aim
from envrig.report.run import Json

_REFUSALS = {
    "missed": "missed the band",
    "untested": "had losses with no main cause",
    "no_effect": "had no clear effect",
    "plays_weak_step": "played the weak step for the agent",
}


def explanation(outcome: Outcome, settings: Json) -> Json:
    """`reason` covers all of the task's drafts, where the stored one quotes only the last."""
    kinds = Counter[str](attempt.faults[0].kind for attempt in outcome.attempts if attempt.faults)
    ended = (outcome.reason or "").partition(" The last draft:")[0]
    allowed = f" of the {most:,} allowed" if (most := settings.get("max_rollouts")) else ""
    reason = f"{ended} Rollouts played: {outcome.rollouts:,}{allowed}."
    if kinds:
        told = Counter(_REFUSALS.get(kind, "failed certification") for kind in kinds.elements())
        reason += f" Drafts refused: {', '.join(f'{count} {words}' for words, count in told.most_common())}."
    return {"reason": reason.strip(), "next_steps": _next_steps(outcome, kinds, settings)}


def _next_steps(outcome: Outcome, kinds: Counter[str], settings: Json) -> list[str]:
    if outcome.aim is Aim.SHORTER and outcome.before.rate < settings["band"][0]:
        return [f"Rig it with `{arg('objective', 'band')}` first, since only wins can be shortened."]
    steps = []
    if outcome.reference is None and not outcome.before.rate:
        steps.append(f"Supply a win to start from, with `{arg('demos')}` or `{arg('prover')}`.")
    if kinds["no_effect"] or "rollouts ran out" in (outcome.reason or ""):
        steps.append(f"Allow more rollouts with `{arg('max_rollouts')}`.")
    if kinds["untested"]:
        steps.append(f"Help the diagnosis to explain its losses, with `{arg('rules')}` or `{arg('roles')}`.")
    if kinds["missed"] and outcome.aim is not Aim.SHORTER:
        steps.append(f"Widen `{arg('band')}`.")
    if kinds and sum(not attempt.reused for attempt in outcome.attempts) >= settings["rounds"]:
        steps.append(f"Allow more drafts with `{arg('rounds')}`.")
    if kinds or not steps:
        which = "a" if settings.get("designer") == "search" else "another"
        steps.append(f"Let {which} model write the drafts, with `{arg('designer')}`.")
    return steps
