"""Which of a run's episodes are exported, and what is known about each."""

import json
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

from envrig.core.episode import Episode
from envrig.core.rates import seed_of
from envrig.core.types import DO, NEXT_LEG, Tool
from envrig.duels.record import Record
from envrig.harness.kit import shown_tools
from envrig.harness.spec import ContractSpec
from envrig.runtime.store import Entry, Store

_HELD_OUT = "held-out"


class Leg(NamedTuple):
    """One of the tasks that an episode plays. `options` are JSON."""

    env: str
    task: str
    seed: int
    options: str


class Declared(NamedTuple):
    """What an environment says of itself. `secret_solution` is None where that is not known."""

    tools: Sequence[Tool] = ()
    secret_solution: bool | None = None
    reply_tool: str | None = None


@dataclass(frozen=True, slots=True)
class Picked:
    """An episode to export. `tools` is empty unless they cover all that it did."""

    id: str
    episode: Episode
    agent: str
    tools: tuple[Tool, ...]
    reply_tool: str | None
    facts: Mapping[str, Any]
    """The outcome and the origin, as both formats give them."""


@dataclass(slots=True)
class Selection:
    store: Store
    declared: Callable[[Leg], Declared]
    wins: bool = False
    tasks: Sequence[str] = ()
    purposes: Sequence[str] = ()
    secret_solutions: bool = False
    left_out: Counter[str] = field(default_factory=Counter)

    def __iter__(self) -> Iterator[Picked]:
        """One record is in memory at a time."""
        settings = self.store.note("run", "settings") or {}
        agent, run = str(settings.get("agent") or "unknown"), f"{seed_of(settings):08x}"
        solvers = {play.episode: play.solver for play in Record(self.store).plays()}
        harness_of = lru_cache(maxsize=64)(lambda digest: self.store.note("harness", digest) or {})
        for entry in self.store.entries():
            if reason := self._objection(entry):
                self.left_out[reason] += 1
                continue
            harness, hunts = harness_of(entry.harness), entry.hunts_witness
            player = entry.kind if hunts else solvers.get(entry.id, agent)
            envs = [self.declared(leg) for leg in _legs(harness, "", {})]
            may_be_secret = any(env.secret_solution is not False for env in envs) and not self.secret_solutions
            if may_be_secret and (hunts or player == "reference"):
                self.left_out["secret_solution"] += 1
                continue
            episode = self.store.record(entry)
            facts = {
                "success": bool(entry.success),
                "reward": entry.score,
                "task": entry.task,
                "env": harness.get("env"),
                "harness": entry.harness if harness.get("components") else None,
                "purpose": entry.purpose,
                "stop": episode.stop.value,
            }
            yield Picked(
                f"{run}/{entry.id}", episode, player, _tools(episode, envs, harness), envs[0].reply_tool, facts
            )

    def _objection(self, entry: Entry) -> str | None:
        kind = entry.kind
        if entry.error is not None or entry.success is None:
            return "error"
        if (self.tasks and entry.task not in self.tasks) or (self.purposes and kind not in self.purposes):
            return "not_chosen"
        if not self.purposes and (entry.hunts_witness or kind == _HELD_OUT):
            return "held_out" if kind == _HELD_OUT else "not_the_agent"
        return "lost" if self.wins and not entry.success else None


def _legs(harness: Mapping[str, Any], env: str, options: Mapping[str, Any]) -> Iterator[Leg]:
    """The harness's own task, and then those of its Chains, which inherit `env` and with it `options`."""
    own = (harness.get("env") or env).lower()
    if harness.get("options") is not None or own != env:
        options = harness.get("options") or {}
    yield Leg(own, harness.get("task", ""), harness.get("seed", 0), json.dumps(options))
    for part in harness.get("components", ()):
        for leg in (part.get("chain") or {}).get("then", ()):
            yield from _legs(leg, own, options)


def _tools(episode: Episode, envs: Sequence[Declared], harness: Mapping[str, Any]) -> tuple[Tool, ...]:
    contracts = [ContractSpec(**part["contract"]) for part in harness.get("components", ()) if part.get("contract")]
    declared = list({tool.name: tool for env in envs for tool in env.tools}.values())
    tools = {tool.name: tool for tool in shown_tools(contracts, declared, envs[0].reply_tool, harness.get("dial", 1))}
    used = {action.tool for action in episode.actions} - {NEXT_LEG.tool}
    if not tools and used == {DO.name}:
        return (DO,)
    return tuple(tools.values()) if used <= tools.keys() else ()


def schemas(tools: Sequence[Tool]) -> list[dict[str, Any]]:
    """As Chat Completions takes them, which is the form of both ATIF and TRL."""
    functions = ({"name": t.name, "description": t.description, "parameters": dict(t.parameters)} for t in tools)
    return [{"type": "function", "function": function} for function in functions]
