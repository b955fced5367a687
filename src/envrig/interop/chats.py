"""An episode as a chat for supervised training, in the model agent's own wording."""

from typing import Any

from envrig.agents.llm.intents import ActionFormat
from envrig.agents.llm.transcript import FINISHED, Transcript, for_chat_template
from envrig.core.episode import History, Stop
from envrig.core.types import Observation
from envrig.interop.selection import Picked, schemas

FORMAT = 1
FORMAT_WITH_CONTEXT = 2
"""Of a row that holds a Stage's turns. A reader of format 1 would train on them."""


def chat(picked: Picked, form: ActionFormat) -> dict[str, Any] | None:
    """None if the agent never acted. A turn from which no action could be read is left out, with its answer."""
    episode = picked.episode
    turns = [(step.action, step.shown) for step in episode.steps if step.action]
    if not turns:
        return None
    history = episode.history or History(Observation(episode.first.text, episode.first.choices, goal=episode.goal))
    transcript = Transcript(form, lambda: (picked.tools, picked.reply_tool))
    transcript.start(history, episode.instructions, episode.max_steps)
    messages = transcript.messages
    for message in messages:
        if message["role"] == "assistant":
            message["weight"] = 0
    for number, (action, seen) in enumerate(turns, 1):
        transcript.add_turn(action, seen, f"call{number:05}")
    if episode.stop is Stop.AGENT and transcript.offer.form != "choice":
        messages.append({"role": "assistant", "content": FINISHED})
    tools = {"tools": schemas(picked.tools)} if form == "tools" else {}
    # A column that starts with nulls alone would get no type from `datasets`.
    facts = {**picked.facts, "harness": picked.facts["harness"] or ""}
    version = FORMAT_WITH_CONTEXT if history.turns else FORMAT
    return {"messages": for_chat_template(messages), **tools, "id": picked.id, **facts, "format": version}
