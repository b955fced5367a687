"""The simulated customer: a script, or a model that puts the script in its own words."""

import os
from collections.abc import Callable

from tickets import Ticket

_ROLE = (
    "You are a customer writing to a shop's support desk. Answer the agent's message in one or two sentences of your "
    "own. Say this and nothing more, keeping every item, number and address as it is: {line}"
)


def scripted_line(ticket: Ticket, heard: str, met: list[bool]) -> str:
    """What the customer has to say. `met` tells which of their requests have been met."""
    if "postcode" in heard.lower():
        return f"My postcode is {ticket.postcode}."
    if not met[0]:
        return f"That is not sorted out yet. {ticket.requests[0].words}"
    if not met[1] and not ticket.together:
        return f"Thanks. One more thing. {ticket.requests[1].words}"
    return "Thank you."


class Voice:
    """A model behind OpenAI's API, or behind any server that speaks it at `url`."""

    def __init__(self, model: str, url: str | None, report_tokens: Callable[[str, int | None, int | None], None]):
        from openai import OpenAI

        self.client = OpenAI(base_url=url, api_key=os.environ.get("ENVRIG_API_KEY", "none")) if url else OpenAI()
        self.model = model
        self.report_tokens = report_tokens

    def say(self, line: str, heard: str) -> str:
        messages = [{"role": "system", "content": _ROLE.format(line=line)}, {"role": "user", "content": heard}]
        answer = self.client.chat.completions.create(model=self.model, messages=messages)
        usage = answer.usage
        self.report_tokens(self.model, usage and usage.prompt_tokens, usage and usage.completion_tokens)
        return answer.choices[0].message.content or line
