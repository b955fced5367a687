"""A harness's card: its components in plain words, its measurements, its file and the refused drafts."""

from collections.abc import Sequence

from envrig.core.errors import ContractError
from envrig.curriculum.outcome import Attempt
from envrig.harness.describe import describe
from envrig.harness.dial import has_dial, resolve
from envrig.harness.file import harness_text
from envrig.harness.kit import from_kit
from envrig.harness.spec import Component, Harness, Leg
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


def _later_task(leg: Leg) -> str:
    if at := leg.interrupt:
        moment = f"after step {at.step}" if at.step else f"after an action that matches {at.pattern}"
        return f"{leg.task}, which interrupts the task before it {moment}"
    return f"{leg.task}, only if the last task was {leg.only_if}" if leg.only_if else leg.task


def _component(component: Component) -> Json:
    if stage := component.stage:
        words = "Before the agent's first turn, these actions are played for it."
        words += " It is shown them as its own earlier turns." * stage.as_turns
        return {"kind": "Stage", "words": words, "items": list(map(str, stage.actions))}
    if chain := component.chain:
        budget = f", within {chain.max_steps} steps in all" if chain.max_steps else ""
        words = f"After this task the agent must also win these{budget}." if chain.then else f"One task{budget}."
        return {"kind": "Chain", "words": words, "items": list(map(_later_task, chain.then))}
    if (contract := component.contract) and contract.kit:
        try:
            return {"kind": "Contract", "words": from_kit(contract.kit, contract.params, 1).explain()}
        except ContractError as error:
            return {"kind": "Contract", "words": str(error)}
    words = "This code runs in the sandbox, between the agent and the environment."
    return {"kind": "Contract", "words": words, "code": contract and contract.code}
