"""Learning by skills: play a batch of tasks with the current bank, induce from what happened, and repeat."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from envrig.core.episode import Episode
from envrig.core.errors import EpisodeError, InputError, RunStopped
from envrig.core.rates import seed_of
from envrig.core.threads import run_in_thread
from envrig.curriculum.outcome import Outcome
from envrig.curriculum.plan import Plan
from envrig.curriculum.rig import rig_task
from envrig.curriculum.trials import Trials
from envrig.design.brief import Designer
from envrig.harness.spec import Harness
from envrig.runtime.play import most_steps
from envrig.runtime.pool import EnvPool
from envrig.runtime.recorded_model import RecordedModel
from envrig.runtime.runner import NamedAgent, Runner, all_of
from envrig.train.metered import Metered
from envrig.train.skills.bank import Bank, Embedder
from envrig.train.skills.check import helpful
from envrig.train.skills.folder import write_bank
from envrig.train.skills.induction import MOST_SKILLS, contrast, induce
from envrig.train.skills.merge import merged
from envrig.train.skills.purse import OutOfSteps, Purse
from envrig.train.skills.skill import Skill
from envrig.train.skills.words import cosine, vector_of
from envrig.train.study import Arm, Spent, Study

ROLLOUTS = 5
"""Of a task that is played as it stands."""
_BATCH = 8
_OUTCOMES = 32
_CHECKED_ON = 3
_GOAL = 1000


@dataclass(frozen=True, slots=True)
class Skills:
    study: Study
    runner: Runner
    player: NamedAgent
    start: Sequence[Skill]
    embedder: Embedder[Any]
    inducer: RecordedModel
    designer: Callable[[EnvPool], Designer]
    max_rollouts: int
    """For rigging one task."""
    check_pairs: int
    warn: Callable[[str], None]
    name: str = "skills"

    def pupil(self, arm: Arm, seed: int) -> "Reader":
        return Reader(self, arm, seed)


class _Progress(BaseModel):
    """What is stored after each batch. A batch that was cut off is played again, from the run's episodes."""

    skills: list[Skill]
    spent: Spent = Spent()
    visits: int = 0
    settled: dict[str, Harness] = {}
    """By task: its last harness, or the bare task where the rigger left it so."""
    outcomes: list[Outcome] = []
    goals: dict[str, str] = {}
    environments: list[str] = []


