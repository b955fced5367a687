"""The agent's side of an episode, and the loop that plays one."""

import asyncio
import copy
import json
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from random import Random
from typing import Any, Literal, TypeAlias, TypeVar

from envrig.core.env import Env
from envrig.core.episode import Episode, InvalidTurn, Stop
from envrig.core.errors import EpisodeError, InputError, RunStopped
from envrig.core.playthrough import Playthrough, unstarted
from envrig.core.threads import Worker, call_on
from envrig.core.types import NEXT_LEG, Action, Choice, Observation, Tokens, Tool, as_action

T = TypeVar("T")
Agent: TypeAlias = Callable[["Session"], Awaitable[object]]


class EpisodeOver(BaseException):
    """Unwinds an agent that acts after the end. Frameworks catch `Exception` around tools, so this is none."""


class Session:
    """All that an agent has of an episode, which ends at an observation with `done`, or when the agent returns."""

    def __init__(self, play: Playthrough, seed: int, worker: Worker | None) -> None:
        self.seed = seed
        self.random = Random(seed)
        self.skills: tuple[str, ...] = ()
        self._play = play
        self._worker = worker
        self._turn = asyncio.Lock()
        self._error: Exception | None = None
        self._tokens: list[Tokens] = []
        self._warnings: list[str] = []
        self._on_step: Callable[[bool], None] | None = None
        """Told True when the environment starts on a step, and False when it is through."""
        self._closed = False

    @property
    def goal(self) -> str:
        return self._play.goal

    @property
    def tools(self) -> Sequence[Tool]:
        return self._play.env.tools

    @property
    def observation(self) -> Observation:
        """The latest observation."""
        return self._play.observation

    @property
    def done(self) -> bool:
        return self._closed or self._play.stop is not None

    @property
    def reply_tool(self) -> str | None:
        """The tool that `reply` calls, if the environment holds a conversation."""
        return self._play.env.reply_tool

    def tool_schemas(self, form: Literal["openai", "responses", "anthropic"] = "openai") -> list[dict[str, Any]]:
        """The tools as the `tools=` argument of Chat Completions, the Responses API or Anthropic's Messages."""
        if form not in ("openai", "responses", "anthropic"):
            raise ValueError(f'form is "openai", "responses" or "anthropic", not {form!r}')
        key = "input_schema" if form == "anthropic" else "parameters"
        plain = [{"name": t.name, "description": t.description, key: copy.deepcopy(t.parameters)} for t in self.tools]
        if form == "openai":
            return [{"type": "function", "function": tool} for tool in plain]
        return plain if form == "anthropic" else [{"type": "function", **tool, "strict": False} for tool in plain]

    async def step(self, action: Choice) -> Observation:
        """Take one step. Calls made side by side run in the order in which they were made."""
        if not isinstance(action, str):
            given = as_action(action)
            # The record keeps these arguments, and the agent may go on changing its own.
            action = Action(given.tool, json.loads(json.dumps(given.args, default=str)))
        return await self._act(self._play.step, action)

    async def reply(self, text: str) -> Observation:
        """Say something to the environment's user; this takes a step."""
        tool = next((tool for tool in self.tools if tool.name == self.reply_tool), None)
        if tool is None:
            raise EpisodeError("The agent called session.reply(), but the environment names no reply_tool.")
        return await self.step(Action(tool.name, {next(iter(tool.parameters["properties"])): text}))

    def report_tokens(self, model: str, input_tokens: int | None, output_tokens: int | None) -> None:
        """Count one of the agent's model calls in the run's cost."""
        if not all(count is None or (type(count) is int and count >= 0) for count in (input_tokens, output_tokens)):
            raise ValueError(f"Token counts are whole numbers or None, not {input_tokens!r} and {output_tokens!r}.")
        self._tokens.append(Tokens(model, input_tokens, output_tokens))

    async def _slip(self, slip: InvalidTurn, message: str, action: Action | None = None) -> Observation:
        return await self._act(self._play.slip, slip, message, action)

    async def _solution(self) -> Sequence[Choice] | None:
        return await self._act(self._play.env.solution)

    async def _act(self, function: Callable[..., T], *args: object) -> T:
        if self._worker is None and self._on_step is None:
            return self._guarded(function, *args)
        async with self._turn:
            if self.done:  # an agent that catches this and tries again must still give way, and be timed
                await asyncio.sleep(0)
                raise EpisodeOver
            on_step = self._on_step or (lambda _: None)
            on_step(True)
            try:
                result: T = await call_on(self._worker, self._guarded, function, *args)
            finally:
                on_step(False)
            return result

    def _guarded(self, function: Callable[..., T], *args: object) -> T:
        if self.done:
            raise EpisodeOver
        try:
            return function(*args)
        except Exception as error:
            self._error, self._play.stop = error, Stop.ERROR
            raise EpisodeOver from None


async def play_episode(env: Env, task: str, seed: int, agent: Agent, agent_seed: int = 0) -> Episode:
    """Let the agent play. Whatever breaks becomes the episode's `error`, but for what ends the whole run."""
    worker = None if env.runs_in == "inline" else Worker()
    try:
        try:
            play = await call_on(worker, Playthrough, env, task, seed)
        except (InputError, RunStopped):
            raise
        except Exception as error:
            return unstarted(task, error)
        session = Session(play, agent_seed, worker)
        try:
            await _act_on_every_leg(agent, session)
            episode = await call_on(worker, play.finish)
        except (InputError, RunStopped):
            raise
        except Exception as error:
            episode = await call_on(worker, play.broken, error)  # after any step that is still under way
        return replace(episode, tokens=tuple(session._tokens), warnings=tuple(dict.fromkeys(session._warnings)))
    finally:
        if worker:
            worker.close()


async def _act_on_every_leg(agent: Agent, session: Session) -> None:
    env = session._play.env
    try:
        while not session.done:
            legs_left = env._legs_left()
            await agent(session)
            if session.done or not legs_left:
                break
            # An agent that stops as a new leg opens has not seen that leg, so it is called again.
            if env._legs_left() == legs_left or session.observation.goal is None:
                if not env._legs_left():
                    break
                await session.step(NEXT_LEG)
    except EpisodeOver:
        pass
    except BaseExceptionGroup as group:  # from an agent that steps inside a task group
        if group.split(EpisodeOver)[1]:
            raise
    finally:
        # A task that the agent left behind must not reach the instance once another episode has it.
        session._closed = True
    if session._error:
        raise session._error
