"""Which episodes are played elsewhere, and how many at a time."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from envrig.agents import simple
from envrig.agents.learner import Learner
from envrig.agents.llm import LlmAgent
from envrig.core.errors import EpisodeError, InputError, RunStopped
from envrig.core.playthrough import unstarted
from envrig.core.session import Agent
from envrig.core.types import Tokens
from envrig.runtime.crew import Crew, Link, WorkerLost
from envrig.runtime.jobs import Job, Played
from envrig.runtime.parcels import Parcel, Remakes, pack
from envrig.runtime.pool import EnvPool
from envrig.runtime.station import Report

_WORK_FOR_A_WORKER = 1.5
"""Seconds of play that repay the start of one more process."""
_WAITING_FOR_A_WORKER = 128
"""Episodes at once, whose calls to a model keep a process about half busy."""
_BATCH_SECONDS = 0.25
_LARGEST_BATCH = 256
_TRIES_AMONG_OTHERS = 2
_AGENTS_KEPT = 64


@dataclass(frozen=True, slots=True)
class Workers:
    """Where a run may send its episodes."""

    hire: Callable[[], Link]
    count: int
    asked_for: bool
    """If not, they start only for work that repays it, and whatever goes wrong with them leaves the run at home."""
    remakes: Remakes
    check: Callable[[], object]
    """Runs in each worker, and raises InputError if it would not play as this process does."""


def calls_no_model(agent: Agent) -> bool:
    return type(agent) is Learner or agent in (simple.reference, simple.random_agent, simple.idle)


def is_ours(agent: Agent) -> bool:
    """A user's agent may keep state between episodes, so it goes to a worker only if they ask."""
    return calls_no_model(agent) or type(agent) is LlmAgent


class Dispatch:
    def __init__(self, workers: Workers, envs: EnvPool, say: Callable[[str], None]) -> None:
        self.workers = workers
        self.concurrency = workers.count
        self._envs = envs
        self._say = say
        self._crew: Crew | None = None
        self._given_up = False
        self._parcels: dict[int, tuple[object, Parcel | None]] = {}
        self._batch = 1

    def expect(self, seconds: float = 0, at_once: int = 0) -> None:
        """Start as many workers as so much play calls for, or so many episodes that wait for a model."""
        workers, envs = self.workers, self._envs
        wanted = max(int(seconds / _WORK_FOR_A_WORKER), at_once // _WAITING_FOR_A_WORKER)
        count = workers.count if workers.asked_for else min(workers.count, wanted)
        # An environment that waits may hold a port, a file or a browser, and nobody has asked for more of those.
        if self._given_up or not (workers.asked_for or (count > 1 and envs.inline)):
            return
        try:
            self._crew = self._crew or Crew(workers.hire, self._description(), self._say)
            self._crew.grow(count)
        except (InputError, OSError) as error:
            self._give_up(error if isinstance(error, InputError) else RunStopped(f"No worker starts: {error}."))

    def takes(self, player: object, agent: Agent) -> bool:
        """Whether the player's next episodes go to a worker."""
        if self.workers.asked_for:
            self.expect()
        elif self._given_up or not (self._crew and is_ours(agent) and self._envs.inline and self._ready()):
            return False
        return self._parcel(player, agent) is not None

    def batch(self, player: object, agent: Agent) -> int:
        """A paid episode goes alone, so that none is finished and then lost with its worker."""
        return self._batch if calls_no_model(agent) and self.takes(player, agent) else 1

    async def play(self, player: object, agent: Agent, role: str, jobs: Sequence[Job]) -> Report:
        """Jobs that the report has neither played nor stopped are the caller's to play."""
        parcel, began = self._parcel(player, agent), time.monotonic()
        assert parcel
        try:
            report = await self._whatever_dies(parcel, role, jobs)
        except (InputError, RunStopped) as error:
            report = Report(stop=error)
        except OSError as error:
            report = Report(stop=RunStopped(f"No worker starts: {error}."))
        self._batch = max(1, min(int(len(jobs) * _BATCH_SECONDS / (time.monotonic() - began + 1e-6)), _LARGEST_BATCH))
        if report.stop and not self.workers.asked_for:
            self._given_up = True
            return report._replace(stop=None)
        return report

    def close(self) -> list[tuple[str, Sequence[Tokens]]]:
        return self._crew.close() if self._crew else []

    async def _whatever_dies(self, parcel: Parcel, role: str, jobs: Sequence[Job]) -> Report:
        assert self._crew
        play = partial(self._crew.play, parcel, role, concurrency=self.concurrency)
        for _ in range(_TRIES_AMONG_OTHERS):
            try:
                return await play(jobs, alone=False)
            except WorkerLost:
                if not self.workers.asked_for:  # perhaps memory has run out, which is no error of these episodes
                    self._given_up = True
                    return Report()
        whole = Report()
        for job in jobs:
            try:
                one = await play([job], alone=True)
            except WorkerLost as lost:
                error = EpisodeError(f"Three workers died while playing this episode, the last with no other: {lost}.")
                one = Report([Played.of(unstarted(job.harness.task, error))])
            whole = Report([*whole.played, *one.played], [*whole.spent, *one.spent], one.stop)
            if whole.stop:
                break
        return whole

    def _ready(self) -> bool:
        try:
            return self._crew is not None and self._crew.ready()
        except (InputError, RunStopped, OSError) as error:
            self._give_up(error)
            return False

    def _give_up(self, error: Exception) -> None:
        if self.workers.asked_for:
            raise error from None
        self._given_up = True

    def _description(self) -> bytes:
        envs = self._envs
        make = partial(
            EnvPool, envs.sources, max_steps=envs.max_steps, success_at=envs.success_at, timeout=envs.timeout
        )
        try:
            return pack((make, self.workers.check), {}).data or b""
        except Exception as error:
            raise InputError(
                f"The environment cannot be sent to a worker ({error!s:.200}). Define it in a file that can be "
                "imported, and give it plain options."
            ) from None

    def _parcel(self, player: object, agent: Agent) -> Parcel | None:
        """One for each player and not each agent, since a learner that has changed plays under another name."""
        if id(player) not in self._parcels:
            if len(self._parcels) >= _AGENTS_KEPT:
                del self._parcels[next(iter(self._parcels))]
            try:
                self._parcels[id(player)] = player, pack(agent, self.workers.remakes)
            except Exception as error:
                self._parcels[id(player)] = player, None
                self._say(f"Warning: the agent cannot be sent to a worker ({error!s:.200}), so it plays here.")
        return self._parcels[id(player)][1]
