"""Rejects a draft, without new rollouts, if replaying the recorded episodes through it changes nothing."""

from envrig.certify import Fault
from envrig.certify.static import contract_faults
from envrig.core.episode import Episode
from envrig.core.errors import ContractError, StageError
from envrig.core.playthrough import replay
from envrig.design.brief import Aim, Brief
from envrig.harness.build import build
from envrig.harness.spec import Harness
from envrig.runtime.pool import EnvPool

_REPLAYS, _SEEDS = 8, 6


def screen(harness: Harness, brief: Brief, envs: EnvPool) -> Fault | None:
    """Replay the episodes that would have to turn out otherwise, at the end of the dial that should change them."""
    harness = harness.model_copy(update={"dial": 1.0 if brief.aim is Aim.HARDER else 0.0})
    outcome = "losses" if brief.aim is Aim.EASIER else "wins"
    episodes = [e for e in brief.episodes.values() if e.won == (outcome == "wins") and _replayable(e)][:_REPLAYS]
    # A contract may act on a rare draw, so where replays are cheap each episode meets several seeds.
    for seed, recorded in enumerate(episodes * (_SEEDS if envs.inline else 1)):
        try:
            with envs.lease() as acquire, build(harness, acquire, seed) as env:
                again = replay(env, harness.task, harness.seed, recorded.actions) if env.deterministic else None
        except (ContractError, StageError):
            return None  # `check` explains these
        if again is None or _differ(recorded, again):
            return None
    if not episodes or any(contract_faults(harness)):  # broken code is mended from `check`'s account of it
        return None
    return Fault(
        "inert",
        f"Replayed through this draft, the agent's {len(episodes)} recorded {outcome} go exactly as they did before, "
        f"so it cannot make the task {brief.aim}. Aim at something that the agent really does.",
    )


def _replayable(episode: Episode) -> bool:
    return not any(step.slip for step in episode.steps)


def _differ(before: Episode, after: Episode) -> bool:
    def seen(episode: Episode) -> object:
        return episode.first, [step.shown for step in episode.steps], episode.verdict

    return seen(before) != seen(after)
