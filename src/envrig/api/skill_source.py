"""The skills that a run starts with, and the embedder that picks among them."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from envrig.api.agents import is_free
from envrig.api.settings import RunSettings
from envrig.core.args import arg
from envrig.core.errors import InputError
from envrig.runtime.runner import NamedAgent, Runner
from envrig.train.skills.bank import Embedder, SkillBank
from envrig.train.skills.embeddings import WORDS, Embeddings, open_embedding_model
from envrig.train.skills.folder import read_bank
from envrig.train.skills.skill import Skill, digest_of
from envrig.train.skills.words import WordEmbedder


class SkillSource:
    """Opens `skills` and `embedder`, and closes them."""

    def __init__(self, settings: RunSettings) -> None:
        self.skills = skills_of(settings)
        self._model = open_embedding_model(settings.embedder, settings.timeout)

    def stored(self) -> dict[str, Any]:
        """The settings that a run stores, and compares when it is resumed."""
        digest = digest_of(self.skills) if self.skills else None
        return {"skills": digest, "embedder": self._model.name if self._model else None}

    def embedder(self, runner: Runner) -> Embedder[Any]:
        return Embeddings(self._model, runner.store, runner.ledger) if self._model else WordEmbedder()

    def given_to(self, player: NamedAgent, runner: Runner) -> NamedAgent:
        """The agent with these skills. It has no variant, since the whole run uses the same skills."""
        if not self.skills:
            if self._model:
                raise InputError(f"{arg('embedder')} picks among skills, so it needs {arg('skills', 'DIR')}.")
            return player
        return replace(SkillBank(self.skills, self.embedder(runner)).given_to(player), variant="")

    def sources_among(self, tasks: Iterable[str]) -> list[str]:
        """The tasks that any skill was induced from. Logs often name a task without its split."""
        sources = {task for skill in self.skills for task in skill.tasks}
        return [task for task in dict.fromkeys(tasks) if task in sources or task.partition("/")[2] in sources]

    async def close(self) -> None:
        if self._model:
            await self._model.close()


def skills_of(settings: RunSettings) -> list[Skill]:
    if is_free(settings.agent) and (settings.skills is not None or settings.embedder != WORDS):
        raise InputError(
            f"{arg('skills')} and {arg('embedder')} need an agent that reads text. Give {arg('agent')} a model or "
            "py:FILE:NAME."
        )
    return [] if settings.skills is None else read_bank(Path(settings.skills))
