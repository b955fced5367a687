"""Short ways to write components, and to ask about them."""

import re
from collections.abc import Sequence
from typing import Any

from envrig.core.types import Action, Choice, as_action
from envrig.design.brief import Kind
from envrig.harness.dial import resolve
from envrig.harness.spec import Component, ContractSpec, Harness, StageSpec, Tied


def kit(name: str, **params: Any) -> Component:
    """A kit contract. Parameters that are None keep their defaults."""
    given = {k: v.model_dump() if isinstance(v, Tied) else v for k, v in params.items() if v is not None}
    return Component(contract=ContractSpec(kit=name, params=given))


def stage(actions: Sequence[Choice], length: Tied | None = None, *, as_turns: bool = False) -> Component:
    """A Stage. Leave `as_turns` off for one that sets the agent back, which is not the agent's own doing."""
    return Component(stage=StageSpec(actions=tuple(map(as_action, actions)), length=length, as_turns=as_turns))


def head_start(reference: Sequence[Action] | None, *, as_turns: bool = True) -> Component | None:
    """A Stage along a win: all but its last step at the easy end, and none of it at the hard end."""
    if not reference or len(reference) < 2:
        return None
    return stage(reference[:-1], Tied(easy=len(reference) - 1, hard=0), as_turns=as_turns)


def kind_of(component: Component) -> Kind:
    return "stage" if component.stage else "contract" if component.contract else "chain"


def name_of(component: Component) -> str:
    """Its kind, or for a contract its name in the kit or its code."""
    return (component.contract.kit or component.contract.code or "") if component.contract else kind_of(component)


def is_idle(component: Component) -> bool:
    """Whether a resolved component is turned all the way off."""
    if component.stage:
        return not component.stage.actions
    if component.chain:
        return not component.chain.then
    return component.contract is not None and component.contract.params.get("share") == 0


def is_budget(component: Component) -> bool:
    return component.contract is not None and component.contract.kit == "step_budget"


def fixed(harness: Harness) -> tuple[Component, ...]:
    """The components as they stand at the harness's dial, free of it, so that another can be tied to it."""
    return tuple(_pinned(component, harness.dial) for component in resolve(harness) if not is_idle(component))


def _pinned(component: Component, dial: float) -> Component:
    contract = component.contract
    if contract is None or contract.code is None:
        return component
    return Component(contract=ContractSpec(code=re.sub(r"\b\w+\.dial\b", f"({dial})", contract.code)))
