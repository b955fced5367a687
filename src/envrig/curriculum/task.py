"""One task of a curriculum, and the rigger that works on it between reports."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from envrig.core.episode import Episode
from envrig.core.errors import InputError, RunStopped
from envrig.core.playthrough import describe
from envrig.curriculum.config import RigConfig
from envrig.curriculum.outcome import Outcome
from envrig.curriculum.rollouts import Setting, TaskRollouts
from envrig.curriculum.state import SharedState, TaskState
from envrig.curriculum.toolbox import Toolbox
from envrig.diagnosis import EnvProfile
from envrig.harness.spec import Harness, Leg
from envrig.runtime.pool import EnvPool


@dataclass(frozen=True, slots=True)
class Traits:
    """What an environment declares, which can be read without a reset."""

    deterministic: bool
    secret: bool
    max_steps: int
    inline: bool
    """If not, resets are taken to be costly."""
    reply_tool: str | None
    takes_turns: bool
    """Whether a second instance may have to wait for the first, so that checks cannot run side by side."""

    @classmethod
    def of(cls, bare: Harness, envs: EnvPool) -> "Traits":
        with envs.lease() as acquire:
            env = acquire(bare.env, bare.options)
            inline, takes_turns = env.runs_in == "inline", env._instances_take_turns
            return cls(env.deterministic, env.secret_solution, env.max_steps, inline, env.reply_tool, takes_turns)


class Task:
    def __init__(
        self,
        name: str,
        bare: Harness,
        config: RigConfig,
        shared: SharedState,
        traits: Traits,
        stored: Callable[[Setting], Mapping[str, Episode]],
        toolbox: Toolbox,
    ) -> None:
        self.name = name
        self.bare = Setting.of(bare)
        self.config = config
        self.shared = shared
        self.traits = traits
        self.toolbox = toolbox
        self.state = TaskState()
        self.rollouts = TaskRollouts(config, self.bare, stored)
        self.outcome: Outcome | None = None
        """Final under a rule that settles. Otherwise it holds until the next report."""
        self.second_look: Callable[[Sequence[Outcome]], Awaitable[Outcome]] | None = None
        """Where only the evidence of an effect is lacking: decides again, given the outcomes of the other tasks."""
        self.error: str | None = None
        """What kept the rigger from an outcome."""
        self._rigger: asyncio.Task[Outcome] | None = None
        self._lock = asyncio.Lock()

    @property
    def ended(self) -> bool:
        return self.outcome is not None or self.error is not None

    @property
    def offers_choices(self) -> bool:
        baseline = self.rollouts.episodes(self.bare).values()
        return any(episode.first.choices for episode in baseline) if baseline else self.shared.offers_choices

    def profile(self, legs: Sequence[Leg] = ()) -> EnvProfile:
        """What the diagnosis is told of the environment. Call `toolbox.load` for the task first."""
        return self.toolbox.profile(self.bare.harness, legs)

    async def advance(self, rig: Callable[[], Coroutine[Any, Any, Outcome]]) -> None:
        """Start or continue the rigger, until it asks for rollouts or has an outcome."""
        async with self._lock:
            if self.ended:
                return
            paused = self.rollouts.paused
            if self._rigger is None:
                paused.clear()
                self._rigger = asyncio.create_task(rig())
                self._rigger.add_done_callback(lambda _: paused.set())
            await paused.wait()
            if self._rigger.done():
                rigger, self._rigger = self._rigger, None
                try:
                    self.outcome = rigger.result()
                except (InputError, RunStopped):
                    raise
                except Exception as error:  # an environment may raise anything in a replay
                    self.error = describe(error)

    async def update(self, change: Callable[[], Coroutine[Any, Any, bool]]) -> bool:
        """Change the state while no rigger reads it, and drop the outcome that followed from the old one."""
        async with self._lock:
            self.outcome = self.error = None
            return await change()

    async def stop(self) -> None:
        if self._rigger:
            self._rigger.cancel()
            await asyncio.gather(self._rigger, return_exceptions=True)
            self._rigger = None
