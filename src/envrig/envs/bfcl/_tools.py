"""BFCL's tool descriptions as envrig's tools."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from envrig.core.types import Action, Tool, ToolRole

REPLY = Tool(
    "reply",
    "Answer the user, or ask for what is missing. This ends your turn, and the user speaks next.",
    {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]},
    "speak",
)

_WRITES_BY_CLASS = {
    # The checker ignores the working directory, but `cd` decides what the calls after it change.
    "GorillaFileSystem": "cd cp echo mkdir mv rm rmdir touch",
    "MessageAPI": "add_contact delete_message message_login send_message",
    "TicketAPI": "close_ticket create_ticket edit_ticket logout resolve_ticket ticket_login",
    "TradingBot": "add_to_watchlist cancel_order fund_account place_order remove_stock_from_watchlist trading_login "
    "trading_logout withdraw_funds",
    "TravelAPI": "authenticate_travel book_flight cancel_booking purchase_insurance register_credit_card "
    "set_budget_limit",
    "TwitterAPI": "authenticate_twitter comment follow_user mention post_tweet retweet unfollow_user",
    "VehicleControlAPI": "activateParkingBrake adjustClimateControl fillFuelTank lockDoors pressBrakePedal "
    "releaseBrakePedal setCruiseControl setHeadlights set_navigation startEngine",
}
WRITES = frozenset(name for names in _WRITES_BY_CLASS.values() for name in names.split())
"""The tools whose code can change the state that the checker compares. All others only read."""

_JSON_TYPES = {"dict": "object", "float": "number"}


def as_tool(description: Mapping[str, Any]) -> Tool:
    name = description["name"]
    role: ToolRole = "write" if name in WRITES else "read"
    return Tool(name, description["description"], _json_schema(description["parameters"]), role, returns_json=True)


def accepting(tool: Tool, calls: Iterable[Action]) -> Tool:
    """The tool, with the type "string" for each integer parameter to which one of the calls gives a string."""
    properties = tool.parameters["properties"]
    retyped = {
        name: {**properties[name], "type": "string"}
        for call in calls
        if call.tool == tool.name
        for name, value in call.args.items()
        if isinstance(value, str) and properties[name]["type"] == "integer"
    }
    return replace(tool, parameters={**tool.parameters, "properties": properties | retyped}) if retyped else tool


def _json_schema(schema: Mapping[str, Any]) -> dict[str, Any]:
    converted = {**schema, "type": _JSON_TYPES.get(schema["type"], schema["type"])}
    if "properties" in schema:
        converted["properties"] = {name: _json_schema(inner) for name, inner in schema["properties"].items()}
    if "items" in schema:
        converted["items"] = _json_schema(schema["items"])
    return converted
