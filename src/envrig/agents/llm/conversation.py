"""One episode's exchange with the model."""

from dataclasses import replace

from envrig.agents.llm.intents import ActionFormat, Offer, without_later_calls
from envrig.agents.llm.templates import note
from envrig.agents.llm.transcript import Transcript
from envrig.core.episode import History
from envrig.core.rates import seed_of
from envrig.core.session import Session
from envrig.models.chat import Model, Reply

_SMALLEST_CONTEXT = 1024


class Conversation(Transcript):
    """A transcript whose assistant messages come from a model."""

    def __init__(self, model: Model, action_format: ActionFormat, session: Session) -> None:
        super().__init__(action_format, lambda: (session.tools, session.reply_tool))
        self._model = model
        self._session = session
        self._last: tuple[Offer, int] | None = None
        self._holds_reasoning = False
        # An agent that is handed an episode in mid-play starts from the latest observation.
        history = History(replace(session.observation, goal=session.goal)) if session.steps_taken else session.history
        self.start(history, session.instructions, session.steps_left, session.skills)

    async def ask(self) -> Reply:
        offer = self.offer
        reply: Reply = await self._session.call_model(
            self._model,
            self.messages,
            tools=offer.tools if offer.form == "tools" else (),
            choices=list(offer.choices) if offer.form == "choice" else None,
            seed=seed_of(self._session.seed, len(self.messages)),
        )
        if reply.tokens.input:
            if self._was_cut(reply.tokens.input):
                self._session.warn(note("cut_prompt_warning", self._model.name))
            self._last = offer, reply.tokens.input
        self._holds_reasoning |= bool(reply.reasoning and reply.calls)
        message = dict(reply.message)
        if offer.form == "text" and not reply.cut_off and isinstance(message.get("content"), str):
            # A model that sees calls which were never run takes them for done, and writes more of them.
            message["content"] = without_later_calls(message["content"])
        self.messages.append(message)
        return reply

    def _was_cut(self, prompt_tokens: int) -> bool:
        """Whether the server seems to truncate prompts: the token count stopped growing for no other reason."""
        if self._last is None:
            return False
        offer, earlier = self._last
        if prompt_tokens > earlier or prompt_tokens == earlier < _SMALLEST_CONTEXT:
            return False
        # Tools count as prompt, as does a schema of choices on hosted APIs; templates drop reasoning at a user's turn.
        fewer_choices = offer.form == "choice" and 2 * len("".join(self.offer.choices)) < len("".join(offer.choices))
        dropped_reasoning = self._holds_reasoning and self.messages[-1]["role"] == "user"
        return not (offer.tools != self.offer.tools or fewer_choices or dropped_reasoning)
