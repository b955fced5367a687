"""The model in training as an envrig agent, which keeps each episode's tokens for the loss."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from envrig.agents.llm import ActionFormat, LlmAgent
from envrig.core.session import Session
from envrig.core.types import Tokens, Tool
from envrig.models.chat import Call, ContextFull, Message, Reply
from envrig.trl.sampler import Sampler
from envrig.trl.template import Template, schemas

NAME = "policy"


class Policy:
    """What the episodes that are played side by side share."""

    def __init__(self, trainer: Any, action_format: ActionFormat) -> None:
        self.action_format = action_format
        self.sampler = Sampler(trainer)
        self.template = Template(trainer, with_tools=action_format == "tools")
        contexts = (
            getattr(trainer.model.config.get_text_config(), "max_position_embeddings", None),
            trainer.args.vllm_max_model_length if trainer.args.use_vllm else None,
        )
        self._context: int = min(filter(None, contexts), default=2**31)
        self._completion: int = trainer.args.max_completion_length or self._context

    def room_after(self, prompt: Sequence[int]) -> int:
        """How many tokens an episode may add to its first prompt, observations included."""
        return min(self._completion, self._context - len(prompt))


class Transcript:
    """One episode as one sequence of tokens. To `LlmAgent` it is a chat model, so the prompts are those of `eval`."""

    name = NAME

    def __init__(self, policy: Policy) -> None:
        self.prompt: list[int] = []
        self.completion: list[int] = []
        self.sampled: list[int] = []
        """For each token of the completion, 1 if the model wrote it and 0 if it was shown it."""
        self.logprobs: list[float] = []
        self._policy = policy
        self._messages = 0
        self._tools: Sequence[Tool] = ()
        self._calls: tuple[Call, ...] = ()

    async def play(self, session: Session) -> None:
        await LlmAgent(self, self._policy.action_format)(session)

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
        """How tokens are drawn is for the trainer's settings alone to say."""
        template = self._policy.template
        if self.completion:
            shown = template.following(self.completion[-1], self._calls, self._news(messages, tools))
        else:
            self.prompt, shown = template.opening(messages, tools), []
        room = self._policy.room_after(self.prompt) - len(self.completion) - len(shown)
        prompt = self.prompt + self.completion + shown
        if room <= 0:
            raise ContextFull(f"{len(prompt):,} tokens leave no room for a reply.")
        sample = await self._policy.sampler.sample(prompt)
        ids = sample.ids[:room]
        self.completion += shown + ids
        self.sampled += [0] * len(shown) + [1] * len(ids)
        self.logprobs += [0.0] * len(shown) + (sample.logprobs or [0.0] * len(ids))[:room]
        reasoning, text, self._calls = template.read(ids, prompt, tools)
        self._messages, self._tools = len(messages) + 1, tools
        tokens = Tokens(NAME, len(prompt), len(sample.ids))
        message = {"role": "assistant", "content": text}
        return Reply(text, self._calls, reasoning, not template.is_whole(ids), tokens, message)

    async def close(self) -> None:
        """The trainer owns the model."""

    def _news(self, messages: Sequence[Message], tools: Sequence[Tool]) -> Sequence[Message]:
        """Templates list tools at the top, which is fixed by now, so a Chain's new ones follow the observation."""
        *news, last = messages[self._messages :]
        if tools != self._tools:
            listed = "\n".join(json.dumps(schema, ensure_ascii=False) for schema in schemas(tools))
            last = {**last, "content": f"{last['content']}\n\nFrom now on, these are the only tools:\n{listed}"}
        return [*news, last]
