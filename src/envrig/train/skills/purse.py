"""A share of an arm's steps, and the episodes that were bought with it."""

from collections.abc import Iterable
from dataclasses import replace

from envrig.core.episode import Episode
from envrig.core.threads import run_in_thread
from envrig.core.types import Observation
from envrig.harness.spec import Harness
from envrig.runtime.play import most_steps
from envrig.runtime.pool import EnvPool
from envrig.runtime.runner import NamedAgent, Runner, harness_id
from envrig.runtime.store import Store


class OutOfSteps(Exception):
    """What is left would not cover another episode that uses all its steps."""


class Purse(Runner):
    """Plays through the run's own runner, never past `steps`, and without cutting an episode short.

    The rigger takes it for its runner. Its store is its own and lives in memory, since what the rigger notes there
    about one agent must not reach another arm, seed or batch.
    """

    def __init__(self, run: Runner, envs: EnvPool, label: str, steps: int) -> None:
        super().__init__(envs, Store(":memory:"), run.ledger, run.seed, run.concurrency)
        self.left = steps
        self.played: dict[str, list[Episode]] = {}
        """By harness id, with those that ended in an error, and without the words of hints."""
        self._run = run
        self._label = label

    async def play(
        self, harness: Harness, player: NamedAgent, purpose: str, numbers: Iterable[int]
    ) -> dict[str, Episode]:
        longest = await run_in_thread(self.envs.inline, most_steps, harness, self._run.envs)
        waiting = list(numbers)
        episodes: dict[str, Episode] = {}
        while waiting:
            if (covered := self.left // longest) < 1:
                raise OutOfSteps
            wave = await self._run.play(harness, player, f"{purpose}.{self._label}", waiting[:covered])
            self.left -= sum(len(episode.steps) for episode in wave.values())
            self.played.setdefault(harness_id(harness), []).extend(_without_hints(e, harness) for e in wave.values())
            episodes |= wave
            del waiting[:covered]
        return episodes


def _without_hints(episode: Episode, harness: Harness) -> Episode:
    """A hint is the designer's diagnosis in words, which would otherwise be copied into one arm's skills."""
    hints = [c.contract.params["text"] for c in harness.components if c.contract and c.contract.kit == "hint"]

    def plain(seen: Observation) -> Observation:
        for hint in hints:
            seen = replace(seen, text=seen.text.replace(f"\n{hint}", ""))
        return seen

    steps = tuple(replace(step, shown=plain(step.shown)) for step in episode.steps)
    return replace(episode, first=plain(episode.first), steps=steps)
