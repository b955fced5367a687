"""Retrieves the skills that suit a goal, and gives them to an agent."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Protocol, TypeVar

from envrig.core.session import Session
from envrig.runtime.runner import NamedAgent
from envrig.train.skills.skill import Skill, digest_of

MAX_SHOWN = 5
_DIVERSITY = 0.5
V = TypeVar("V")


class Embedder(Protocol[V]):
    async def embed(self, texts: Sequence[str]) -> list[V]: ...

    def similarity(self, a: V, b: V) -> float:
        """The cosine similarity of two vectors."""


class SkillBank:
    """A fixed set of skills to retrieve from. Their order does not affect which are picked."""

    def __init__(self, skills: Sequence[Skill], embedder: Embedder[Any]) -> None:
        self.skills = sorted(skills, key=lambda skill: (skill.text, skill.goals))
        self._digest = digest_of(skills)
        self._embedder = embedder
        self._vectors: list[Any] = []
        self._picked: dict[str, list[Skill]] = {}

    async def pick(self, goal: str) -> list[Skill]:
        """Up to five skills, by maximal marginal relevance: similar to the goal, and unlike those already picked."""
        if self.skills and goal not in self._picked:
            embedder = self._embedder
            self._vectors = self._vectors or await embedder.embed([retrieval_text(skill) for skill in self.skills])
            (query,) = await embedder.embed([goal])
            self._picked[goal] = self._diverse([embedder.similarity(query, vector) for vector in self._vectors])
        return self._picked.get(goal, [])

    def given_to(self, player: NamedAgent, extra: Sequence[Skill] = ()) -> NamedAgent:
        """Wrap an agent so that `session.skills` holds the skills picked for its goal, followed by `extra`."""

        async def agent(session: Session) -> None:
            session.skills = tuple(skill.text for skill in (*await self.pick(session.goal), *extra))
            await player.agent(session)

        digest = self._digest + (digest_of(extra) if extra else "")
        name = f"{player.name} with skills #{digest}" if self.skills else player.name
        return replace(player, name=name, agent=agent, variant=digest)

    def _diverse(self, relevance: Sequence[float]) -> list[Skill]:
        overlap = dict.fromkeys(range(len(self.skills)), 0.0)
        picked: list[Skill] = []
        while overlap and len(picked) < MAX_SHOWN:
            best = max(overlap, key=lambda i: (1 - _DIVERSITY) * relevance[i] - _DIVERSITY * overlap[i])
            picked.append(self.skills[best])
            del overlap[best]
            for i in overlap:
                overlap[i] = max(overlap[i], self._embedder.similarity(self._vectors[best], self._vectors[i]))
        return picked


def retrieval_text(skill: Skill) -> str:
    """The text that is embedded to retrieve a skill."""
    return "\n".join([skill.title, skill.description, *skill.goals])
