"""`--model-option`: which options reach which model, and which are allowed."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

from envrig.core.args import arg
from envrig.core.errors import InputError
from envrig.models.client import CAP_FIELDS
from envrig.models.endpoints import Spec

ROLES = ("agent", "designer", "prover", "inducer", "author", "judge", "solver")
_TRANSPORT = ("max_retries", "timeout", "stream", "api")
_OURS = ("model", "messages", "input", "system", "tools", "n", "seed")


def options_for(options: Mapping[str, Any], spec: Spec, role: str | None) -> dict[str, Any]:
    """The options that apply to one model in one role.

    A key may be written SCOPE:KEY. A model's scope wins over a role's, that over a provider's, and that over none.
    """
    chosen: dict[str, Any] = {}
    for scope in ("", spec.provider, role, spec.model, spec.name):
        for key, value in options.items():
            if scope is not None and scope_of(key) == scope.lower():
                name = key.rpartition(":")[2].strip()
                if name in CAP_FIELDS:
                    chosen = {other: kept for other, kept in chosen.items() if other not in CAP_FIELDS}
                chosen[name] = value
    return chosen


def options_to_store(options: Mapping[str, Any]) -> dict[str, Any]:
    """The options that a resumed run must repeat: all but those that only say how a request travels."""
    return {key: value for key, value in options.items() if key.rpartition(":")[2] not in _TRANSPORT}


def options_of_agent(options: Mapping[str, Any]) -> dict[str, Any]:
    """Without the options for other roles than the agent."""
    return {key: value for key, value in options.items() if scope_of(key) == "agent" or scope_of(key) not in ROLES}


def scope_of(key: str) -> str:
    return key.rpartition(":")[0].strip().lower()


def check_scopes(options: Iterable[str], specs: Collection[Spec]) -> None:
    """Refuse a scope that is no role and names none of a run's models, since its option would do nothing."""
    known = {"", *ROLES, *(name.lower() for spec in specs for name in (spec.provider, spec.model, spec.name))}
    for key in options:
        if scope_of(key) not in known:
            shown = key.partition("://")[0] + "://…" if "://" in key else key
            raise InputError(
                f"{arg('model_options', key=shown)}: the part before the colon is no role, provider or model of this "
                f"run. Choose from {', '.join([*ROLES, *dict.fromkeys(spec.name for spec in specs)])}."
            )


def check_options(options: Mapping[str, Any]) -> None:
    """Refuse an option that envrig sets itself, or a value that it cannot use."""
    for name, value in options.items():
        if name in _OURS and not (name == "seed" and value is None):
            raise InputError(f"envrig sets the request's {name!r} itself. Leave it out of {arg('model_options')}.")
        if name.lower() in ("api_key", "base_url"):
            raise InputError(
                f"{arg('model_options')} takes no {name}. Keys come from the environment, addresses from NAME@URL."
            )
        if wanted := _wanted(name, value):
            raise InputError(f"{arg('model_options', key=name)} takes {wanted}, not {value!r}.")


def _wanted(name: str, value: Any) -> str | None:
    """What the option takes, if the value is something else."""
    if name == "max_retries" and (type(value) is not int or value < 0):
        return "a whole number from 0 up"
    if name == "timeout" and (type(value) not in (int, float) or not value > 0):
        return "a number of seconds above 0"
    if name == "stream" and not isinstance(value, bool | None):
        return "true or false"
    if name == "api" and value not in ("chat", "responses"):
        return "chat or responses"
    if name in CAP_FIELDS and value is not None and type(value) is not int:
        return "a whole number"
    return None
