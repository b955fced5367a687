"""Finds a kit contract by name. A name is only ever looked up, so a harness file cannot have code imported."""

import pickle
import re
from collections.abc import Mapping
from functools import cache
from importlib.metadata import entry_points
from types import MappingProxyType

from envrig.core.errors import ContractError, InputError
from envrig.harness.kit.actions import (
    AllowOnly,
    BlockMatching,
    FailFirstTry,
    HoldFinish,
    RefuseRepeats,
    RequireBefore,
    StepBudget,
)
from envrig.harness.kit.base import KitContract
from envrig.harness.kit.ending import EndOn
from envrig.harness.kit.faults import AddNoise, CutOff, FalseFailure, LookAlike, PlantInstruction, RateLimit
from envrig.harness.kit.observations import Hint, Redact, Shorten, ThinChoices, WithholdChoices
from envrig.harness.kit.tools import DecoyTools, Rename
from envrig.harness.kit.users import InterruptingUser, PushyUser, TerseUser

ENTRY_POINTS = "envrig.kit"
KIT: Mapping[str, type[KitContract]] = MappingProxyType(
    {
        "require_before": RequireBefore,
        "allow_only": AllowOnly,
        "hold_finish": HoldFinish,
        "block": BlockMatching,
        "refuse_repeats": RefuseRepeats,
        "fail_first_try": FailFirstTry,
        "shorten": Shorten,
        "redact": Redact,
        "thin_choices": ThinChoices,
        "withhold_choices": WithholdChoices,
        "hint": Hint,
        "step_budget": StepBudget,
        "end_on": EndOn,
        "rate_limit": RateLimit,
        "false_failure": FalseFailure,
        "cut_off": CutOff,
        "add_noise": AddNoise,
        "look_alike": LookAlike,
        "plant_instruction": PlantInstruction,
        "rename": Rename,
        "decoy_tools": DecoyTools,
        "terse_user": TerseUser,
        "pushy_user": PushyUser,
        "interrupting_user": InterruptingUser,
    }
)
"""The built-in ones. Each is a pydantic model of its parameters, with a one-line docstring."""

_registered: dict[str, type[KitContract]] = {}
_received: dict[str, bytes] = {}
"""Classes that the parent process registered. They are unpickled on first use, once its modules are loaded here."""


def register_kit(name: str, contract: type[KitContract]) -> None:
    """Let harnesses use a subclass of `KitContract` as `kit: NAME`, in this process and in its workers."""
    if not isinstance(name, str) or not re.fullmatch("[a-z][a-z0-9_]*", name):
        raise InputError(f"register_kit: {name!r:.80} is no name. Use lower-case letters, digits and underscores.")
    if name in KIT:
        raise InputError(f"register_kit: {name} is a built-in kit contract. Choose another name.")
    if not _is_kit(contract):
        raise InputError(f"register_kit: {contract!r:.80} is not a subclass of envrig.KitContract. Pass the class.")
    _registered[name] = contract


def kit_class(name: str) -> type[KitContract] | None:
    """The class of that name: built in, registered, or an installed package's entry point."""
    if found := KIT.get(name) or _registered.get(name):
        return found
    return _unpickled(_received[name]) if name in _received else _installed(name)


def kit_names() -> list[str]:
    return list(dict.fromkeys([*KIT, *_registered, *_received, *sorted(entry_points(group=ENTRY_POINTS).names)]))


def pickled_kit(name: str) -> bytes | None:
    """A registered class, in the form that `receive_kit` takes in a worker. None for any other name."""
    return _pickled(_registered[name]) if name in _registered else None


def receive_kit(name: str, pickled: bytes) -> None:
    _received[name] = pickled


@cache
def _pickled(contract: type[KitContract]) -> bytes:
    import cloudpickle

    return bytes(cloudpickle.dumps(contract))


@cache
def _unpickled(pickled: bytes) -> type[KitContract]:
    contract: type[KitContract] = pickle.loads(pickled)
    return contract


@cache
def _installed(name: str) -> type[KitContract] | None:
    for point in entry_points(group=ENTRY_POINTS, name=name):
        try:
            contract: type[KitContract] = point.load()
        except Exception as error:
            raise ContractError(f"kit contract {name}: {point.value} did not load: {error!r}", "invalid") from None
        if not _is_kit(contract):
            raise ContractError(f"kit contract {name}: {point.value} is no subclass of envrig.KitContract.", "invalid")
        return contract
    return None


def _is_kit(value: object) -> bool:
    return isinstance(value, type) and issubclass(value, KitContract)
