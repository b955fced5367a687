"""The model agent's loop: show the observation, ask the model, and carry out its reply."""

from dataclasses import dataclass

from envrig.agents.llm.conversation import Conversation
from envrig.agents.llm.intents import ACTION_FORMATS, Finished, PlainText, Unreadable, intent_of
from envrig.agents.llm.intents import ActionFormat as ActionFormat
from envrig.agents.llm.templates import note
from envrig.core.args import arg
from envrig.core.episode import InvalidTurn
from envrig.core.errors import InputError
from envrig.core.session import Session
from envrig.core.types import Action
from envrig.models.chat import Call, ContextFull, Model, Reply
from envrig.models.lookup import cut_off_warning


@dataclass(frozen=True, slots=True)
class LlmAgent:
    """A chat model as an agent. It plays any number of episodes at once. The caller closes the model."""

    model: Model
    action_format: ActionFormat = "tools"

    def __post_init__(self) -> None:
        if self.action_format not in ACTION_FORMATS:
            raise InputError(
                f"{arg('action_format')} is one of {', '.join(ACTION_FORMATS)}, not {self.action_format!r}."
            )

    async def __call__(self, session: Session) -> None:
        conversation = Conversation(self.model, self.action_format, session)
        reminded = called = False
        while not session.done:
            try:
                reply = await conversation.ask()
            except ContextFull as error:
                if not session.steps_taken:
                    session.warn(note("no_room", error))
                session.stop(context_full=True)
                return
            if reply.declined:
                session.stop(declined=reply.declined)
                return
            if reply.cut_off or any(call.cut_off for call in reply.calls):
                session.warn(cut_off_warning(self.model))
            if reply.calls:
                await _run_calls(reply.calls, session, conversation)
                reminded, called = False, True
            else:
                if reminded and not called and conversation.offer.form == "tools":
                    session.warn(note("no_calls_warning"))
                reminded = await _act_on_text(reply, session, conversation, reminded)
                conversation.show(session.observation)


async def _run_calls(calls: tuple[Call, ...], session: Session, conversation: Conversation) -> None:
    new_leg = False
    for number, call in enumerate(calls, 1):
        if session.done or new_leg:
            conversation.skip(call.id)
            continue
        if call.problem:
            seen = await session.invalid_turn(
                InvalidTurn.CUT_OFF if call.cut_off else InvalidTurn.FORMAT, note("bad_call", call)
            )
        else:
            seen = await session.step(Action(call.name, call.args))
        new_leg = seen.goal is not None
        conversation.show(seen, call.id, last=new_leg or number == len(calls))


async def _act_on_text(reply: Reply, session: Session, conversation: Conversation, reminded: bool) -> bool:
    """Returns whether the model was just reminded to act. Another reply without an action then ends the task."""
    match intent_of(reply, conversation.offer):
        case Action() as action:
            await session.step(action)
        case Unreadable(slip, message, warning):
            if warning:
                session.warn(warning)
            await session.invalid_turn(slip, message)
        case PlainText(text) if text and session.reply_tool:
            await session.reply(text)
        case PlainText() if not reminded:
            await session.invalid_turn(InvalidTurn.FORMAT, note("no_action", conversation.offer))
            return True
        case Finished(text) if text and session.reply_tool:
            if (await session.reply(text)).goal is None and not session.done:
                await session.finish()
        case _:  # returning would start a Chain's next leg with an empty history
            await session.finish()
    return False
