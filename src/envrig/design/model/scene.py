"""The designer's use of an environment: it reads a task's start, and tries actions from there."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from envrig.core.episode import Step
from envrig.core.errors import InputError, RunStopped
from envrig.core.playthrough import Playthrough
from envrig.core.types import Action, Observation, Tool, as_action
from envrig.harness.spec import Harness
from envrig.runtime.pool import EnvPool


@dataclass(frozen=True, slots=True)
class Scene:
    """A task as it starts."""

    about: str
    instructions: str
    tools: tuple[Tool, ...]
    max_steps: int
    first: Observation
    state: dict[str, Any]
    secrets: frozenset[Action]
    """The actions of a secret solution. They are known only to be left out, since `--agent reference` plays them."""


def scene_of(envs: EnvPool, bare: Harness) -> Scene:
    with envs.lease() as acquire:
        env = acquire(bare.env, bare.options)
        play = Playthrough(env, bare.task, bare.seed)
        state = copy.deepcopy(env.state())
        secrets = frozenset(map(as_action, env.solution() or ()) if env.secret_solution else ())
        return Scene(env.about, play.instructions, tuple(env.tools), play.max_steps, play.first, state, secrets)


def try_actions(envs: EnvPool, bare: Harness, actions: Sequence[Action]) -> tuple[Step, ...]:
    """The steps up to the first that does not work, or until the environment breaks. The verifier is never asked."""
    steps: list[Step] = []
    with envs.lease() as acquire:
        try:
            play = Playthrough(acquire(bare.env, bare.options), bare.task, bare.seed)
            steps = play.steps
            for action in actions:
                if play.stop or (steps and not steps[-1].worked):
                    break
                play.step(action)
        except (InputError, RunStopped):
            raise
        except Exception:
            # A model's odd action must not end the run, and the prompt says that it got no answer.
            return tuple(steps)
    return tuple(steps)
