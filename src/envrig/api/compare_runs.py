"""Reads one run for `compare`, without changing it."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import Self

from envrig.api.compare_result import ComparedRun
from envrig.core.episode import Episode
from envrig.core.errors import InputError
from envrig.diagnosis import Analysis
from envrig.diagnosis.stored import stored_profile, stored_references
from envrig.report.run import Run
from envrig.runtime.keys import EpisodeKey
from envrig.runtime.ledger import Ledger
from envrig.runtime.paired import Tally
from envrig.runtime.template_result import stored_pairings

_PURPOSES = {"eval": "eval", "rig": "baseline"}
"""By command, the episodes that measure the agent."""


@dataclass
class MeasuredRun(Run):
    """A run's results by harness id. A bare task has one too."""

    @cached_property
    def purpose(self) -> str:
        command = self.settings.get("command")
        if command not in _PURPOSES:
            raise InputError(
                f"{self.folder} is a run of `{command}`, which does not measure one agent. Compare runs of `eval`."
            )
        return _PURPOSES[command]

    @cached_property
    def tasks(self) -> dict[str, str]:
        """The task of each harness that was played."""
        return {entry.harness: entry.task for entry in self.entries if entry.kind == self.purpose}

    @cached_property
    def tallies(self) -> dict[str, Tally]:
        """Of the harnesses that have an episode with a verdict."""
        outcomes: defaultdict[str, list[bool]] = defaultdict(list)
        for entry in self.entries:
            if entry.kind == self.purpose and entry.success is not None:
                outcomes[entry.harness].append(entry.success)
        return {harness: Tally(sum(won), len(won)) for harness, won in outcomes.items()}

    @cached_property
    def errors(self) -> Counter[str]:
        """The errors of every try."""
        counts: Counter[str] = Counter()
        for name, count in self.store.errors().items():
            if name.count("/") >= 2 and (key := EpisodeKey.parse(name)).purpose == self.purpose:
                counts[key.harness] += count
        return counts

    @cached_property
    def unplayed(self) -> int:
        planned = len(self.planned)
        if self.purpose != "eval":
            return max(planned - len(self.tasks), 0)
        return max(planned * int(self.settings["rollouts"]) - sum(e.kind == "eval" for e in self.entries), 0)

    def with_missing_as_lost(self, harness: str, listed_as: str) -> Tally | None:
        """The tally over all the rollouts that the run set out to play, or None if it planned none of this harness."""
        if self.purpose != "eval" or (harness not in self.tasks and listed_as not in self.planned):
            return self.tallies.get(harness)
        return Tally(self.tallies.get(harness, Tally(0, 0)).wins, self.settings["rollouts"])

    def uncertified(self, other: Self) -> set[str]:
        """The harnesses that `other` made from templates, where this run stopped before certifying its own."""
        own = stored_pairings(self.store)
        return {
            pairing.harness
            for name, note in stored_pairings(other.store).items()
            for bare, pairing in note.certified.items()
            if name in own and bare in self.tasks and bare not in own[name].certified and bare not in own[name].left_out
        }

    def listed_as(self, harness: str) -> str:
        """The name of a harness that was played, as the `tasks` setting of an `eval` run has it."""
        task = self.tasks[harness]
        return task if self.is_bare(harness) and not self.harnesses[harness].get("seed") else f"{task} ({harness})"

    def summarize(self, paired: list[str]) -> tuple[ComparedRun, dict[str, Counter[str]]]:
        """The run's figures on these harnesses, and by weakness the losses that it caused under each."""
        kept = set(paired)
        entries = [e for e in self.entries if e.harness in kept and e.kind == self.purpose and e.success is not None]
        episodes = {entry.id: self.store.record(entry) for entry in entries}
        losses: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for cause in Analysis(episodes, stored_references(self.store), stored_profile(self.store)).causes:
            losses[cause.weakness][EpisodeKey.parse(cause.episode).harness] += 1
        tokens, cost = self._mean_spending(list(episodes.values()))
        summary = ComparedRun(
            run=str(self.folder),
            agent=str(self.settings.get("agent")),
            episodes=len(entries),
            success_rate=fmean(self.tallies[harness].rate for harness in paired),
            mean_steps=fmean(entry.steps for entry in entries),
            mean_tokens=tokens,
            mean_cost=cost,
            errors=self.errors.total(),
            unplayed=self.unplayed,
            spending=Ledger(self.store).rows,
        )
        return summary, losses

    def _mean_spending(self, episodes: list[Episode]) -> tuple[float | None, float | None]:
        """Tokens and dollars an episode. A token costs its model's mean in the run, so the user's prices hold."""
        calls = [call for episode in episodes for call in episode.tokens]
        if not calls or any(call.input is None or call.output is None for call in calls):
            return None, None
        used: Counter[str] = Counter()
        for call in calls:
            used[call.model] += (call.input or 0) + (call.output or 0)
        rows = [row for row in Ledger(self.store).rows if row.role == "agent" and row.tokens]
        prices = {row.model: row.cost / row.tokens for row in rows if row.cost is not None}
        cost = sum(prices[m] * n for m, n in used.items()) / len(episodes) if used.keys() <= prices.keys() else None
        return used.total() / len(episodes), cost
