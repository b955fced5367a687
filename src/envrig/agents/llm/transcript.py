"""The messages of one episode. Playing and exporting share this, so that training data is worded as play is."""

import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from envrig.agents.llm.intents import ActionFormat, Offer
from envrig.agents.llm.templates import note, render
from envrig.core.episode import History
from envrig.core.types import NEXT_LEG, Action, Observation, Tool, as_action, command_of

FINISHED = "<finished/>"


class Transcript:
    """Messages of Chat Completions. They only grow at the end, so that a server can reuse its cache."""

    def __init__(self, action_format: ActionFormat, tools: Callable[[], tuple[Sequence[Tool], str | None]]) -> None:
        """`tools` gives the tools and the reply tool as they are at that moment."""
        self._format = action_format
        self._tools = tools
        self.messages: list[dict[str, Any]] = []
        self.offer = self._offer(Observation(""))
        """What the model was last told about how to act."""

    def start(self, history: History, instructions: str, max_steps: int | None, skills: Sequence[str] = ()) -> None:
        """Add the system prompt, the goal, and any turns that a Stage took for the agent."""
        opening = history.opening
        self.offer = offer = self._offer(opening)
        system = render("system", offer=offer, instructions=instructions, max_steps=max_steps, skills=skills)
        first = render("turn", goal=opening.goal, text=opening.text, offer=offer, listing=True)
        self.messages += [{"role": "system", "content": system}, {"role": "user", "content": first}]
        for number, (action, seen) in enumerate(history.turns, 1):
            self.add_turn(action, seen, f"past{number:05}")  # Mistral takes only ids of nine letters and digits

    def add_turn(self, action: Action, seen: Observation, call_id: str) -> None:
        """Add an action, written as the model is asked to write it, and its answer."""
        text = self._as_text(action)
        message: dict[str, Any] = {"role": "assistant", "content": text}
        if text is None:
            function = {"name": action.tool, "arguments": json.dumps(action.args, ensure_ascii=False)}
            message["tool_calls"] = [{"id": call_id, "type": "function", "function": function}]
        self.messages.append(message)
        self.show(seen, call_id if text is None else None)

    def show(self, seen: Observation, call_id: str | None = None, last: bool = True) -> None:
        """Add an observation. Among the results of several calls, only the `last` says how to go on."""
        before, now = self.offer, self._offer(seen) if last else self.offer
        self.offer = now
        rules = (before.form, before.can_reply) != (now.form, now.can_reply) or (
            now.form == "text" and before.tools != now.tools
        )
        listing = list(before.choices) != list(now.choices)
        text = render("turn", goal=seen.goal, text=seen.text, offer=now, rules=rules, listing=listing, later=last)
        self._add(text, call_id)

    def skip(self, call_id: str) -> None:
        """Answer a call that was not run."""
        self._add(note("skipped"), call_id)

    def _add(self, text: str, call_id: str | None) -> None:
        role = {"role": "user"} if call_id is None else {"role": "tool", "tool_call_id": call_id}
        self.messages.append({**role, "content": text})

    def _offer(self, seen: Observation) -> Offer:
        tools, reply_tool = self._tools()
        choices = {str(choice): as_action(choice) for choice in seen.choices or ()}
        form = "text" if self._format == "choice" and not choices else self._format
        return Offer(form, tuple(tools), choices, reply_tool is not None)

    def _as_text(self, action: Action) -> str | None:
        """None if the action is written as a tool call."""
        if action == NEXT_LEG:
            return FINISHED
        if self.offer.form == "choice":
            return json.dumps(str(action), ensure_ascii=False)
        if action.tool == self._tools()[1] and len(action.args) == 1 and (said := str(*action.args.values())).strip():
            return said
        if self.offer.form == "text":
            call = json.dumps({"tool": action.tool, "args": action.args}, ensure_ascii=False)
            return f"<action>{(self.offer.commands and command_of(action)) or call}</action>"
        return None


def for_chat_template(messages: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """As Hugging Face's chat templates take them: arguments as objects, and the tool's name beside its result."""
    converted: list[dict[str, Any]] = []
    names: dict[str, str] = {}
    for message in messages:
        new = {**message, "content": message["content"] or ""}
        if calls := message.get("tool_calls"):
            names = {call["id"]: call["function"]["name"] for call in calls}
            functions = ({**c["function"], "arguments": json.loads(c["function"]["arguments"])} for c in calls)
            new["tool_calls"] = [{**call, "function": f} for call, f in zip(calls, functions, strict=True)]
        elif message["role"] == "tool":
            call_id = message["tool_call_id"]
            new = {"role": "tool", "content": new["content"], "name": names[call_id], "tool_call_id": call_id}
        converted.append(new)
    return converted
