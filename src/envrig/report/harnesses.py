"""Describes a harness in plain words, and gives its file's text."""

from collections.abc import Sequence

from envrig.core.errors import ContractError
from envrig.curriculum.outcome import Attempt
from envrig.harness.describe import describe
from envrig.harness.dial import has_dial, resolve
from envrig.harness.file import harness_text
from envrig.harness.kit import from_kit
from envrig.harness.kit.actions import BlockMatching, FailFirstTry, RefuseRepeats, RequireBefore, StepBudget
from envrig.harness.kit.base import Kit
from envrig.harness.kit.observations import Hint, Redact, Shorten, ThinChoices, WithholdChoices
from envrig.harness.spec import Component, Harness
from envrig.report.run import Json
from envrig.runtime.runner import harness_id

MOST_HARNESSES = 300


def card(bare: Harness, harness: Harness | None, attempts: Sequence[Attempt] = ()) -> Json:
    """What was tried on a task. `harness` is None where every draft was refused."""
    refused = [_refused(bare, attempt) for attempt in attempts if attempt.faults]
    if harness is None:
        return {"id": harness_id(bare), "task": bare.task, "refused": refused}
    return {
        "id": harness_id(harness),
        "task": bare.task,
        "words": describe(harness),
        "components": list(map(_component, resolve(harness))),
        "file": harness_text(harness),
        "dial": harness.dial if has_dial(harness) else None,
        "witness": harness.witness and list(map(str, harness.witness)),
        "certificate": harness.certificate,
        "weakness": harness.weakness,
        "measured": harness.measured,
        "refused": refused,
    }


def _refused(bare: Harness, attempt: Attempt) -> Json:
    draft = bare.model_copy(update={"components": attempt.components})
    return {
        "words": _kinds(attempt.components),
        "weakness": attempt.weakness,
        "reused": attempt.reused,
        "faults": attempt.faults,
        "file": harness_text(draft) if attempt.components else None,
    }


def _kinds(components: Sequence[Component]) -> str:
    """The kinds of a refused draft's components. It may be invalid, so it is not described further."""
    names = [(c.contract.kit or "code contract") if c.contract else "stage" if c.stage else "chain" for c in components]
    return " + ".join(names).replace("_", " ") or "no draft"


def _component(component: Component) -> Json:
    if stage := component.stage:
        words = "Before the agent's first turn, these actions are played for it."
        return {"kind": "Stage", "words": words, "items": list(map(str, stage.actions))}
    if chain := component.chain:
        budget = f", within {chain.max_steps} steps in all" if chain.max_steps else ""
        words = f"After this task the agent must also win these{budget}." if chain.then else f"One task{budget}."
        return {"kind": "Chain", "words": words, "items": [leg.task for leg in chain.then]}
    if (contract := component.contract) and contract.kit:
        try:
            return {"kind": "Contract", "words": _describe_kit(from_kit(contract.kit, contract.params, 1))}
        except ContractError as error:
            return {"kind": "Contract", "words": str(error)}
    words = "This code runs in the sandbox, between the agent and the environment."
    return {"kind": "Contract", "words": words, "code": contract and contract.code}


def _describe_kit(kit: Kit) -> str:
    """What a kit contract does, in a sentence. The page shows text between backticks as code."""
    share, pattern = getattr(kit, "share", 1), getattr(kit, "pattern", "")
    some = f"{share:.0%} of" if share < 1 else "all"
    matching = f" that match `{pattern}`" if pattern else ""
    match kit:
        case RequireBefore():
            return f"In {some} episodes, `{kit.action}` is blocked until `{kit.first}` has worked."
        case BlockMatching():
            return f"Actions{matching} are blocked."
        case RefuseRepeats():
            hidden = " and no longer offered" if kit.hide else ""
            return f"For {some} actions{matching}, a repeat is blocked{hidden} after {kit.allowed} that worked."
        case FailFirstTry():
            tries = "try fails" if kit.tries == 1 else f"{kit.tries} tries fail"
            return f"For {some} actions{matching}, the first {tries}, and a further one goes through."
        case StepBudget():
            return f"The agent gets {kit.steps} steps in place of the environment's budget."
        case Shorten():
            return f"Each observation is cut after {kit.chars} characters."
        case Redact():
            return f"In {some} observations, `{pattern}` is replaced by `{kit.replacement}`."
        case ThinChoices():
            kept = f" {len(kit.keep)} named actions are never hidden." if kit.keep else ""
            return f"At each step, {some} choices{matching} are hidden. Hidden ones still work.{kept}"
        case WithholdChoices():
            return f"At {some} steps no choices are shown, so the agent has to write its own action."
        case Hint():
            when = f"after `{kit.when}`" if kit.when else "at the start"
            return f"In {some} episodes the agent is told {when}: {kit.text}"
    return kit.__doc__ or ""
