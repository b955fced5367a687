"""Asks a model for a draft, and lets it try actions first."""

from dataclasses import replace

from envrig.core.errors import EpisodeError
from envrig.core.threads import run_in_thread
from envrig.design.brief import Brief, Draft
from envrig.design.model.drafting import draft_of
from envrig.design.model.offer import Offer, offer_of
from envrig.design.model.prompt import Trial, messages_of
from envrig.design.model.quoting import REDUCED, USUAL
from envrig.design.model.reply import Unreadable, read_reply
from envrig.design.model.scene import scene_of, try_actions
from envrig.design.model.schema import schema_of
from envrig.models.chat import ContextFull
from envrig.runtime.pool import EnvPool
from envrig.runtime.recorded_model import RecordedModel

MAX_TRIALS = 2


class ModelDesigner:
    """A designer that asks a model. The same brief gives the same requests, so a resumed run pays for none again."""

    def __init__(self, model: RecordedModel, envs: EnvPool) -> None:
        self._model = model
        self._envs = envs

    async def write(self, brief: Brief) -> Draft:
        envs = self._envs
        offer = offer_of(brief, await run_in_thread(envs.inline, scene_of, envs, brief.bare))
        trials: list[Trial] = []
        while True:
            calls = len(trials) + 1
            try:
                reply = read_reply(await self._ask(offer, trials))
                if reply.components:
                    return replace(draft_of(reply, offer), calls=calls)
                if len(trials) == MAX_TRIALS:
                    raise Unreadable(f"A draft may try actions {MAX_TRIALS} times, and then needs `components`.")
            except Unreadable as why:
                return Draft((), "", unreadable=str(why), calls=calls)
            trials.append(
                Trial(reply.to_try, await run_in_thread(envs.inline, try_actions, envs, brief.bare, reply.to_try))
            )

    async def _ask(self, offer: Offer, trials: list[Trial]) -> str:
        trials_left = MAX_TRIALS - len(trials)
        schema = schema_of(offer, may_try=trials_left > 0)
        for limits in (USUAL, REDUCED):
            try:  # with no cap on the reply, since reasoning counts towards one
                return await self._model.ask(messages_of(offer, trials, trials_left, limits), schema)
            except ContextFull:
                continue
        raise EpisodeError(
            f"Even the shortest brief does not fit the context of {self._model.name}. Give it a larger one."
        )
