"""A bounded best-first search for detours: a few actions after which a plan that was stuck goes on."""

import heapq
import itertools
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from random import Random

from envrig.agents.blind import random_action
from envrig.certify.copying import CommandReader
from envrig.certify.parts import texts_of
from envrig.certify.plans import Plan, PlanPlayer
from envrig.certify.runner import Probe, ProbeRunner
from envrig.core.playthrough import Playthrough
from envrig.core.schema import misfit
from envrig.core.types import Action, Choice, Observation, Tool, as_action

_PATIENCE = 4
_DRAWN = 12
"""How many calls are drawn from the schemas where no choices are offered."""
_NEW, _FAMILIAR, _NAMED, _EARLIER, _SEEN = 1.0, 3.0, 0.3, 1.5, 3.0
"""Costs: an action that the last one opened up; any other; the factor for one that the contract or its refusal
names; leaving the plan before the obstacle; and a place that another detour has reached."""


@dataclass(frozen=True, slots=True)
class _Node:
    cost: float
    to_go: int
    """How many steps of the plan lay beyond the obstacle that this detour is to get round."""
    actions: tuple[Action, ...]
    plan: Plan
    offered_before: frozenset[Choice] = frozenset()
    reason: str = ""


def search(runner: ProbeRunner, plans: Iterable[Plan], known: Sequence[Action], seed: int, steps: int) -> Probe | None:
    """A win found within about `steps` steps. `known` actions are tried where the environment offers no choices."""
    return _Search(runner, known, seed).run(plans, runner.steps + steps)


class _Search:
    def __init__(self, runner: ProbeRunner, known: Sequence[Action], seed: int) -> None:
        self.runner, self.known, self.seed = runner, known, seed
        self.written = [text for contract in runner.contracts for text in texts_of(contract)]
        self.heap: list[tuple[float, int, _Node]] = []
        self.order = itertools.count()
        self.pushed: set[tuple[tuple[Action, ...], Plan]] = set()
        self.reached: set[object] = set()
        self.quoted: dict[str, list[Action]] = {}
        self.random = Random(0)

    def run(self, plans: Iterable[Plan], limit: int) -> Probe | None:
        for plan in plans:
            self.heap.append((-1.0, next(self.order), _Node(0.0, -1, (), plan)))
        while self.heap and self.runner.steps < limit:
            probe = self._attempt(heapq.heappop(self.heap)[2])
            if probe.episode.won:
                return probe
        return None

    def _attempt(self, node: _Node) -> Probe:
        player = PlanPlayer(node.plan, _PATIENCE)

        def detour_then_plan(play: Playthrough) -> None:
            play.step_through(node.actions)
            player(play)

        probe = self.runner.run(detour_then_plan, self.seed)
        if not player.checkpoints:
            return probe
        to_go = len(player.checkpoints[-1].rest)
        if node.to_go < 0 or (player.obstacle and to_go < node.to_go):
            self._branch_along(node, player, probe)
        elif not probe.episode.steps[len(node.actions) - 1].refused:
            seen = player.checkpoints[0].seen
            place = (seen.text, tuple(seen.choices or ()), node.to_go)
            cost = node.cost + _SEEN * (place in self.reached)
            self.reached.add(place)
            self._branch(replace(node, cost=cost), seen, probe)
        return probe

    def _branch_along(self, node: _Node, player: PlanPlayer, probe: Probe) -> None:
        """Start detours at the obstacle, and at each moment before it."""
        played = tuple(step.action for step in probe.episode.steps if step.action)
        reason = player.obstacle.shown.text if player.obstacle else ""
        to_go = len(player.checkpoints[-1].rest)
        for back, point in enumerate(reversed(player.checkpoints)):
            plan = None if node.plan is None else point.rest
            start = _Node(back and _EARLIER + back / 10, to_go, played[: point.played], plan, reason=reason)
            self._branch(start, point.seen, probe)
            if plan and not back:
                self._branch(replace(start, cost=_NEW, plan=plan[1:]), point.seen, probe)

    def _branch(self, node: _Node, seen: Observation, probe: Probe) -> None:
        told = " ".join([node.reason, *self.written]).lower()
        words = set(re.findall(r"\w+", told))
        offered = frozenset(seen.choices or ())
        choices = seen.choices or self._free_form(seen, probe)
        for choice in dict.fromkeys([*choices, *self._quoted_commands(node.reason, probe)]):
            action = as_action(choice)
            name = str(action).lower()
            cost = _FAMILIAR if choice in node.offered_before else _NEW
            if re.split(r"\W", name)[0] in words:
                cost *= _NAMED * (_NAMED if name in told else 1)
            child = _Node(node.cost + cost, node.to_go, (*node.actions, action), node.plan, offered, node.reason)
            if (child.actions, child.plan) not in self.pushed:
                self.pushed.add((child.actions, child.plan))
                heapq.heappush(self.heap, (child.cost + child.to_go, next(self.order), child))

    def _free_form(self, seen: Observation, probe: Probe) -> list[Action]:
        tools = probe.recording.frames[-1].tools
        self.runner.steps += _DRAWN
        text = f"{probe.episode.goal} {probe.episode.first.text} {seen.text}"
        drawn = [
            random_action([tool], seen, text, self.random) for tool in tools for _ in range(_DRAWN // len(tools) + 1)
        ]
        candidates = (*self.known, *calls_with_known_arguments(tools, self.known), *drawn)
        return [action for action in candidates if misfit(action, tools) is None]

    def _quoted_commands(self, reason: str, probe: Probe) -> list[Action]:
        """Commands that a refusal quotes, which the choices may leave out."""
        if reason not in self.quoted:
            self.quoted[reason] = CommandReader([*self.known, *probe.episode.actions]).commands(
                reason, Observation(reason)
            )
        return self.quoted[reason]


def calls_with_known_arguments(tools: Sequence[Tool], known: Sequence[Action]) -> list[Action]:
    """Calls of tools that nobody has played, with the values that other calls gave to arguments of the same name."""
    values = {name: value for action in reversed(known) for name, value in action.args.items()}
    played = {action.tool for action in known}
    needs = {tool.name: tool.parameters.get("required") for tool in tools if tool.name not in played}
    return [Action(tool, {name: values.get(name) for name in names}) for tool, names in needs.items() if names]
