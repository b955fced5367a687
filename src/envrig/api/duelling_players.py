"""Who and what enters a tournament."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from envrig.api.agents import AgentFactory, names_model
from envrig.api.run import RunContext
from envrig.api.settings import AgentArg, PathArg
from envrig.core.args import arg
from envrig.core.errors import InputError
from envrig.duels.author import audited
from envrig.duels.pool import read_sources
from envrig.duels.record import POOL, Entry, Record
from envrig.models.chat import Model
from envrig.runtime.runner import NamedAgent
from envrig.runtime.store import differences


@dataclass(frozen=True, slots=True)
class Players:
    solvers: list[NamedAgent]
    writers: list[tuple[Model, Model]]
    """Each author as it writes, with --author-option, and as it judges."""
    settings: dict[str, Any]
    """How the models are called."""
    writing: AgentFactory

    async def aclose(self) -> None:
        await self.writing.close()


def cast_players(
    ready: RunContext, models: Sequence[AgentArg], others: Sequence[AgentArg], author_options: Mapping[str, Any]
) -> Players:
    if not models and not others:
        raise InputError(
            f"A tournament needs players. Give {arg('model', 'NAME')} for each, such as "
            f"{arg('model', 'openai/gpt-4o-mini')}."
        )
    solvers: dict[str, NamedAgent] = {}
    for agent in _distinct([*models, *others]):
        if isinstance(agent, str) and agent.partition(":")[0] == "learner":
            raise InputError("The learner picks among choices, and a tournament's environments list none.")
        player = replace(ready.agents.player(agent, "model" if agent in models else "solver", "solver"), role="solver")
        if player.name in solvers or player.name == POOL:
            raise InputError(f"Two players have the name {player.name}, and a run keeps no addresses. Rename one.")
        solvers[player.name] = player
    writing = AgentFactory(
        ready.settings.replace(model_options={**ready.settings.model_options, **author_options}), ready.envs
    )
    specs = _distinct([agent for agent in models if names_model(agent)])
    writers = [(writing.model(spec, scope="author"), ready.agents.model(spec, scope="judge")) for spec in specs]
    stored = ready.agents.stored()
    if writers:
        stored["author_options"] = writing.stored()["model_options"]
    return Players(list(solvers.values()), writers, stored, writing)


def _distinct(agents: list[AgentArg]) -> list[AgentArg]:
    """Without repeats. A user's model may not be hashable."""
    return [agent for place, agent in enumerate(agents) if agent not in agents[:place]]


def enter_players(record: Record, players: Players, authoring: bool, pool: bool) -> None:
    """Models that enter later must be called as the earlier ones were."""
    earlier = record.store.note("run", "models") or {} if record.store.notes("spending") else {}
    if changes := differences({**players.settings, **earlier}, {**earlier, **players.settings}):
        raise InputError(
            "This tournament's models were called with other settings:\n  "
            + "\n  ".join(changes)
            + f"\nRepeat those, or choose another {arg('out')}."
        )
    record.store.put_note("run", "models", {**earlier, **players.settings})
    record.enter("solvers", [solver.name for solver in players.solvers])
    record.enter("authors", [writer.name for writer, _ in players.writers if authoring] + [POOL] * pool)


def read_pool(paths: Sequence[PathArg]) -> dict[str, str]:
    """The text of each file, by its name."""
    pool: dict[str, str] = {}
    for path in paths:
        for name, source in read_sources(str(path).removeprefix("authored:")).items():
            if pool.setdefault(name, source) != source:
                raise InputError(f"{arg('pool', path)}: another file of the pool is also called {name}. Rename one.")
    return pool


async def enter_pool(record: Record, pool: Mapping[str, str]) -> None:
    known = {name: entry for name in pool if (entry := record.entry(POOL, name))}
    if edited := [name for name, entry in known.items() if entry.standing.source != pool[name]]:
        raise InputError(
            f"{arg('pool')}: {edited[0]} has changed since it entered this tournament. Give the new version another "
            f"name, or choose another {arg('out')}."
        )
    for name in [name for name in pool if name not in known]:
        record.put_entry(Entry(POOL, name, (await audited(pool[name], name),)))
