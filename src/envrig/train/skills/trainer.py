"""Learning by skills: a model writes skills from each group of episodes, and the agent is shown them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from envrig.core.episode import Episode, Metric
from envrig.core.session import Agent
from envrig.harness.spec import Harness
from envrig.runtime.recorded_model import RecordedModel
from envrig.runtime.runner import NamedAgent, Runner, all_of
from envrig.train.recorded import RecordedPlayer
from envrig.train.skills.bank import Embedder, SkillBank
from envrig.train.skills.check import helpful_skills
from envrig.train.skills.folder import write_bank
from envrig.train.skills.induction import MOST_SKILLS, contrast, induce
from envrig.train.skills.merge import merged
from envrig.train.skills.skill import Skill
from envrig.train.skills.words import cosine, vector_of

_CHECK_TASKS = 3
_GOAL = 1000


@dataclass(frozen=True, slots=True)
class SkillConfig:
    agent: NamedAgent
    start: Sequence[Skill]
    embedder: Embedder[Any]
    inducer: RecordedModel
    check_pairs: int
    metric: Metric
    warn: Callable[[str], None]


class _State(BaseModel):
    skills: list[Skill]
    goals: dict[str, str] = {}
    """The goal of each task that has been trained on."""
    updates: int = 0
    """How many groups it has been given."""


class SkillTrainer:
    """A `Trainer` that leaves the weights alone, and adds skills to a bank."""

    def __init__(self, config: SkillConfig, runner: Runner, tasks: Sequence[Harness], seed: int) -> None:
        self.player = RecordedPlayer(runner, self._named, tasks, seed, (1 + MOST_SKILLS) * config.check_pairs)
        self._config, self._tasks, self._seed = config, tasks, seed
        self.restore({"skills": config.start})

    @property
    def agent(self) -> Agent:
        return self._named().agent

    async def update(self, groups: Sequence[Sequence[Episode]]) -> None:
        state = self._state
        examples = [contrast([group], self._reward) for group in groups]
        state.goals |= {shown[0].task: shown[0].goal[:_GOAL] for shown in examples if shown}
        learned = await all_of(self._skills_from(shown, state.updates + n) for n, shown in enumerate(examples))
        state.skills = merged(state.skills, (skill for skills in learned for skill in skills))
        state.updates += len(groups)
        self._bank = SkillBank(state.skills, self._config.embedder)

    def state(self) -> dict[str, Any]:
        return self._state.model_dump(mode="json")

    def restore(self, state: Mapping[str, Any]) -> None:
        self._state = _State.model_validate(state)
        self._bank = SkillBank(self._state.skills, self._config.embedder)

    def save(self, path: Path) -> str:
        write_bank(path, self._state.skills)
        return str(path)

    def _named(self) -> NamedAgent:
        return self._bank.given_to(self._config.agent)

    def _reward(self, episode: Episode) -> float:
        return episode.reward(self._config.metric)

    async def _skills_from(self, shown: Sequence[Episode], number: int) -> list[Skill]:
        config, known = self._config, self._state.skills
        if not shown:
            return []
        if (skills := await induce(config.inducer, shown)) is None:
            config.warn(f"{config.inducer.name} gave no usable skills for some tasks, or had no room for them.")
            return []
        if not config.check_pairs:
            return skills
        texts = [skill.text for skill in known]
        repeats = [skill for skill in skills if [kept.text for kept in merged(known, [skill])] == texts]
        new = merged([], (skill for skill in skills if skill not in repeats))
        tasks, budget = self._nearest(shown[0].task)[: config.check_pairs], self.player.for_checks()

        async def play(extra: Sequence[Skill]) -> list[Episode] | None:
            agent, episodes = self._bank.given_to(config.agent, extra), list[Episode]()
            for place, task in enumerate(tasks):
                numbers = range(place, config.check_pairs, len(tasks))
                episodes += (await budget.play(task, agent, f"check.{self._seed}.{number}", numbers)).values()
            return episodes if len(episodes) == config.check_pairs else None

        return repeats + await helpful_skills(new, play, self._reward)

    def _nearest(self, task: str) -> list[Harness]:
        """The task, and the tasks trained on so far whose goals are most similar to its goal."""
        goals = self._state.goals
        ours, met = vector_of(goals[task]), [bare for bare in self._tasks if bare.task in goals]
        met.sort(key=lambda bare: (bare.task != task, -cosine(ours, vector_of(goals[bare.task]))))
        return met[:_CHECK_TASKS]
