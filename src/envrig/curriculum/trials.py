"""One task's rollouts and certificates, within its allowance."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from statistics import fmean
from typing import Literal

from pydantic import TypeAdapter

from envrig.certify import Check, Fault, certify
from envrig.core.episode import Episode
from envrig.core.errors import EpisodeError
from envrig.core.rates import wilson
from envrig.core.session import Session
from envrig.core.threads import run_in_thread
from envrig.core.types import Action
from envrig.curriculum.curve import Tally
from envrig.curriculum.plan import Plan
from envrig.harness.spec import Harness, Rate
from envrig.runtime.runner import NamedAgent, harness_id

_WITNESS_ROLLOUTS = 6
_PROVER_ROLLOUTS = 3
_DEMONSTRATIONS = 8
_RECORDED = 12
_TELLING = 16
_CHECK = TypeAdapter(Check)


class HarnessBroke(Exception):
    """A harness failed in a rollout, and so has lost its certificate."""

    def __init__(self, error: str) -> None:
        super().__init__(error)
        self.fault = Fault("crash", error)


class Trials:
    """Errored episodes are set aside here, so nothing above sees one. Too many of them raise EpisodeError."""

    def __init__(self, plan: Plan, bare: Harness) -> None:
        self.plan = plan
        self.bare = bare
        self.spent = 0
        self.leads: list[Sequence[Action]] = list(plan.demonstrations.get(bare.task, ()))
        """Action lists that may be, or lead to, a witness."""
        self.proofs: list[Episode] = []
        """Wins by the prover or a demonstration."""
        self.lost_demonstration: Episode | None = None
        self._ids: dict[int, tuple[Harness, str]] = {}
        self._episodes: defaultdict[str, dict[str, Episode]] = defaultdict(dict)
        self._episodes[self._id(bare)].update(plan.earlier.get(self._id(bare), {}))
        self._numbers: Counter[tuple[str, str]] = Counter()
        self._checks: dict[str, Check] = {}
        self._errors = 0

    @property
    def left(self) -> int:
        return self.plan.max_rollouts - self.spent

    @property
    def batch(self) -> int:
        """How many rollouts to play before looking again: few while each can change the next choice."""
        return min(max(2, self.spent // 12), self.left)

    @property
    def is_free_form(self) -> bool:
        return not any(episode.first.choices for episode in self.episodes(self.bare).values())

    def episodes(self, harness: Harness) -> dict[str, Episode]:
        return self._episodes[self._id(harness)]

    def around(self, harness: Harness) -> dict[str, Episode]:
        """The episodes that show what a setting tests.

        A contract bites in only some episodes, so a setting with few borrows those of the nearest others.
        """
        episodes = dict(self.episodes(harness))
        others = [other for other, _ in self._ids.values() if other.components is harness.components]
        for other in sorted(others, key=lambda other: (abs(other.dial - harness.dial), other.dial)):
            # A step of a Stage or a leg of a Chain makes another task of it, so coarse settings stand alone.
            if len(episodes) < _TELLING and (self.is_free_form or harness.components[-1].contract):
                episodes |= self.episodes(other)
        return episodes

    def tally(self, harness: Harness) -> Tally:
        episodes = self.episodes(harness)
        return Tally(sum(map(self.plan.value, episodes.values())), len(episodes))

    def witness(self, harness: Harness) -> tuple[Action, ...] | None:
        """The witness of a harness that has been certified."""
        check = self._checks.get(self._id(harness))
        return check.witness if check else None

    def rate(self, episodes: Sequence[Episode]) -> Rate:
        """The plain rate of these episodes."""
        wins, count = sum(map(self.plan.value, episodes)), len(episodes)
        low, high = wilson(wins, count)
        steps = round(fmean(len(episode.steps) for episode in episodes), 2)
        interval = (round(low, 4), round(high, 4))
        return Rate(rate=round(wins / count, 4), interval=interval, rollouts=count, mean_steps=steps)

    def rate_of(self, harness: Harness) -> Rate:
        """The plain rate of all its episodes so far."""
        return self.rate(list(self.episodes(harness).values()))

    async def declared(self, flag: Literal["deterministic", "secret_solution"]) -> bool:
        envs = self.plan.runner.envs

        def read() -> bool:
            with envs.lease() as acquire:
                return bool(getattr(acquire(self.bare.env, self.bare.options), flag))

        return await run_in_thread(envs.inline, read)

    async def roll(self, harness: Harness, count: int) -> list[Episode]:
        """Play up to `count` fresh rollouts, as far as the allowance goes."""
        fresh: list[Episode] = []
        while (missing := min(count - len(fresh), self.left)) > 0:
            played = await self._play(
                harness, self.plan.player, "measure" if harness.components else "baseline", missing
            )
            self.spent += len(played)
            self.episodes(harness).update(played)
            fresh += played.values()
        return fresh

    async def check(self, harness: Harness) -> Check:
        """Certify a harness at its dial. Only where a witness is all that it lacks are rollouts spent to find one."""
        key = self._id(harness)
        if key not in self._checks:
            check = await self._certify(harness, [])
            if {fault.kind for fault in check.faults} == {"unsolved"} and (wins := await self.win_live(harness)):
                check = await self._certify(harness, wins)
            if check.witness:
                self.leads.append(check.witness)
            self._checks[key] = check
        return self._checks[key]

    async def win_live(self, harness: Harness) -> list[Episode]:
        """Wins through the harness itself: from a demonstration, a few of the agent's rollouts or the prover."""
        if wins := await self._own_wins(harness, 0):
            return wins
        demonstrations = self.plan.demonstrations.get(harness.task, ())[:_DEMONSTRATIONS]
        wins = (
            await self._proof(harness, map(_replaying, demonstrations), "demonstration")
            or await self._proof(harness, map(_replaying, await self._plans(harness)), "replay")
            or await self._own_wins(harness, _WITNESS_ROLLOUTS)
            or await self._proof(harness, [self.plan.prover] * _PROVER_ROLLOUTS if self.plan.prover else [], "prove")
        )
        if wins or harness is not self.bare or not self.is_free_form:
            return wins
        # With no choices to search through, a win of the agent's own is the last hope, and worth half the allowance.
        return await self._own_wins(harness, self.plan.max_rollouts // 2)

    async def _plans(self, harness: Harness) -> list[Sequence[Action]]:
        """Where the certifier may not replay, a known plan that wins when played live spares the agent's rollouts."""
        if harness is self.bare or await self.declared("deterministic"):
            return []
        wins = sorted((e.actions for e in self.episodes(self.bare).values() if e.won), key=len)
        return [*self.leads[::-1][:2], *wins[:1]]

    async def _own_wins(self, harness: Harness, rollouts: int) -> list[Episode]:
        episodes = self.episodes(harness)
        while not any(e.won for e in episodes.values()) and len(episodes) < rollouts and self.left:
            await self.roll(harness, 2)
        return [episode for episode in episodes.values() if episode.won]

    async def _proof(self, harness: Harness, players: Iterable[NamedAgent], purpose: str) -> list[Episode]:
        for player in players:
            for episode in (await self._play(harness, player, purpose, 1)).values():
                if episode.won:
                    self.proofs.append(episode)
                    return [episode]
                if purpose == "demonstration" and harness is self.bare:
                    self.lost_demonstration = episode
        return []

    async def _play(self, harness: Harness, player: NamedAgent, purpose: str, count: int) -> dict[str, Episode]:
        first = self._numbers[self._id(harness), purpose]
        self._numbers[self._id(harness), purpose] += count
        played = await self.plan.runner.play(harness, player, purpose, range(first, first + count))
        for episode in played.values():
            if episode.error and episode.harness_broke:
                raise HarnessBroke(episode.error)
            self._errors += episode.error is not None
            if episode.error and self._errors > max(3, self.spent // 2):
                raise EpisodeError(episode.error)
        return {episode_id: episode for episode_id, episode in played.items() if not episode.error}

    async def check_alone(self, harness: Harness) -> Check:
        """Certify a finished harness as `envrig check` will: with its own witness, and nothing else of this run."""
        return await self._remembered(f"{harness_id(harness)}/alone", lambda: certify(harness, self.plan.runner.envs))

    async def _certify(self, harness: Harness, live_wins: Sequence[Episode]) -> Check:
        baseline = sorted(self.episodes(self.bare).values(), key=lambda e: (not e.won, len(e.steps)))
        recorded = [*baseline[: _RECORDED // 2], *baseline[_RECORDED // 2 :][-_RECORDED // 2 :], *self.proofs]
        envs, hints = self.plan.runner.envs, self.leads[::-1][:6]
        return await self._remembered(
            f"{self._id(harness)}/{len(live_wins)}",
            lambda: certify(harness, envs, recorded=recorded, hints=hints, live_wins=live_wins),
        )

    async def _remembered(self, key: str, work: Callable[[], Check]) -> Check:
        runner = self.plan.runner
        if known := runner.store.note("check", key):
            return _CHECK.validate_python(known)
        check = await run_in_thread(runner.envs.inline, work)
        runner.store.put_note("check", key, _CHECK.dump_python(check, mode="json"))
        return check

    def _id(self, harness: Harness) -> str:
        # A calibration asks for every setting's tally at every turn, and a digest is too dear for that.
        if id(harness) not in self._ids:
            self._ids[id(harness)] = (harness, harness_id(harness))
        return self._ids[id(harness)][1]


def _replaying(actions: Sequence[Action]) -> NamedAgent:
    async def agent(session: Session) -> None:
        staged = [effect.action for effect in session.privileged.staged]
        for action in actions[len(staged) :] if list(actions[: len(staged)]) == staged else actions:
            await session.step(action)
            if session.privileged.steps[-1].blocked:
                await session.step(action)

    return NamedAgent("demonstration", agent, "prover")
