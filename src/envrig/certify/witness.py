"""Looks for actions that win through a harness, in the cheapest places first."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from envrig.certify.bench import Bench, Probe, helped
from envrig.certify.faults import quoted
from envrig.certify.follow import Follower, Plan, without_retries
from envrig.certify.search import search
from envrig.certify.shorten import shorten
from envrig.core.args import arg
from envrig.core.episode import Episode, Stop
from envrig.core.types import Action, Choice, as_action
from envrig.harness.spec import Harness

_KNOWN = 200
_SEARCHED_PLANS = 3


@dataclass(frozen=True, slots=True)
class Witness:
    """`actions` may go on after `probe`, their replay, has ended: under other seeds they are needed."""

    actions: tuple[Action, ...]
    probe: Probe
    source: str

    @classmethod
    def of(cls, probe: Probe, source: str) -> "Witness":
        return cls(tuple(probe.episode.actions), probe, source)


class Finder:
    """`written` is the harness before its dial was resolved: its Stages still have their unplayed actions."""

    def __init__(
        self,
        bench: Bench,
        written: Harness,
        recorded: Sequence[Episode],
        hints: Sequence[Sequence[Choice]],
        *,
        may_use_solution: bool = True,
    ) -> None:
        self.bench = bench
        self.written = written
        self.recorded = recorded
        self.hints = [tuple(map(as_action, hint)) for hint in hints if hint]
        self.may_use_solution = may_use_solution
        self._failed: list[tuple[str, Follower, Probe]] = []

    @cached_property
    def known(self) -> list[Action]:
        """Actions that somebody has played on this task, those of wins first."""
        episodes = sorted(self.recorded, key=lambda episode: not episode.won)
        worked = [step.action for episode in episodes for step in episode.steps if step.action and step.worked]
        hinted = [action for hint in self.hints for action in hint]
        return list(dict.fromkeys([*(self.written.witness or ()), *hinted, *worked]))[:_KNOWN]

    def find(self, seed: int = 0) -> Witness | None:
        bench, own = self.bench, self.written.witness
        self._failed = []
        if own is not None:
            if (probe := bench.replay(own, seed)).episode.won:
                return Witness(own, probe, "file")
            if retried := self._follow("the file's witness", own, seed):
                return Witness.of(retried, "retries")
        if self.may_use_solution:
            bench.discreet = bench.secret
            if solved := self._follow("the environment's solution", None, seed):
                return Witness.of(solved, "solution")
        limit = bench.spent + bench.effort.plan_steps
        tried: set[Plan] = {own}
        for source, plan in self._plans():
            if bench.spent >= limit:
                break
            if plan not in tried:
                tried.add(plan)
                if won := self._follow(f"a {source}", plan, seed):
                    return Witness.of(shorten(bench, won), source)
        steps = bench.effort.search_steps
        if self._failed and all(_ran_out(follower, probe) for _, follower, probe in self._failed):
            steps //= 8  # a detour seldom makes a plan shorter
        if found := search(bench, self.hopeful(), self.known, seed, steps):
            return Witness.of(shorten(bench, found), "search")
        return None

    def why_not(self) -> str:
        """How the most trusted plan of the last `find` fared."""
        attempts = [attempt for attempt in self._failed if any(mark.rest for mark in attempt[1].marks)]
        if not attempts:
            return (
                "There was no plan to try: the environment has no solution() here, and no win is on record. Add a "
                f"`witness`, which is a list of actions that win, or give `rig` {arg('demos')} or {arg('prover')}."
            )
        name, follower, probe = attempts[0]
        steps, mark = probe.episode.steps, follower.marks[-1]
        if self.bench.secret:
            return "The solution is secret, so where it fails is not shown. Leave the agent a way through."
        if follower.obstacle and follower.stuck:
            return (
                f"Playing {name}, step {mark.played + 1}, {quoted(mark.rest[:1])}, did not get through in "
                f'{len(steps) - mark.played} tries ("{follower.obstacle.shown.text:.200}"). Leave the agent a way '
                "to lift that obstacle or get round it, and give the actions that do so as `witness`."
            )
        undone = [step for step in steps if helped(step) and step.shown.goal is None]
        if len(undone) > 2:
            return (
                f"Playing {name} did not win, as a contract sent actions of its own at {len(undone)} steps. The last "
                f"of them carried out {quoted([effect.action for effect in undone[-1].effects])}. Let it interfere "
                "only once or twice (count in ctx.memory)."
            )
        if len(steps) >= probe.budget:
            return (
                f"Playing {name}, the budget of {probe.budget} steps ran out after {quoted(probe.episode.actions)}. "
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
        follower = Follower(plan)
        probe = self.bench.run(follower, seed)
        if probe.episode.won:
            return probe
        self._failed.append((name, follower, probe))
        return None

    def hopeful(self) -> list[Plan]:
        """The failed plans most worth repairing; the empty plan makes the search a plain one over choices."""
        attempts = [(follower, probe) for _, follower, probe in self._failed if any(m.rest for m in follower.marks)]
        attempts.sort(key=lambda attempt: attempt[0].obstacle is None)
        return [follower.plan for follower, _ in attempts[:_SEARCHED_PLANS]] or [()]

    def _plans(self) -> Iterator[tuple[str, tuple[Action, ...]]]:
        wins = sorted((episode for episode in self.recorded if episode.won), key=lambda episode: len(episode.steps))
        plans = [("hint", hint) for hint in self.hints]
        for win in wins:
            staged = tuple(effect.action for effect in win.staged)
            plans += [("recorded win", staged + without_retries(win.steps)), ("recorded win", tuple(win.actions))]
        if not plans:
            return
        done = [effect.action for effect in self.bench.replay(()).episode.staged]
        for source, plan in plans:
            yield source, _after(plan, done)
            yield source, plan
        staging = [action for part in self.written.components if part.stage for action in part.stage.actions]
        unplayed = tuple(staging[len(done) :])
        for hint in self.hints:
            yield from (("hint", unplayed[:count] + hint) for count in range(1, len(unplayed) + 1))
        if self.bench.harness.components:
            bare = self.bench.beside(self.bench.harness.model_copy(update={"components": ()}))
            for source, plan in list(dict.fromkeys(plans))[:_SEARCHED_PLANS]:
                if (probe := bare.replay(plan)).episode.won:
                    yield source, _after(tuple(shorten(bare, probe).episode.actions), done)
        for source, plan in plans:
            yield from ((source, plan[start:]) for start in range(1, len(plan)))


def _ran_out(follower: Follower, probe: Probe) -> bool:
    """Whether the step budget ended the attempt, with nothing in its way."""
    return probe.episode.stop is Stop.MAX_STEPS and not follower.stuck and not any(map(helped, probe.episode.steps))


def _after(plan: tuple[Action, ...], done: Sequence[Action]) -> tuple[Action, ...]:
    """The plan without what a Stage has done already."""
    rest, start = list(plan), 0
    for action in done:
        if action in rest[start:]:
            start = rest.index(action, start)
            del rest[start]
    return tuple(rest)
