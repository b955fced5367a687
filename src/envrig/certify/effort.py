"""How much the certifier plays. Everything is counted in steps and episodes, so no result depends on the clock."""

from collections.abc import Sequence
from dataclasses import dataclass

from envrig.core.env import Env


@dataclass(frozen=True, slots=True)
class Effort:
    blind_episodes: int
    """For each blind player that wins at all."""
    blind_losses: int
    """A blind player that starts with this many losses plays no more."""
    blind_steps: int
    """Where blind and random play are cut off, whatever the step budget."""
    luck_seeds: int
    plan_steps: int
    """For trying hints and recorded wins."""
    search_steps: int
    shorten_steps: int
    code_steps: int
    """For the probes that look for crashes in contract code."""
    inert_steps: int
    """For the probes before a component is called inert."""


INLINE = Effort(20, 3, 500, 32, 4000, 10000, 2500, 0, 5000)
SANDBOXED = Effort(20, 3, 500, 32, 1500, 3000, 800, 700, 1800)
"""An inline environment under contract code, whose steps cost several times more."""
THREAD = Effort(10, 2, 100, 24, 600, 1500, 300, 200, 600)
PROCESS = Effort(10, 1, 20, 20, 150, 300, 80, 100, 300)
LIVE = Effort(3, 1, 12, 0, 0, 0, 0, 30, 80)

RESET_STEPS = 3
"""The steps charged for starting a probe, so that a budget also bounds a run of very short episodes."""


def effort_for(originals: Sequence[Env], has_code: bool) -> Effort:
    """The effort for the costliest of the legs' environments."""
    if not all(env.deterministic for env in originals):
        return LIVE
    hosts = {env.runs_in for env in originals}
    if hosts == {"inline"}:
        return SANDBOXED if has_code else INLINE
    return PROCESS if "process" in hosts else THREAD
