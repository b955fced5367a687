"""The episodes reported for one task, and the rigger's request for more."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping
from statistics import fmean
from typing import NamedTuple

from envrig.certify import Fault
from envrig.core.episode import Episode, Metric
from envrig.core.errors import EpisodeError
from envrig.core.rates import wilson
from envrig.curriculum.config import RigConfig
from envrig.curriculum.posterior import Tally
from envrig.harness.spec import Harness, Rate
from envrig.runtime.error_limit import ErrorLimit
from envrig.runtime.runner import harness_id

_ERRORS_IN_A_ROW = 5
"""After which one task is left unfinished, while the run goes on."""
_ROLLOUTS = 30
_FEWEST_CONTROLS, _MOST_CONTROLS = 4, 40
_SUSPECT_ERRORS = 3


class Setting(NamedTuple):
    """A harness at one position of its dial, with the id that its episodes are stored under."""

    harness: Harness
    id: str

    @classmethod
    def of(cls, harness: Harness) -> "Setting":
        return cls(harness, harness_id(harness))

    @property
    def is_bare(self) -> bool:
        return not self.harness.components

    @property
    def purpose(self) -> str:
        """What the run store files its episodes under."""
        return "baseline" if self.is_bare else "measure"


class Request(NamedTuple):
    """Rollouts that the rigger is waiting for. Their numbers fix their seeds."""

    setting: Setting
    numbers: range


class HarnessBroke(Exception):
    """A harness failed in a rollout, and so has lost its certificate."""

    def __init__(self, error: str) -> None:
        super().__init__(error)
        self.fault = Fault("crash", error)


class AgentBroke(Exception):
    """The agent keeps failing under a harness, and has not failed on the bare task."""


class TaskRollouts:
    """Episodes that ended in an error are dropped here, so the rigger sees none. Too many raise EpisodeError."""

    def __init__(self, config: RigConfig, bare: Setting, stored: Callable[[Setting], Mapping[str, Episode]]) -> None:
        """`stored` gives the episodes that were reported before a restart."""
        self.allowance = config.max_rollouts or _ROLLOUTS
        self.spent = 0
        self.resets = 0
        """Those that were made for anything but the agent's rollouts."""
        self._reserved = 0
        self._controls: Tally | None = None
        self._failures: Counter[bool] = Counter()
        """The agent's errors on the bare task (True), and under the present draft (False)."""
        self._under_draft = 0
        self.request: Request | None = None
        self.paused = asyncio.Event()
        """Set while the rigger waits for a report."""
        self._metric = config.metric
        self._stored = stored
        self._reported = asyncio.Event()
        self._unread: dict[str, dict[str, Episode]] = {}
        self._episodes: defaultdict[str, dict[str, Episode]] = defaultdict(dict)
        self._episodes[bare.id].update(config.baselines.get(bare.id, {}))
        self._numbers: Counter[str] = Counter()
        self._errors = ErrorLimit(_ERRORS_IN_A_ROW)

    @property
    def left(self) -> int:
        return max(self.allowance - self.spent - self._reserved, 0)

    @property
    def batch(self) -> int:
        """How many rollouts to play before the next decision: two at first, and more as evidence accumulates."""
        return min(max(2, self.spent // 12), self.left)

    def episodes(self, setting: Setting) -> dict[str, Episode]:
        return self._episodes[setting.id]

    def tally(self, setting: Setting) -> Tally:
        episodes = self.episodes(setting)
        return Tally(sum(episode.reward(self._metric) for episode in episodes.values()), len(episodes))

    def rate(self, setting: Setting) -> Rate:
        """The plain rate of all its episodes so far."""
        return rate_of(self.episodes(setting).values(), self._metric)

    async def roll(self, setting: Setting, count: int) -> list[Episode]:
        """Ask for `count` fresh rollouts, as far as the allowance goes, and wait until they are reported."""
        fresh: list[Episode] = []
        while (missing := min(count - len(fresh), self.left)) > 0:
            if not self._unread_of(setting):
                first = self._numbers[setting.id]
                self.request = Request(setting, range(first, first + missing))
                self._reported.clear()
                self.paused.set()
                await self._reported.wait()
            played, self._unread[setting.id] = self._unread[setting.id], {}
            self._numbers[setting.id] += len(played)
            self._watch_for_failures(setting, played)
            judged = self.without_errors(played)
            self.spent += len(judged)
            self.episodes(setting).update(judged)
            fresh += judged.values()
        return fresh

    def reserve_controls(self, bare: Setting) -> None:
        """Before a draft is played, hold back an eighth of the allowance for the bare task, unless that has plenty."""
        self._failures[False] = self._under_draft = 0
        if self._controls is None and not self._reserved:
            count = min(max(self.allowance // 8, _FEWEST_CONTROLS), _MOST_CONTROLS)
            self._reserved = min(count, self.left // 3) if len(self.episodes(bare)) < 3 * count else 0

    async def play_controls(self, bare: Setting, at_least: int = 0) -> Tally:
        """The controls are played once, and serve every draft."""
        if self._controls is None or at_least:
            count, self._reserved = max(self._reserved, at_least), 0
            played = await self.roll(bare, count)
            self._controls = (self._controls or Tally()) + Tally(
                sum(e.reward(self._metric) for e in played), len(played)
            )
        return self._controls

    def add(self, setting: Setting, episodes: Mapping[str, Episode]) -> None:
        """Take a reported group. One that the rigger is not waiting for is kept until it asks for that setting."""
        self._unread_of(setting).update(episodes)
        if self.request and self.request.setting.id == setting.id:
            self.request = None
            self.paused.clear()
            self._reported.set()

    def forget(self) -> None:
        """Free the episodes, which the run store keeps, once the task has its final outcome."""
        self._episodes.clear()
        self._unread.clear()

    def without_errors(self, played: Mapping[str, Episode]) -> dict[str, Episode]:
        for episode in played.values():
            if episode.error and episode.harness_broke:
                raise HarnessBroke(episode.error)
            if self._errors.record(episode.error):
                raise EpisodeError(episode.error)
        return {episode_id: episode for episode_id, episode in played.items() if episode.verdict}

    def _watch_for_failures(self, setting: Setting, played: Mapping[str, Episode]) -> None:
        errors = [episode.error for episode in played.values() if episode.error and not episode.harness_broke]
        self._failures[setting.is_bare] += len(errors)
        self._under_draft += len(played) * (not setting.is_bare)
        often = self._failures[False] >= max(_SUSPECT_ERRORS, self._under_draft / 3)
        if errors and often and not self._failures[True]:
            self._errors.record(None)
            raise AgentBroke(errors[-1])

    def _unread_of(self, setting: Setting) -> dict[str, Episode]:
        if setting.id not in self._unread:
            self._unread[setting.id] = dict(self._stored(setting))
        return self._unread[setting.id]


def rate_of(episodes: Collection[Episode], metric: Metric) -> Rate:
    """The mean reward of these episodes, with its Wilson interval."""
    wins, count = sum(episode.reward(metric) for episode in episodes), len(episodes)
    low, high = wilson(wins, count)
    steps = round(fmean(len(episode.steps) for episode in episodes), 2)
    return Rate(rate=round(wins / count, 4), interval=(round(low, 4), round(high, 4)), rollouts=count, mean_steps=steps)
