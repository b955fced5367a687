"""Who and what enters a tournament."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from envrig.api.agents import AgentFactory, names_model
from envrig.api.run import RunContext
from envrig.api.settings import AgentArg
from envrig.core.args import arg
from envrig.core.errors import InputError
from envrig.duels.record import POOL, Record
from envrig.models.chat import Model
from envrig.runtime.runner import NamedAgent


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


def open_players(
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
    record.keep_model_settings(players.settings)
    record.enter("solvers", [solver.name for solver in players.solvers])
    record.enter("authors", [writer.name for writer, _ in players.writers if authoring] + [POOL] * pool)
