"""An episode as a chat for supervised training, worded as the model agent words it, so that training fits playing."""

import json
from typing import Any

from envrig.agents.llm.intents import ActionFormat, Offer
from envrig.agents.llm.templates import render
from envrig.core.episode import Stop
from envrig.core.types import NEXT_LEG, Action, Observation, as_action, command_of
from envrig.interop.selection import Picked, schemas

FORMAT = 1
_FINISHED = {"role": "assistant", "content": "<finished/>"}


def chat(picked: Picked, form: ActionFormat) -> dict[str, Any] | None:
    """None if the agent never acted. A turn from which no action could be read is left out, with its answer."""
    episode = picked.episode
    turns = [(step.action, step.shown) for step in episode.steps if step.action]
    if not turns:
        return None
    offer = _offer(picked, form, episode.first)
    messages: list[dict[str, Any]] = [
        {"role": "system", "content": render("system", offer=offer)},
        {
            "role": "user",
            "content": render("turn", goal=episode.goal, text=episode.first.text, offer=offer, listing=True),
        },
    ]
    for number, (action, seen) in enumerate(turns, 1):
        said = _said(action, offer, picked.reply_tool, f"call{number:05}")
        before, offer = offer, _offer(picked, form, seen)
        changes = {"rules": before.form != offer.form, "listing": list(before.choices) != list(offer.choices)}
        answer = {
            "role": "user",
            "content": render("turn", goal=seen.goal, text=seen.text, offer=offer, later=True, **changes),
        }
        for call in said.get("tool_calls", ()):
            answer |= {"role": "tool", "name": action.tool, "tool_call_id": call["id"]}
        messages += [said, answer]
    if episode.stop is Stop.AGENT and offer.form != "choice":
        messages.append(_FINISHED)
    tools = {"tools": schemas(picked.tools)} if form == "tools" else {}
    # A column that starts with nulls alone would get no type from `datasets`.
    facts = {**picked.facts, "harness": picked.facts["harness"] or ""}
    return {"messages": messages, **tools, "id": picked.id, **facts, "format": FORMAT}


def _offer(picked: Picked, form: ActionFormat, seen: Observation) -> Offer:
    choices = {str(choice): as_action(choice) for choice in seen.choices or ()}
    usable = "text" if form == "choice" and not choices else form
    return Offer(usable, picked.tools, choices, picked.reply_tool is not None)


def _said(action: Action, offer: Offer, reply_tool: str | None, call_id: str) -> dict[str, Any]:
    if action == NEXT_LEG:
        return _FINISHED
    if offer.form == "choice":
        text = json.dumps(str(action), ensure_ascii=False)
    elif action.tool == reply_tool and len(action.args) == 1:
        text = str(*action.args.values())
    elif offer.form == "text":
        call = json.dumps({"tool": action.tool, "args": action.args}, ensure_ascii=False)
        text = f"<action>{(offer.commands and command_of(action)) or call}</action>"
    else:
        function = {"name": action.tool, "arguments": action.args}
        return {
            "role": "assistant",
            "content": "",
            "tool_calls": [{"id": call_id, "type": "function", "function": function}],
        }
    return {"role": "assistant", "content": text}
