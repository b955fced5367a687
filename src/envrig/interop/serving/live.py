"""An episode that a client drives, one call at a time."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

from envrig.core.episode import Episode, InvalidTurn, Metric
from envrig.core.errors import InputError
from envrig.core.playthrough import Playthrough, unstarted
from envrig.core.types import NEXT_LEG, Observation, Tool, as_action
from envrig.harness.build import build
from envrig.harness.layer import joined
from envrig.harness.spec import Harness
from envrig.runtime.pool import EnvPool

FINISH = Tool(
    "envrig_finish", "Stop working on the current task and have it judged as it stands. There is no way back."
)
"""A client's equivalent of an agent returning. It is the only exit from an environment that never says `done`."""
BROKE = "The episode broke for a reason that is not the agent's, and has no reward. The server's log has the cause."


class LiveEpisode:
    """A `Playthrough` that leases its environments until it ends. Any error but InputError is recorded in `episode`."""

    def __init__(self, envs: EnvPool, harness: Harness, seed: int) -> None:
        self.harness = harness
        self.episode: Episode | None = None
        """The record, once the episode has ended."""
        self.goal, self.seen, self.steps = "", Observation("", done=True), 0
        self.tools: Sequence[Tool] = ()
        self.instructions = ""
        self.max_steps, self.deterministic, self.legs_left, self.invalid_turn = 0, True, 0, False
        self._held = ExitStack()
        try:
            env = self._held.enter_context(build(harness, self._held.enter_context(envs.lease()), seed))
            self._play = Playthrough(env, harness.task, harness.seed)
            self.max_steps, self.deterministic = env.max_steps, env.deterministic
            self.instructions = self._play.instructions
            self._refresh()
        except InputError:
            self.close()
            raise
        except Exception as error:
            self._end(unstarted(harness.task, error))

    def step(self, given: object) -> None:
        """Take a step with whatever the client sent. Input that is not an action still costs a step."""
        try:
            try:
                action = as_action(given)
            except ValueError as error:
                self._play.slip(InvalidTurn.FORMAT, f"That could not be read: {error}.")
            else:
                if action.tool == FINISH.name and not self.legs_left:
                    return self.finish()
                self._play.step(NEXT_LEG if action.tool == FINISH.name else action)
            self._refresh()
        except Exception as error:
            self._end(self._play.broken(error))

    def finish(self) -> None:
        """End the episode and have it judged, unless it has already ended."""
        if self.episode is None:
            try:
                episode = self._play.finish()
            except Exception as error:
                episode = self._play.broken(error)
            if not self._play.stop:
                self.seen, self.invalid_turn = Observation("Finished.", done=True), False
            self._end(episode)

    def reward(self, metric: Metric) -> float:
        """Return 0 until the end, so that the rewards of all steps sum to the episode's."""
        return self.episode.reward(metric) if self.episode and self.episode.verdict else 0.0

    def close(self) -> None:
        self._held.close()

    def _refresh(self) -> None:
        play = self._play
        self.goal, self.seen, self.steps = play.goal, play.observation, len(play.steps)
        self.tools, self.legs_left = tuple(play.env.tools), play.env._legs_left()
        self.invalid_turn = bool(play.steps and play.steps[-1].slip)
        if play.stop:
            self.finish()

    def _end(self, episode: Episode) -> None:
        self.episode = episode
        self.close()


def tool_dicts(tools: Sequence[Tool]) -> list[dict[str, Any]]:
    return [{"name": tool.name, "description": tool.description, "parameters": dict(tool.parameters)} for tool in tools]


def as_shown(seen: Observation, goal: str | None) -> str:
    """An observation in one text, for agents that get nothing else."""
    choices = "" if seen.done else "\n".join(f"- {choice}" for choice in seen.choices or ())
    return joined(f"Goal: {goal}" if goal else "", seen.text, choices and f"Choices:\n{choices}")
