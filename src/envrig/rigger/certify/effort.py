"""How much the certifier plays. Everything is counted in steps and episodes, so no result depends on the clock."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Effort:
    blind_episodes: int
    """For each blind player that wins at all."""
    blind_losses: int
    """A blind player that starts with this many losses plays no more."""
    luck_seeds: int
    plan_steps: int
    """For trying hints and recorded wins."""
    search_steps: int
    shorten_steps: int
    code_steps: int
    """For the probes that contract code gets even after it has shown an effect."""
    inert_steps: int
    """For the probes before a component is called inert."""


INLINE = Effort(20, 3, 32, 6000, 15000, 2500, 1200, 6000)
THREAD = Effort(10, 2, 24, 600, 1500, 300, 200, 600)
PROCESS = Effort(10, 1, 20, 150, 300, 80, 100, 300)
LIVE = Effort(3, 1, 0, 0, 0, 0, 30, 80)

RESET_STEPS = 3
"""What a reset is charged, so that a budget also bounds a run of very short episodes."""
