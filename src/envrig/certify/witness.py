"""Looks for actions that win through a harness, in the cheapest places first."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from envrig.certify.faults import quoted
from envrig.certify.plans import Plan, PlanPlayer, without_retries
from envrig.certify.resets import OutOfResets
from envrig.certify.runner import Probe, ProbeRunner, harness_acted
from envrig.certify.search import search
from envrig.certify.shorten import shorten
from envrig.core.args import arg
from envrig.core.episode import Episode, Stop
from envrig.core.types import NEXT_LEG, Action, Choice, as_action, command_of
from envrig.harness.spec import Harness

_KNOWN = 200
_PLAYED_PLANS = 4
_SEARCHED_PLANS = 3


@dataclass(frozen=True, slots=True)
class Witness:
    """Winning actions and their replay. They may go on after `probe` has ended, where other seeds need more."""

    actions: tuple[Action, ...]
    probe: Probe
    source: str

    @classmethod
    def of(cls, probe: Probe, source: str) -> "Witness":
        return cls(tuple(probe.episode.actions), probe, source)


class WitnessFinder:
    """Finds a witness. The arguments are those of `certify`.

    `written` is the harness before its dial was resolved, so its Stages still have their unplayed actions.
    """

    def __init__(
        self,
        runner: ProbeRunner,
        written: Harness,
        recorded: Sequence[Episode],
        hints: Sequence[Sequence[Choice]],
        played: Sequence[Episode] = (),
        *,
        may_use_solution: bool = True,
    ) -> None:
        self.runner = runner
        self.written = written
        self.recorded = recorded
        self.hints = [tuple(map(as_action, hint)) for hint in hints if hint]
        self.played = played
        self._hit_cap = False
        self.may_use_solution = may_use_solution
        self._failed: list[tuple[str, PlanPlayer, Probe]] = []

    @cached_property
    def known(self) -> list[Action]:
        """Actions that somebody has played on this task, those of wins first."""
        episodes = sorted((*self.recorded, *self.played), key=lambda episode: not episode.won)
        worked = [step.action for episode in episodes for step in episode.steps if step.action and step.worked]
        hinted = [action for hint in self.hints for action in hint]
        return list(dict.fromkeys([*(self.written.witness or ()), *hinted, *worked]))[:_KNOWN]

    def find(self, seed: int = 0) -> Witness | None:
        """A win under this contract seed, or None if the effort or the cap on resets runs out first."""
        self._failed, self._hit_cap = [], False
        for attempt in (self._from_file, self._from_played, self._from_solution, self._from_plans, self._from_search):
            try:
                if (witness := attempt(seed)) is None:
                    continue
                if len(self.runner.legs) > 1:  # a Chain's solution() looks ahead, which would stay in the recording
                    witness = replace(witness, probe=self.runner.replay(witness.actions, seed))
                return witness
            except OutOfResets:  # a later source may be in the cache
                self._hit_cap = True
        return None

    def _from_file(self, seed: int) -> Witness | None:
        if (own := self.written.witness) is None:
            return None
        if (probe := self.runner.replay(own, seed)).episode.won:
            return Witness(own, probe, "file")
        retried = self._follow("the file's witness", own, seed)
        return Witness.of(retried, "retries") if retried else None

    def _from_played(self, seed: int) -> Witness | None:
        """An agent's win is not shortened, so that it keeps the steps in which the agent read what it needed."""
        self.runner.hide_actions |= self.runner.secret and bool(self.played)  # an agent may have played the secret
        wins = sorted((episode for episode in self.played if episode.won), key=lambda episode: len(episode.steps))
        # Wins that take the same tools in the same order mostly fare alike.
        plans: dict[tuple[str, ...], tuple[Action, ...]] = {}
        for plan in (without_retries(win.steps) for win in wins):
            plans.setdefault(tuple(command_of(action) or action.tool for action in plan), plan)
        for plan in list(plans.values())[:_PLAYED_PLANS]:
            if won := self._follow("a played win", plan, seed):
                return Witness.of(won, "played win")
        return None

    def _from_solution(self, seed: int) -> Witness | None:
        if not self.may_use_solution:
            return None
        self.runner.hide_actions = self.runner.secret
        solved = self._follow("the environment's solution", None, seed)
        return Witness.of(solved, "solution") if solved else None

    def _from_plans(self, seed: int) -> Witness | None:
        runner = self.runner
        limit = runner.steps + runner.effort.plan_steps
        # Shortening under one seed would drop the steps that other seeds need, or in which the agent learns a rule.
        keeps_hints = runner.draws or runner.has_code
        for hint in self.hints if runner.contracts else ():
            if runner.steps < limit and (probe := runner.replay(hint, seed)).episode.won:
                return Witness(hint, probe, "hint") if keeps_hints else self._shortened(probe, "hint")
        tried: set[Plan] = {self.written.witness}
        for source, plan in self._plans():
            if runner.steps >= limit:
                break
            if plan not in tried:
                tried.add(plan)
                if won := self._follow(f"a {source}", plan, seed):
                    return self._shortened(won, source)
        return None

    def _from_search(self, seed: int) -> Witness | None:
        steps = self.runner.effort.search_steps
        if self._failed and all(_ran_out(player, probe) for _, player, probe in self._failed):
            steps //= 8  # a detour seldom makes a plan shorter
        found = search(self.runner, self.plans_to_repair(), self.known, seed, steps)
        return self._shortened(found, "search") if found else None

    def _shortened(self, win: Probe, source: str) -> Witness:
        """Under a cap, the resets that shortening takes are better spent on checks."""
        return Witness.of(win if self.runner.capped else shorten(self.runner, win), source)

    def explain_failure(self) -> str:
        """Why the last `find` found nothing."""
        cap = self.runner.envs.budget.cap
        stopped = f"The cap of {cap} resets ended the search."
        if self._hit_cap and not self._failed:
            return stopped
        return f"{self._first_failure()} {stopped}" if self._hit_cap else self._first_failure()

    def _first_failure(self) -> str:
        """How the most trusted plan fared."""
        attempts = [attempt for attempt in self._failed if any(point.rest for point in attempt[1].checkpoints)]
        if not attempts:
            return (
                "There was no plan to try: the environment has no solution() here, and no win is on record. Add a "
                f"`witness`, which is a list of actions that win, or give `rig` {arg('demos')} or {arg('prover')}."
            )
        name, player, probe = attempts[0]
        steps, point = probe.episode.steps, player.checkpoints[-1]
        if self.runner.secret:
            return "The solution is secret, so where it fails is not shown. Leave the agent a way through."
        if player.obstacle and player.stuck:
            return (
                f"Playing {name}, step {point.played + 1}, {quoted(point.rest[:1])}, did not get through in "
                f'{len(steps) - point.played} tries ("{player.obstacle.shown.text:.200}"). Leave the agent a way '
                "to lift that obstacle or get round it, and give the actions that do so as `witness`."
            )
        undone = [step for step in steps if harness_acted(step) and step.shown.goal is None]
        if len(undone) > 2:
            return (
                f"Playing {name} did not win, as a contract sent actions of its own at {len(undone)} steps. The last "
                f"of them carried out {quoted([effect.action for effect in undone[-1].effects])}. Let it interfere "
                "only once or twice (count in ctx.memory)."
            )
        if len(steps) >= probe.max_steps:
            return (
                f"Playing {name}, the budget of {probe.max_steps} steps ran out after {quoted(probe.episode.actions)}. "
                "Allow more steps, or leave less to do."
            )
        for number, step in enumerate(steps, 1):
            if step.action and (step.refused or step.slip):
                return (
                    f'Playing {name}, step {number}, {quoted([step.action])}, had no effect ("{step.shown.text:.200}")'
                    ". Give a `witness` that starts where the Stage ends and allows for the contracts."
                )
        return (
            f"Playing {name} ended without a win after {quoted(probe.episode.actions)}. See that no Stage or contract "
            "does what cannot be undone, and give a `witness` that finishes the task."
        )

    def _follow(self, name: str, plan: Plan, seed: int) -> Probe | None:
        player = PlanPlayer(plan)
        probe = self.runner.run(player, seed)
        if probe.episode.won:
            return probe
        self._failed.append((name, player, probe))
        return None

    def plans_to_repair(self) -> list[Plan]:
        """The failed plans most worth repairing; the empty plan makes the search a plain one over choices."""
        attempts = [(player, probe) for _, player, probe in self._failed if any(m.rest for m in player.checkpoints)]
        attempts.sort(key=lambda attempt: attempt[0].obstacle is None)
        return [player.plan for player, _ in attempts[:_SEARCHED_PLANS]] or [()]

    def _plans(self) -> Iterator[tuple[str, tuple[Action, ...]]]:
        wins = sorted((episode for episode in self.recorded if episode.won), key=lambda episode: len(episode.steps))
        plans = [("hint", hint) for hint in self.hints]
        for win in wins:
            staged = tuple(effect.action for effect in win.staged)
            plans += [("recorded win", staged + without_retries(win.steps)), ("recorded win", tuple(win.actions))]
        if not plans:
            return
        done = [effect.action for effect in self.runner.replay(()).episode.staged]
        if any(leg.interrupt for part in self.runner.harness.components if part.chain for leg in part.chain.then):
            for source, plan in plans[:_SEARCHED_PLANS]:
                yield from ((source, other) for other in self._interleaved(_after(plan, done)))
        for source, plan in plans:
            yield source, _after(plan, done)
            yield source, plan
        staging = [action for part in self.written.components if part.stage for action in part.stage.actions]
        unplayed = tuple(staging[len(done) :])
        for hint in self.hints:
            yield from (("hint", unplayed[:count] + hint) for count in range(1, len(unplayed) + 1))
        if self.runner.harness.components:
            bare = self.runner.variant(self.runner.harness.model_copy(update={"components": ()}))
            for source, plan in list(dict.fromkeys(plans))[:_SEARCHED_PLANS]:
                if (probe := bare.replay(plan)).episode.won:
                    yield source, _after(tuple(shorten(bare, probe).episode.actions), done)
        for source, plan in plans:
            yield from ((source, plan[start:]) for start in range(1, len(plan)))

    def _interleaved(self, plan: tuple[Action, ...]) -> Iterator[tuple[Action, ...]]:
        """For a plan that plays two legs in turn: each way to move its end to where the first leg is interrupted."""
        steps = self.runner.run(PlanPlayer(plan)).episode.steps
        opened = next((number for number, step in enumerate(steps, 1) if step.shown.goal is not None), 0)
        cut = len(without_retries(steps[:opened]))
        # The two legs are about as long as each other, more often than not.
        for end in sorted(range(cut + 1, len(plan)), key=lambda end: abs(2 * end - len(plan))) if opened else ():
            second = (*plan[end + 1 :], NEXT_LEG) if plan[end] == NEXT_LEG else plan[end:]
            yield plan[:cut] + second + plan[cut:end]
            if NEXT_LEG not in second:  # its environment may not say `done`
                yield (*plan[:cut], *second, NEXT_LEG, *plan[cut:end])


def _ran_out(player: PlanPlayer, probe: Probe) -> bool:
    """Whether the step budget ended the attempt, with nothing in its way."""
    return (
        probe.episode.stop is Stop.MAX_STEPS and not player.stuck and not any(map(harness_acted, probe.episode.steps))
    )


def _after(plan: tuple[Action, ...], done: Sequence[Action]) -> tuple[Action, ...]:
    """The plan without what a Stage has done already."""
    rest, start = list(plan), 0
    for action in done:
        if action in rest[start:]:
            start = rest.index(action, start)
            del rest[start]
    return tuple(rest)
