"""Learning by weights: the learner plays groups of episodes, and moves towards the better ones of each."""

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from envrig.agents.learner import Learner
from envrig.core.args import arg
from envrig.core.env import Env, Wrapper
from envrig.core.episode import Episode, Stop
from envrig.core.errors import InputError, RunStopped
from envrig.core.rates import seed_of
from envrig.core.session import play_episode
from envrig.core.threads import run_in_thread
from envrig.core.types import Observation, Verdict
from envrig.harness.build import build
from envrig.harness.spec import Harness
from envrig.runtime.runner import Runner
from envrig.train.curriculum import Curriculum
from envrig.train.rigged import Rigged
from envrig.train.study import Arm, Spent, Study

GROUP = 8
RATES: Mapping[Arm, float] = {"original": 0.5, "rigged": 0.5}
_FRUITLESS_GROUPS = 25


@dataclass(frozen=True, slots=True)
class Weights:
    """Only checkpoints are stored: the learner's episodes cost less to play again than to keep."""

    study: Study
    runner: Runner
    start: Learner
    rates: Mapping[Arm, float]
    name: str = "weights"

    def pupil(self, arm: Arm, seed: int) -> "Trainee":
        return Trainee(self, arm, seed)


class Trainee:
    def __init__(self, method: Weights, arm: Arm, seed: int) -> None:
        self._method, self._arm, self._seed = method, arm, seed
        study, runner = method.study.of(arm), method.runner
        kept = runner.store.note("trainee", f"{arm}/{seed}") or {}
        self._learner = Learner(kept.get("weights", method.start._policy.weights))
        state = kept.get("curriculum")
        self._curriculum = Rigged(study, runner, seed, state) if arm == "rigged" else Curriculum(study, seed, state)

    async def learn(self, steps: int) -> Spent:
        curriculum, fruitless = self._curriculum, 0
        if curriculum.spent.agent_steps >= steps:
            return curriculum.spent
        while curriculum.spent.agent_steps < steps:
            group = await self._learn_from_a_group()
            fruitless = 0 if any(episode.steps and episode.verdict for episode in group) else fruitless + 1
            if fruitless >= _FRUITLESS_GROUPS:
                raise _no_way_on(group[-1])
            await asyncio.sleep(0)  # an inline environment never yields, and Ctrl-C is heard only here
        kept = {"weights": self._learner._policy.weights, "curriculum": curriculum.state()}
        self._method.runner.store.put_note("trainee", f"{self._arm}/{self._seed}", kept)
        return curriculum.spent

    async def play(self, task: Harness, rollouts: int) -> Sequence[Episode]:
        return [await self._episode(task, seed_of(self._seed, task.task, number)) for number in range(rollouts)]

    def harnesses(self) -> Sequence[Harness]:
        return self._curriculum.harnesses()

    def save(self, folder: Path, name: str) -> str:
        path = folder / "learners" / f"{name}.json"
        path.parent.mkdir(exist_ok=True)
        self._learner.save(path)
        return f"learner:{path}"

    async def _learn_from_a_group(self) -> list[Episode]:
        study, inline, curriculum = self._method.study, self._method.runner.envs.inline, self._curriculum
        harness = await run_in_thread(inline, curriculum.next)
        group: list[Episode] = []
        left = study.steps - int(curriculum.spent.agent_steps)
        while len(group) < GROUP and left > 0:
            group.append(await self._episode(harness, seed_of(self._seed, curriculum.turn, len(group)), left))
            left -= len(group[-1].steps)
        cut_short = not left and group[-1].stop is Stop.MAX_STEPS
        lessons = await run_in_thread(inline, curriculum.record, harness, group, cut_short)
        rewarded = [replace(episode, verdict=Verdict(episode.won, study.value(episode))) for episode in lessons]
        self._learner.update([rewarded], self._method.rates["original" if self._arm == "generated" else self._arm])
        return group

    async def _episode(self, harness: Harness, seed: int, most_steps: int | None = None) -> Episode:
        with ExitStack() as stack:
            env = stack.enter_context(build(harness, stack.enter_context(self._method.runner.envs.lease()), seed))
            if most_steps is not None and most_steps < env.max_steps:
                env = _Capped(env, most_steps)
            episode = await play_episode(env, harness.task, harness.seed, self._learner, seed)
        self._method.runner.on_episode(episode)
        return episode


class _Capped(Wrapper):
    """Ends at the run's budget. A task may turn out to have a smaller one of its own."""

    def __init__(self, env: Env, steps: int) -> None:
        super().__init__(env)
        self.max_steps = steps

    def reset(self, task: str, seed: int) -> Observation:
        opening = super().reset(task, seed)
        self.max_steps = min(self.max_steps, self._env.max_steps)
        return opening


def _no_way_on(last: Episode) -> Exception:
    if last.error:
        return RunStopped(f"{_FRUITLESS_GROUPS} groups of episodes in a row broke. The last one: {last.error}")
    return InputError(
        f"The learner picks among an observation's `choices`, and {last.task} offers none. Give {arg('agent')} a model "
        "or py:FILE:NAME."
    )
