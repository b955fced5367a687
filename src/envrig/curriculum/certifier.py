"""Certifies one task's harnesses, with the wins that are known of it."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

from pydantic import TypeAdapter

from envrig.certify import Check, certify, precheck
from envrig.core.episode import Episode
from envrig.core.session import Session
from envrig.core.threads import run_in_thread
from envrig.core.types import Action
from envrig.curriculum.rollouts import Setting
from envrig.curriculum.task import Task
from envrig.harness.dial import resolve
from envrig.harness.spec import Harness
from envrig.runtime.runner import NamedAgent, harness_id

_WITNESS_ROLLOUTS = 6
_PROVER_ROLLOUTS = 3
_DEMONSTRATIONS = 8
_RECORDED = 12
_HINTS = 6
_SPARE_RESETS = 3
"""Of a task's resets, for the run's reset test and a further draft."""
_CHAIN_RESETS = 16
"""For a Chain in training. Blind play of its long episodes would take more steps than the agent's groups."""
_INSTANCES = 4
_CHECK = TypeAdapter(Check)
_NOTE = "certificate"
"""Not "check": the notes of that kind in older runs were made without the test of fairness."""


class TaskCertifier:
    def __init__(self, task: Task) -> None:
        self.task = task
        self.harder = False
        """Whether the harnesses are meant to make the task harder."""
        self.hints: list[Sequence[Action]] = list(task.config.demonstrations.get(task.bare.harness.task, ()))
        """Action lists that may be, or lead to, a witness."""
        self.proofs: list[Episode] = []
        """Wins by the prover or a demonstration."""
        self.lost_demonstration: Episode | None = None
        self._played: dict[tuple[str, str], int] = {}

    def witness(self, setting: Setting) -> tuple[Action, ...] | None:
        """The witness of a setting that has been certified."""
        check = self.task.state.checks.get(setting.id)
        return check.witness if check else None

    @property
    def resets_left(self) -> int | None:
        """Unless the environment is inline, a task may take one further reset for each of its rollouts."""
        task = self.task
        if task.traits.inline or not task.config.rule.settles:
            return None
        return task.rollouts.spent + len(task.config.baselines.get(task.bare.id, ())) - task.rollouts.resets

    async def before_play(self, setting: Setting, in_full: bool) -> Check:
        """Certify it, if that is asked for and resets are free. Otherwise look only for faults that need no reset."""
        known = setting.id in self.task.state.checks
        return (
            await self.check(setting)
            if known or (in_full and self.resets_left is None)
            else Check(precheck(setting.harness))
        )

    async def check(self, setting: Setting, wins: Sequence[Episode] = ()) -> Check:
        """Certify a setting. Rollouts are spent on finding a witness only if that is all that it lacks."""
        checks = self.task.state.checks
        if setting.id not in checks:
            check = await self._certify(setting, wins)
            unsolved = {fault.kind for fault in check.faults} == {"unsolved"} and self.resets_left is None
            if unsolved and (wins := await self.find_wins(setting)):
                check = await self._certify(setting, wins)
            if check.witness:
                self.hints.append(check.witness)
            checks[setting.id] = check
        return checks[setting.id]

    async def check_alone(self, harness: Harness) -> Check:
        """Certify a finished harness as `envrig check` will: with its own witness, and nothing else of this run."""
        return await self._cached(f"{harness_id(harness)}/alone", lambda: certify(harness, self.task.config.envs))

    async def find_wins(self, setting: Setting) -> list[Episode]:
        """Wins through the harness itself: from a demonstration, a few of the agent's rollouts or the prover."""
        task, prover = self.task, self.task.config.prover
        if wins := await self._own_wins(setting, 0):
            return wins
        demonstrations = task.config.demonstrations.get(setting.harness.task, ())[:_DEMONSTRATIONS]
        wins = (
            await self._proof(setting, map(_replaying, demonstrations), "demonstration")
            or await self._proof(setting, map(_replaying, self._plans(setting)), "replay")
            or await self._own_wins(setting, _WITNESS_ROLLOUTS)
            or await self._proof(setting, [prover] * _PROVER_ROLLOUTS if prover else [], "prove")
        )
        if wins or not setting.is_bare or task.offers_choices:
            return wins
        # Without choices there is nothing to search through, so up to half the allowance goes to the agent's own tries.
        return await self._own_wins(setting, task.rollouts.allowance // 2)

    def _plans(self, setting: Setting) -> list[Sequence[Action]]:
        """Where the certifier may not replay, a known plan that wins when played live saves the agent's rollouts."""
        task = self.task
        if setting.is_bare or task.traits.deterministic:
            return []
        wins = sorted((e.actions for e in task.rollouts.episodes(task.bare).values() if e.won), key=len)
        return [*self.hints[::-1][:2], *wins[:1]]

    async def _own_wins(self, setting: Setting, most: int) -> list[Episode]:
        rollouts = self.task.rollouts
        episodes = rollouts.episodes(setting)
        may_ask = self.task.config.rule.settles
        while may_ask and not any(e.won for e in episodes.values()) and len(episodes) < most and rollouts.left:
            await rollouts.roll(setting, 2)
        return [episode for episode in episodes.values() if episode.won]

    async def _proof(self, setting: Setting, agents: Iterable[NamedAgent], purpose: str) -> list[Episode]:
        for agent in agents:
            number = self._played.get((setting.id, purpose), 0)
            self._played[setting.id, purpose] = number + 1
            self.task.rollouts.resets += 1
            played = await self.task.config.runner.play(setting.harness, agent, purpose, [number])
            for episode in self.task.rollouts.without_errors(played).values():
                if episode.won:
                    self.proofs.append(episode)
                    return [episode]
                if purpose == "demonstration" and setting.is_bare:
                    self.lost_demonstration = episode
        return []

    async def _certify(self, setting: Setting, wins: Sequence[Episode]) -> Check:
        task = self.task
        baseline = sorted(task.rollouts.episodes(task.bare).values(), key=lambda e: (not e.won, len(e.steps)))
        recorded = [*baseline[: _RECORDED // 2], *baseline[_RECORDED // 2 :][-_RECORDED // 2 :], *self.proofs]
        hints = self.hints[::-1][:_HINTS]
        known: dict[str, Any] = {"recorded": recorded, "hints": hints, "live_wins": wins, "harder": self.harder}
        key = f"{setting.id}/{len(wins)}"
        if not task.config.rule.settles:
            known |= {"hints": [_after_stage(setting.harness, hint) for hint in hints], "played": wins}
            if self.harder and all(part.chain for part in setting.harness.components):
                known["resets"] = _CHAIN_RESETS
        if (left := self.resets_left) is not None:
            played = list(task.rollouts.episodes(setting).values())
            instances = 1 if task.traits.takes_turns else task.config.runner.concurrency
            known |= {"played": played, "resets": max(left - _SPARE_RESETS, 0), "instances": min(instances, _INSTANCES)}
            key = f"{setting.id}/played {len(played)}"
        check = await self._cached(key, partial(certify, setting.harness, task.config.envs, **known))
        task.rollouts.resets += check.resets
        return check

    async def _cached(self, key: str, work: Callable[[], Check]) -> Check:
        """A rule that settles resumes by running again, so its checks are kept in the run store."""
        config = self.task.config
        if config.rule.settles and (known := config.runner.store.note(_NOTE, key)):
            return _CHECK.validate_python(known)
        check = await run_in_thread(config.envs.inline, work)
        if config.rule.settles:
            config.runner.store.put_note(_NOTE, key, _CHECK.dump_python(check, mode="json"))
        return check


def _after_stage(harness: Harness, plan: Sequence[Action]) -> Sequence[Action]:
    """What is left of a plan that begins with the actions of the harness's Stage."""
    return _after(next((list(part.stage.actions) for part in resolve(harness) if part.stage), []), plan)


def _after(staged: list[Action], plan: Sequence[Action]) -> Sequence[Action]:
    return plan[len(staged) :] if list(plan[: len(staged)]) == staged else plan


def _replaying(actions: Sequence[Action]) -> NamedAgent:
    async def agent(session: Session) -> None:
        staged = [effect.action for effect in session.privileged.staged]
        for action in _after(staged, actions):
            await session.step(action)
            if session.privileged.steps[-1].blocked:
                await session.step(action)

    return NamedAgent("demonstration", agent, "prover")