class Reader:
    """One seed of one arm. The arms differ in `_visit` and in their tasks alone."""

    def __init__(self, method: Skills, arm: Arm, seed: int) -> None:
        self._method, self._arm, self._seed = method, arm, seed
        kept = method.runner.store.note("reader", f"{arm}/{seed}")
        self._progress = _Progress.model_validate(kept or {"skills": method.start})
        self._bank = Bank(self._progress.skills, method.embedder)
        self._order = sorted(method.study.of(arm).train, key=lambda bare: seed_of(seed, bare.task))

    async def learn(self, steps: int) -> Spent:
        method, progress, envs = self._method, self._progress, self._method.runner.envs
        longest = await run_in_thread(envs.inline, most_steps, self._order[0], envs)
        rollouts = method.max_rollouts if self._arm == "rigged" else ROLLOUTS
        checks = (1 + MOST_SKILLS) * method.check_pairs
        fruitless = 0
        while (spent := int(progress.spent.agent_steps)) < steps:
            size = max(1, min((steps - spent) // ((rollouts + checks) * longest), _BATCH, len(self._order)))
            share = (method.study.steps - spent) // size
            if (training := share - checks * longest) < longest:
                break
            with ExitStack() as stack:
                episodes = await self._batch(size, training, share - training, stack)
            if any(episode.steps and episode.verdict for episode in episodes):
                fruitless = 0
                method.runner.store.put_note("reader", f"{self._arm}/{self._seed}", progress.model_dump(mode="json"))
            elif (fruitless := fruitless + size) >= min(_BATCH, len(self._order)):
                raise _no_way_on(episodes)
        return progress.spent

    async def play(self, task: Harness, rollouts: int) -> Sequence[Episode]:
        player = self._bank.given_to(self._method.player)
        return list((await self._method.runner.play(task, player, f"held-out.{self._seed}", range(rollouts))).values())

    def harnesses(self) -> Sequence[Harness]:
        return [harness for harness in self._progress.settled.values() if harness.components]

    def save(self, folder: Path, name: str) -> str:
        write_bank(folder / "skills" / name, self._progress.skills)
        return str(folder / "skills" / name)

    async def _batch(self, size: int, training: int, checking: int, stack: ExitStack) -> list[Episode]:
        """Each task has a purse of its own, so that nothing depends on which finishes first."""
        method, progress = self._method, self._progress
        envs = Metered(method.runner.envs, method.study.solutions)
        visits = range(progress.visits, progress.visits + size)
        tasks = [self._order[visit % len(self._order)] for visit in visits]
        purses = [Purse(method.runner, envs, f"{self._seed}.{visit}", training) for visit in visits]
        for purse in purses:
            stack.callback(purse.store.close)
        outcomes = await all_of(map(self._visit, tasks, purses))
        lessons = [contrast(purse.played.values(), method.study.value) for purse in purses]
        trained_on = [key for purse in purses for key in purse.played]
        progress.goals |= {
            bare.task: shown[0].goal[:_GOAL] for bare, shown in zip(tasks, lessons, strict=True) if shown
        }
        for purse in purses:
            purse.left += checking
        learned = await all_of(map(self._skills_from, lessons, purses))

        progress.skills = merged(progress.skills, (skill for skills in learned for skill in skills))
        self._bank = Bank(progress.skills, method.embedder)
        progress.visits += size
        progress.outcomes = [*progress.outcomes, *filter(None, outcomes)][-_OUTCOMES:]
        progress.settled |= {outcome.bare.task: outcome.harness or outcome.bare for outcome in filter(None, outcomes)}
        progress.environments = sorted({*progress.environments, *trained_on})
        episodes = [episode for purse in purses for group in purse.played.values() for episode in group]
        progress.spent = _plus(progress.spent, episodes, envs.steps, len(progress.environments))
        return episodes

    async def _visit(self, bare: Harness, purse: Purse) -> Outcome | None:
        """Whatever the agent plays here stays in the purse as its training data, however the rigging ends."""
        method, study, settled = self._method, self._method.study, self._progress.settled
        player = self._bank.given_to(method.player)
        with suppress(OutOfSteps, EpisodeError):
            if self._arm == "rigged" and (study.rerig or bare.task not in settled):
                designer = method.designer(purse.envs)
                plan = Plan(purse, player, designer, study.band, method.max_rollouts, metric=study.metric)
                return await rig_task(Trials(plan, bare), [o for o in self._progress.outcomes if o.bare != bare])
            await purse.play(settled.get(bare.task, bare), player, "baseline", range(ROLLOUTS))
        return None

    async def _skills_from(self, shown: Sequence[Episode], purse: Purse) -> list[Skill]:
        method, known = self._method, self._progress.skills
        if not shown:
            return []
        if (skills := await induce(method.inducer, shown)) is None:
            method.warn(f"{method.inducer.name} gave no usable skills for some tasks, or had no room for them.")
            return []
        if not method.check_pairs:
            return skills
        texts = [skill.text for skill in known]
        repeats = [skill for skill in skills if [kept.text for kept in merged(known, [skill])] == texts]
        new = merged([], (skill for skill in skills if skill not in repeats))
        trial = (self._bank, method.player, self._nearest(shown[0].task), method.check_pairs, purse)
        return repeats + await helpful(new, *trial, method.study.value)

    def _nearest(self, task: str) -> list[Harness]:
        """The task, and those met so far whose goals are most like its own."""
        goals = self._progress.goals
        ours, met = vector_of(goals[task]), [bare for bare in self._order if bare.task in goals]
        return sorted(met, key=lambda bare: (bare.task != task, -cosine(ours, vector_of(goals[bare.task]))))[
            :_CHECKED_ON
        ]


def _plus(spent: Spent, episodes: Sequence[Episode], search_steps: int, environments: int) -> Spent:
    return Spent(
        agent_steps=spent.agent_steps + sum(len(episode.steps) for episode in episodes),
        replay_steps=spent.replay_steps + sum(len(episode.staged) for episode in episodes),
        search_steps=spent.search_steps + search_steps,
        episodes=spent.episodes + sum(episode.error is None for episode in episodes),
        errors=spent.errors + sum(episode.error is not None for episode in episodes),
        environments=environments,
    )


def _no_way_on(episodes: Sequence[Episode]) -> Exception:
    if errors := [episode.error for episode in episodes if episode.error]:
        return RunStopped(f"A whole batch of training episodes broke. The last one: {errors[-1]}")
    return InputError("The agent took no step on a whole batch of tasks, so there is nothing to learn from.")
