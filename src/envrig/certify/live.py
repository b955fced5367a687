"""Gets a live win without an agent, for a harness around an environment that is not deterministic."""

from collections.abc import Sequence
from contextlib import suppress

from envrig.certify.parts import legs_of
from envrig.certify.plans import Plan, PlanPlayer, without_retries
from envrig.core.episode import Episode
from envrig.core.errors import ContractError, StageError
from envrig.core.playthrough import Playthrough
from envrig.harness.build import build
from envrig.harness.spec import Harness
from envrig.runtime.pool import EnvPool

_TRIES = 3
_PATIENCE = 6


def live_win(harness: Harness, envs: EnvPool, recorded: Sequence[Episode]) -> list[Episode]:
    """Plays recorded wins and then the solution through the harness, up to the first win. Empty if none is needed."""
    wins = sorted((episode for episode in recorded if episode.won), key=lambda episode: len(episode.steps))
    plans: list[Plan] = [*(without_retries(win.steps) for win in wins[:_TRIES]), None]
    with envs.lease() as acquire, suppress(ContractError, StageError):  # `certify` reports these
        if all(acquire(leg.env, leg.options).deterministic for leg in legs_of(harness)):
            return []
        for plan in plans:
            with build(harness, acquire) as env:
                play = Playthrough(env, harness.task, harness.seed)
                PlanPlayer(plan, _PATIENCE)(play)
                if (episode := play.finish()).won:
                    return [episode]
    return []
