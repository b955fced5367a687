"""One episode's history. It only grows at the end, so that a server can reuse its cache."""

from envrig.agents.llm.intents import ActionFormat, Offer
from envrig.agents.llm.templates import note, render
from envrig.core.rates import seed_of
from envrig.core.session import Session
from envrig.core.types import Observation, as_action
from envrig.models.chat import Call, Message, Model, Reply

_SMALLEST_CONTEXT = 1024


class Conversation:
    def __init__(self, model: Model, action_format: ActionFormat, session: Session) -> None:
        self._model = model
        self._format = action_format
        self._session = session
        self.offer = self._offer(session.observation)
        """What the model was last told about how to act."""
        system = render("system", offer=self.offer, skills=session.skills)
        first = render("turn", goal=session.goal, text=session.observation.text, offer=self.offer, listing=True)
        self._messages: list[Message] = [{"role": "system", "content": system}, {"role": "user", "content": first}]
        self._last: tuple[Offer, int] | None = None
        self._holds_reasoning = False

    async def ask(self) -> Reply:
        offer = self.offer
        reply = await self._model.complete(
            self._messages,
            tools=offer.tools if offer.form == "tools" else (),
            choices=list(offer.choices) if offer.form == "choice" else None,
            seed=seed_of(self._session.seed, len(self._messages)),
        )
        used = reply.tokens
        self._session.report_tokens(
            used.model, used.input, used.output, cached=used.cached, cache_written=used.cache_written
        )
        if reply.tokens.input:
            if self._was_cut(reply.tokens.input):
                self._session.warn(note("cut_prompt_warning", self._model.name))
            self._last = offer, reply.tokens.input
        self._holds_reasoning |= bool(reply.reasoning and reply.calls)
        self._messages.append(reply.message)
        return reply

    def show(self, seen: Observation, call: Call | None = None, last: bool = True) -> None:
        """Add an observation. Among the results of several calls, only the `last` says how to go on."""
        before, now = self.offer, self._offer(seen) if last else self.offer
        self.offer = now
        rules = (before.form, before.talks) != (now.form, now.talks) or (
            now.form == "text" and before.tools != now.tools
        )
        listing = list(before.choices) != list(now.choices)
        text = render("turn", goal=seen.goal, text=seen.text, offer=now, rules=rules, listing=listing, later=last)
        self._add(text, call)

    def skip(self, call: Call) -> None:
        self._add(note("skipped"), call)

    def _add(self, text: str, call: Call | None) -> None:
        role = {"role": "user"} if call is None else {"role": "tool", "tool_call_id": call.id}
        self._messages.append({**role, "content": text})

    def _offer(self, seen: Observation) -> Offer:
        choices = {str(choice): as_action(choice) for choice in seen.choices or ()}
        form = "text" if self._format == "choice" and not choices else self._format
        return Offer(form, tuple(self._session.tools), choices, self._session.reply_tool is not None)

    def _was_cut(self, prompt_tokens: int) -> bool:
        """Whether the prompt stopped growing for no reason but a server that cuts it."""
        if self._last is None:
            return False
        offer, earlier = self._last
        if prompt_tokens > earlier or prompt_tokens == earlier < _SMALLEST_CONTEXT:
            return False
        # Tools count as prompt, as does a schema of choices on hosted APIs; templates drop reasoning at a user's turn.
        fewer_choices = offer.form == "choice" and 2 * len("".join(self.offer.choices)) < len("".join(offer.choices))
        dropped_reasoning = self._holds_reasoning and self._messages[-1]["role"] == "user"
        return not (offer.tools != self.offer.tools or fewer_choices or dropped_reasoning)
