"""The loop: show, ask, act."""

from dataclasses import dataclass

from envrig.agents.llm.conversation import Conversation
from envrig.agents.llm.intents import ACTION_FORMATS, Finished, Plain, Slipped, intent_of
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
    """Plays any number of episodes at once. Whoever opened the model closes it."""

    model: Model
    action_format: ActionFormat = "tools"

    def __post_init__(self) -> None:
        if self.action_format not in ACTION_FORMATS:
            raise InputError(
                f"{arg('action_format')} is one of {', '.join(ACTION_FORMATS)}, not {self.action_format!r}."
            )

    async def __call__(self, session: Session) -> None:
        talk = Conversation(self.model, self.action_format, session)
        reminded = False
        while not session.done:
            try:
                reply = await talk.ask()
            except ContextFull as error:
                if not session.steps_taken:
                    session.warn(note("no_room", error))
                session.stop(context_full=True)
                return
            if reply.declined:
                session.stop(declined=reply.declined)
                return
            if reply.cut_off:
                session.warn(cut_off_warning(self.model))
            if reply.calls:
                await _run_calls(reply.calls, session, talk)
                reminded = False
            else:
                reminded = await _act_on_text(reply, session, talk, reminded)
                talk.show(session.observation)


async def _run_calls(calls: tuple[Call, ...], session: Session, talk: Conversation) -> None:
    new_leg = False
    for call in calls:
        if session.done or new_leg:
            talk.skip(call)
            continue
        if call.problem:
            seen = await session.invalid_turn(
                InvalidTurn.CUT_OFF if call.cut_off else InvalidTurn.FORMAT, note("bad_call", call)
            )
        else:
            seen = await session.step(Action(call.name, call.args))
        new_leg = seen.goal is not None
        talk.show(seen, call, last=new_leg or call is calls[-1])


async def _act_on_text(reply: Reply, session: Session, talk: Conversation, reminded: bool) -> bool:
    """Returns whether the model is now under a reminder, so that another plain reply means that it has finished."""
    match intent_of(reply, talk.offer):
        case Action() as action:
            await session.step(action)
        case Slipped(slip, message, warning):
            if warning:
                session.warn(warning)
            await session.invalid_turn(slip, message)
        case Plain(text) if text and session.reply_tool:
            await session.reply(text)
        case Plain() if not reminded:
            await session.invalid_turn(InvalidTurn.FORMAT, note("no_action", talk.offer))
            return True
        case Finished(text) if text and session.reply_tool:
            if (await session.reply(text)).goal is None and not session.done:
                await session.finish()
        case _:  # returning would start a Chain's next leg with an empty history
            await session.finish()
    return False
