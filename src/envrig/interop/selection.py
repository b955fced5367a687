"""Which of a run's episodes are exported, and what is known about each."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

from envrig.core.episode import Episode
from envrig.core.nouns import DO, NEXT_LEG, Tool
from envrig.core.rates import seed_of
from envrig.rollout.store import Entry, Store

_WITNESS_HUNTS = ("demonstration", "replay", "prove")
"""Purposes of episodes that were not the agent's own, and may play a solution."""
_HELD_OUT = "held-out"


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
    declared: Callable[[str], Declared]
    wins: bool = False
    tasks: Sequence[str] = ()
    purposes: Sequence[str] = ()
    secret_solutions: bool = False
    left_out: Counter[str] = field(default_factory=Counter)

    def __iter__(self) -> Iterator[Picked]:
        """One record is in memory at a time."""
        settings = self.store.note("run", "settings") or {}
        agent, run = str(settings.get("agent") or "unknown"), f"{seed_of(settings):08x}"
        harness_of = lru_cache(maxsize=64)(lambda digest: self.store.note("harness", digest) or {})
        for entry in self.store.entries():
            harness = harness_of(entry.harness)
            envs = [self.declared(name) for name in _environments(harness)]
            if reason := self._objection(entry, agent, envs):
                self.left_out[reason] += 1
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
            player = entry.purpose if _kind(entry) in _WITNESS_HUNTS else agent
            yield Picked(f"{run}/{entry.id}", episode, player, _tools(episode, envs), envs[0].reply_tool, facts)

    def _objection(self, entry: Entry, agent: str, envs: Sequence[Declared]) -> str | None:
        kind = _kind(entry)
        if entry.error is not None or entry.success is None:
            return "error"
        if (self.tasks and entry.task not in self.tasks) or (self.purposes and kind not in self.purposes):
            return "not_chosen"
        if not self.purposes and kind in (*_WITNESS_HUNTS, _HELD_OUT):
            return "held_out" if kind == _HELD_OUT else "not_the_agent"
        may_be_secret = any(env.secret_solution is not False for env in envs) and not self.secret_solutions
        if may_be_secret and (agent == "reference" or kind in _WITNESS_HUNTS):
            return "secret_solution"
        return "lost" if self.wins and not entry.success else None


def _kind(entry: Entry) -> str:
    """The purpose without its arm, seed or bank of skills."""
    return entry.purpose.partition("@")[0].partition(".")[0]


def _environments(harness: Mapping[str, Any]) -> list[str]:
    """The harness's own, and then those of its legs."""
    names, waiting = [harness.get("env") or ""], [harness]
    while waiting:
        chains = [part["chain"] for part in waiting.pop().get("components", ()) if part.get("chain")]
        waiting += (legs := [leg for chain in chains for leg in chain["then"]])
        names += [leg["env"] for leg in legs if leg.get("env")]
    return list(dict.fromkeys(name.lower() for name in names))


def _tools(episode: Episode, envs: Sequence[Declared]) -> tuple[Tool, ...]:
    tools = {tool.name: tool for env in envs for tool in env.tools}
    used = {action.tool for action in episode.actions} - {NEXT_LEG.tool}
    if not tools and used == {DO.name}:
        return (DO,)
    return tuple(tools.values()) if used <= tools.keys() else ()


def schemas(tools: Sequence[Tool]) -> list[dict[str, Any]]:
    """As Chat Completions takes them, which is the form of both ATIF and TRL."""
    functions = ({"name": t.name, "description": t.description, "parameters": dict(t.parameters)} for t in tools)
    return [{"type": "function", "function": function} for function in functions]
