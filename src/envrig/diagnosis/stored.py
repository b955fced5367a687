"""What a run's store tells the diagnosis."""

from typing import Any

from envrig.core.types import Action, as_action
from envrig.diagnosis.actions import Role
from envrig.diagnosis.profile import EnvProfile, roles_from, rules_from
from envrig.runtime.store import Store


def stored_references(store: Store) -> dict[str, list[Action]]:
    """The references that the rigger found, by task."""
    return {key.partition(" ")[2]: list(map(as_action, actions)) for key, actions in store.notes("reference").items()}


def stored_profile(store: Store) -> EnvProfile:
    """From the declarations of the run's environment. An older run stored no roles and no rules."""
    declared: dict[str, Any] = next((note for key, note in store.notes("run").items() if key.startswith("env ")), {})
    roles = {declared["reply_tool"]: Role.SPEAK} if declared.get("reply_tool") else {}
    rules = rules_from(declared.get("policy_rules", ()), "policy_rules")
    tools = tuple(name for name, *_ in declared.get("tools", ()))
    return EnvProfile(
        roles_from(declared.get("roles", {})) | roles,
        rules,
        tools=tools,
        judges_reads=declared.get("judges_reads", False),
    )
