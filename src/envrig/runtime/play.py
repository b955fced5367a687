"""The one function that plays an agent through a harness."""

from contextlib import ExitStack

from envrig.core.env import Env, Wrapper
from envrig.core.episode import Episode
from envrig.core.errors import InputError, RunStopped
from envrig.core.playthrough import unstarted
from envrig.core.session import Agent, play_episode
from envrig.core.threads import run_in_thread
from envrig.core.types import Observation
from envrig.harness.build import build
from envrig.harness.spec import Harness
from envrig.runtime.pool import EnvPool


async def play_harness(
    harness: Harness, envs: EnvPool, agent: Agent, contract_seed: int, agent_seed: int, max_steps: int | None = None
) -> Episode:
    """Play one episode, of at most `max_steps`. A failure becomes its `error`, unless it must stop the whole run."""
    with ExitStack() as stack:
        built = build(harness, stack.enter_context(envs.lease()), contract_seed)
        try:
            env = await run_in_thread(envs.inline, stack.enter_context, built)
        except (InputError, RunStopped):
            raise
        except Exception as error:
            return unstarted(harness.task, error)
        if max_steps is not None and max_steps < env.max_steps:
            env = _StepLimit(env, max_steps)
        return await play_episode(env, harness.task, harness.seed, agent, agent_seed)


def most_steps(harness: Harness, envs: EnvPool) -> int:
    """The step budget of the harness's episodes."""
    with envs.lease() as acquire, build(harness, acquire) as env:
        return env.max_steps


class _StepLimit(Wrapper):
    """Lowers the step budget. A task may turn out, once it is reset, to have a smaller one of its own."""

    def __init__(self, env: Env, steps: int) -> None:
        super().__init__(env)
        self.max_steps = steps

    def reset(self, task: str, seed: int) -> Observation:
        opening = super().reset(task, seed)
        self.max_steps = min(self.max_steps, self._env.max_steps)
        return opening
