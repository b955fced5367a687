"""One episode's tokens, and which of them the model wrote."""

import json
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from envrig.agents.llm import ActionFormat, LlmAgent
from envrig.core.session import Session
from envrig.core.types import Tokens, Tool
from envrig.interop.tokens.template import Template, schemas
from envrig.models.chat import Call, ContextFull, Message, Reply

NAME = "policy"
"""What records call the model in training."""


class Sample(NamedTuple):
    """The tokens of one reply, and their log-probabilities if the backend gives them."""

    ids: list[int]
    logprobs: list[float] | None


class Parsed(NamedTuple):
    reasoning: str
    text: str
    calls: tuple[Call, ...] = ()


class TokenTranscript(ABC):
    """One episode as one sequence of tokens. To `LlmAgent` it is a chat model, so the prompts are those of `eval`.

    The `prompt` is all that comes before the model's first reply, which includes the turns that a Stage took.
    """

    name = NAME

    def __init__(self, template: Template, action_format: ActionFormat) -> None:
        self.action_format = action_format
        self.prompt: list[int] = []
        self.completion: list[int] = []
        self.sampled: list[int] = []
        """For each token of the completion, 1 if it belongs in the loss and 0 if the model was only shown it."""
        self.logprobs: list[float] = []
        self._template = template
        self._messages = 0
        self._tools: Sequence[Tool] = ()
        self._calls: tuple[Call, ...] = ()

    async def play(self, session: Session) -> None:
        await LlmAgent(self, self.action_format)(session)

    async def complete(
        self,
        messages: Sequence[Message],
        *,
        tools: Sequence[Tool] = (),
        schema: Mapping[str, Any] | None = None,
        choices: Sequence[str] | None = None,
        seed: int | None = None,
        max_tokens: int | None = None,
        temperature: float | None = None,
    ) -> Reply:
        """Sample the next reply. Only the trainer's settings decide how, so the last three arguments are ignored."""
        template = self._template
        if self.completion:
            shown = template.following(self.completion[-1], self._calls, self._new_messages(messages, tools))
        else:
            self.prompt, shown = template.opening(messages, tools), []
        room = self._room() - len(self.completion) - len(shown)
        prompt = self.prompt + self.completion + shown
        if room <= 0:
            raise ContextFull(f"{len(prompt):,} tokens leave no room for a reply.")
        sample = await self._sample(prompt, room, choices)
        ids = sample.ids[:room]
        self.completion += shown + ids
        self.sampled += [0] * len(shown) + [1] * len(ids)
        self.logprobs += [0.0] * len(shown) + (sample.logprobs or [0.0] * len(ids))[:room]
        reasoning, text, self._calls = await self._parse(ids, prompt, tools)
        self._messages, self._tools = len(messages) + 1, tools
        tokens = Tokens(NAME, len(prompt), len(sample.ids))
        message = {"role": "assistant", "content": text}
        return Reply(text, self._calls, reasoning, not template.is_whole(ids), tokens, message)

    async def close(self) -> None:  # noqa: B027
        """Nothing to close: the trainer owns the model."""

    @abstractmethod
    def _room(self) -> int:
        """How many tokens the episode may add to its `prompt`, observations included."""

    @abstractmethod
    async def _sample(self, prompt: list[int], room: int, choices: Sequence[str] | None) -> Sample:
        """Generate one reply. Tokens past `room` are dropped."""

    @abstractmethod
    async def _parse(self, reply: list[int], prompt: list[int], tools: Sequence[Tool]) -> Parsed:
        """Read the reply that has just been added to the completion."""

    def _new_messages(self, messages: Sequence[Message], tools: Sequence[Tool]) -> Sequence[Message]:
        """The messages since the last reply. The prompt's list of tools is fixed, so a Chain's new ones go here."""
        *earlier, last = messages[self._messages :]
        if tools != self._tools:
            listed = "\n".join(json.dumps(schema, ensure_ascii=False) for schema in schemas(tools))
            last = {**last, "content": f"{last['content']}\n\nFrom now on, these are the only tools:\n{listed}"}
        return [*earlier, last]
