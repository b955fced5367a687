"""Ready contracts with parameters. They run natively, outside the sandbox."""

from collections.abc import Mapping
from functools import lru_cache
from types import MappingProxyType
from typing import Any

from pydantic import ValidationError
from pydantic_core import PydanticSerializationError, from_json, to_json

from envrig.core.errors import ContractError
from envrig.harness.kit.actions import BlockMatching, FailFirstTry, RefuseRepeats, RequireBefore, StepBudget
from envrig.harness.kit.base import Kit
from envrig.harness.kit.observations import Hint, Redact, Shorten, ThinChoices, WithholdChoices
from envrig.harness.spec import as_tied
from envrig.harness.wording import did_you_mean

__all__ = ["KIT", "StepBudget", "fixed_params", "from_kit"]

KIT: Mapping[str, type[Kit]] = MappingProxyType(
    {
        "require_before": RequireBefore,
        "block": BlockMatching,
        "refuse_repeats": RefuseRepeats,
        "fail_first_try": FailFirstTry,
        "shorten": Shorten,
        "redact": Redact,
        "thin_choices": ThinChoices,
        "withhold_choices": WithholdChoices,
        "hint": Hint,
        "step_budget": StepBudget,
    }
)
"""Each is a pydantic model of its parameters, with a one-line docstring."""


def fixed_params(name: str, params: Mapping[str, Any], dial: float) -> dict[str, Any]:
    """The parameters with each tied number fixed at `dial`."""
    fixed = dict(params)
    for key, value in params.items():
        if tied := as_tied(value):
            field = KIT[name].model_fields.get(key) if name in KIT else None
            fixed[key] = round(tied.at(dial)) if field and field.annotation is int else tied.at(dial)
    return fixed


def from_kit(name: str, params: Mapping[str, Any], dial: float) -> Kit:
    if name not in KIT:
        message = f"There is no kit contract {name!r:.80}.{did_you_mean(name, KIT)} The kit: {', '.join(KIT)}."
        raise ContractError(message, "invalid")
    try:
        return _made(name, to_json(fixed_params(name, params, dial)))
    except PydanticSerializationError as error:
        raise ContractError(f"kit contract {name}: its parameters are not plain data ({error}).", "invalid") from None


@lru_cache(maxsize=1024)
def _made(name: str, params: bytes) -> Kit:
    fields = KIT[name].model_fields
    try:
        return KIT[name].model_validate(from_json(params))
    except ValidationError as error:
        faults = []
        for fault in error.errors()[:5]:
            key = str(fault["loc"][0])
            if fault["type"] == "extra_forbidden":
                faults.append(f"there is no parameter `{key:.80}`.{did_you_mean(key, fields)}")
            elif fault["type"] == "missing":
                faults.append(f"`{key}` is missing.")
            else:
                faults.append(f"`{key}` is {fault['input']!r:.100}: {fault['msg'].removeprefix('Value error, ')}.")
        message = f"kit contract {name}: {' '.join(faults)} Its parameters: {', '.join(fields)}."
        raise ContractError(message, "invalid") from None
