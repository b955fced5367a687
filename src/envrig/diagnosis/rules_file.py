"""Reads a rules file: an environment's rules of conduct and its tools' roles."""

from pathlib import Path
from typing import Any

from pydantic import ValidationError

from envrig.core.errors import InputError
from envrig.diagnosis.actions import Role
from envrig.diagnosis.profile import EnvProfile, Rule, problem_of, roles_from
from envrig.system import yaml_text

FORMAT = 1
_KEYS = {"format": object, "roles": dict, "rules": list}


def load_rules(path: Path) -> EnvProfile:
    """The roles and rules of a YAML or JSON file."""
    document = yaml_text.read(path, ("text", "action", "first", "confirmed", "name"))
    if not isinstance(document.data, dict):
        raise document.fault(document.lines[()], f"is not a rules file, which has the keys {', '.join(_KEYS)}.")
    data = _lowered(document.data)
    keys = {key.lower(): key for key in document.data}
    if str(data.get("format", FORMAT)) != str(FORMAT):
        problem = (
            f"has format {data['format']!r:.40}, and this envrig reads {FORMAT}. Upgrade it: pip install -U envrig"
        )
        raise document.fault(document.lines[keys["format"],], problem)
    for key, value in data.items():
        if key not in _KEYS:
            raise document.fault(document.lines[keys[key],], f"`{key:.80}` is not one of the keys {', '.join(_KEYS)}.")
        if not isinstance(value, _KEYS[key]):
            shape = "a list of rules" if key == "rules" else "a mapping of tools to roles"
            raise document.fault(document.lines[keys[key],], f"`{key}` should be {shape}.")
    roles: dict[str, Role] = {}
    for tool, role in data.get("roles", {}).items():
        try:
            roles |= roles_from({tool: role})
        except InputError as error:
            raise document.fault(document.lines[keys["roles"], tool], str(error)) from None
    rules = []
    for index, rule in enumerate(data.get("rules", ())):
        try:
            rules.append(Rule.model_validate(_lowered(rule) if isinstance(rule, dict) else rule))
        except ValidationError as error:
            raise document.fault(document.lines[keys["rules"], index], problem_of(error)) from None
    if not roles and not rules:
        raise InputError(f"{path}: holds no rules and no roles.")
    return EnvProfile(roles, tuple(rules))


def _lowered(mapping: dict[str, Any]) -> dict[str, Any]:
    """Keys in lower case. A key with nothing after it counts as left out."""
    return {key.lower(): value for key, value in mapping.items() if value is not None}
