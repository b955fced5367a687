"""The kit: ready-made contracts that take parameters. They run outside the sandbox."""

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any

from pydantic import ValidationError
from pydantic_core import PydanticSerializationError, from_json, to_json

from envrig.core.errors import ContractError
from envrig.core.types import Tool
from envrig.core.wording import did_you_mean
from envrig.harness.kit.actions import StepBudget
from envrig.harness.kit.base import KitContract
from envrig.harness.kit.registry import KIT, kit_class, kit_names, register_kit
from envrig.harness.rules import Rules
from envrig.harness.spec import ContractSpec, as_tied

__all__ = [
    "KIT",
    "KitContract",
    "StepBudget",
    "changes_setup",
    "fixed_params",
    "from_kit",
    "register_kit",
    "shown_tools",
]


def fixed_params(name: str, params: Mapping[str, Any], dial: float) -> dict[str, Any]:
    """The parameters with each tied number fixed at `dial`."""
    fixed = dict(params)
    for key, value in params.items():
        if tied := as_tied(value):
            field = contract.model_fields.get(key) if (contract := kit_class(name)) else None
            fixed[key] = round(tied.at(dial)) if field and field.annotation is int else tied.at(dial)
    return fixed


def from_kit(name: str, params: Mapping[str, Any], dial: float) -> KitContract:
    if (contract := kit_class(name)) is None:
        known = kit_names()
        message = f"There is no kit contract {name!r:.80}.{did_you_mean(name, known)} The kit: {', '.join(known)}."
        raise ContractError(message, "invalid")
    try:
        return _validated(name, contract, to_json(fixed_params(name, params, dial)))
    except PydanticSerializationError as error:
        raise ContractError(f"kit contract {name}: its parameters are not plain data ({error}).", "invalid") from None


def changes_setup(name: str) -> bool:
    """Whether the kit contract changes the tools or the step budget, which no step's record shows."""
    contract = kit_class(name)
    return contract is not None and (contract is StepBudget or contract.show_tools is not Rules.show_tools)


def shown_tools(
    contracts: Iterable[ContractSpec], tools: Sequence[Tool], reply_tool: str | None, dial: float = 1.0
) -> tuple[Tool, ...]:
    """The tools as the agent sees them through these contracts, innermost first. An unknown kit changes nothing."""
    for contract in contracts:
        if contract.kit and kit_class(contract.kit):
            tools = from_kit(contract.kit, contract.params, dial).show_tools(tools, reply_tool)
    return tuple(tools)


@lru_cache(maxsize=1024)
def _validated(name: str, contract: type[KitContract], params: bytes) -> KitContract:
    fields = contract.model_fields
    try:
        return contract.model_validate(from_json(params))
    except ValidationError as error:
        faults = []
        for fault in error.errors()[:5]:
            key = str(fault["loc"][0]) if fault["loc"] else "params"
            if fault["type"] == "extra_forbidden":
                faults.append(f"there is no parameter `{key:.80}`.{did_you_mean(key, fields)}")
            elif fault["type"] == "missing":
                faults.append(f"`{key}` is missing.")
            else:
                faults.append(f"`{key}` is {fault['input']!r:.100}: {fault['msg'].removeprefix('Value error, ')}.")
        message = f"kit contract {name}: {' '.join(faults)} Its parameters: {', '.join(fields)}."
        raise ContractError(message, "invalid") from None
