"""The agent's side of an episode, and the loop that plays one."""

import asyncio
import copy
import json
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from functools import partial
from random import Random
from typing import Any, Literal, TypeAlias, TypeVar

from envrig.core.env import Env
from envrig.core.episode import Effect, Episode, History, InvalidTurn, Step, Stop
from envrig.core.errors import EpisodeError, InputError, RunStopped
from envrig.core.playthrough import Playthrough, unstarted
from envrig.core.threads import Worker, call_on
from envrig.core.types import NEXT_LEG, Action, Choice, Observation, Tokens, Tool, as_action

T = TypeVar("T")
Agent: TypeAlias = Callable[["Session"], Awaitable[object]]


class EpisodeOver(BaseException):
    """Raised in an agent that acts after the end. It is not an `Exception`, which frameworks catch around tools."""


class Session:
    """An agent's interface to an episode, which ends at an observation with `done` or when the agent returns."""

    def __init__(self, play: Playthrough, seed: int, worker: Worker | None) -> None:
        self.seed = seed
        self.random = Random(seed)
        """Draw from this for a run that can be repeated."""
        self.skills: tuple[str, ...] = ()
        """The skills that were retrieved for this task, as text."""
        self._play = play
        self._worker = worker
        self._turn = asyncio.Lock()
        self._error: Exception | None = None
        self._tokens: list[Tokens] = []
        self._warnings: list[str] = []
        self.on_step: Callable[[bool], None] | None = None
        """Called with True when the environment starts a step, and with False when it ends. envrig's timer uses it."""
        self._complete: Callable[..., Awaitable[Any]] | None = None
        """In a run, calls a model within the run's limits. It takes the model, and the arguments of `complete`."""
        self._around_step: tuple[Callable[[], Awaitable[None]], Callable[[], Awaitable[None]]] | None = None
        """Under a limit, awaited before each step, and after each that does not end the episode."""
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

    @property
    def max_steps(self) -> int:
        """The episode's step budget."""
        return self._play.max_steps

    @property
    def steps_taken(self) -> int:
        """Steps so far, invalid turns included."""
        return len(self._play.steps)

    @property
    def steps_left(self) -> int:
        return max(self.max_steps - self.steps_taken, 0)

    @property
    def instructions(self) -> str:
        """The environment's policy for the agent, meant for a system prompt. It may be empty."""
        return self._play.instructions

    @property
    def history(self) -> History:
        """The `opening` observation, and the `turns`, each (action, observation), that a Stage took for the agent."""
        return self._play.history or History(self._play.first)

    @property
    def legs_left(self) -> int:
        """How many legs of a Chain follow the current one."""
        return self._play.env._legs_left()

    @property
    def tokens(self) -> tuple[Tokens, ...]:
        """The model calls reported so far."""
        return tuple(self._tokens)

    @property
    def privileged(self) -> "Privileged":
        """The solution and the unfiltered record, for reference agents. An agent under test must not read them."""
        return Privileged(self)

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
        """Take one step. Concurrent calls run in the order in which they were made."""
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

    async def invalid_turn(self, reason: InvalidTurn, message: str, action: Action | None = None) -> Observation:
        """Spend a step on a turn that gave no usable action. `message` becomes the observation."""
        return await self._act(self._play.slip, InvalidTurn(reason), message, action)

    async def finish(self) -> None:
        """Declare the task finished. In a Chain this takes a step and opens the next leg; otherwise it stops."""
        if self.legs_left:
            await self.step(NEXT_LEG)
        else:
            self.stop()

    def stop(self, *, context_full: bool = False, declined: Literal["refusal", "content_filter"] | None = None) -> None:
        """End the episode, and let the verifier judge it.

        `context_full` records that the model ran out of context, and `declined` that it refused or was filtered.
        """
        if not self.done:
            self._play.stop = Stop(declined) if declined else Stop.CONTEXT if context_full else Stop.AGENT

    def warn(self, message: str) -> None:
        """Add a warning to the episode's record, for the run to print once."""
        self._warnings.append(message)

    async def call_model(self, model: Any, messages: Sequence[Any], **options: Any) -> Any:
        """Call a `Model`'s `complete` within the run's limits, report its tokens, and return its `Reply`."""
        complete = partial(self._complete, model) if self._complete else model.complete
        reply = await complete(messages, **options)
        used = reply.tokens
        self.report_tokens(used.model, used.input, used.output, cached=used.cached, cache_written=used.cache_written)
        return reply

    def report_tokens(
        self,
        model: str,
        input_tokens: int | None,
        output_tokens: int | None,
        *,
        cached: int = 0,
        cache_written: int = 0,
    ) -> None:
        """Count a model call in the run's cost. `input_tokens` includes those read from and written to a cache."""
        for count in (input_tokens, output_tokens, cached, cache_written):
            if count is not None and (type(count) is not int or count < 0):
                raise ValueError(f"Token counts are whole numbers or None, not {count!r}.")
        self._tokens.append(Tokens(model, input_tokens, output_tokens, cached or 0, cache_written or 0))

    async def _act(self, function: Callable[..., T], *args: object) -> T:
        if self._worker is None and self.on_step is None and self._around_step is None:
            return self._guarded(function, *args)
        async with self._turn:
            if self.done:  # an agent that catches this and tries again must still yield to the loop, and be timed
                await asyncio.sleep(0)
                raise EpisodeOver
            on_step = self.on_step or (lambda _: None)
            on_step(True)
            try:
                if self._around_step:
                    await self._around_step[0]()
                result: T = await call_on(self._worker, self._guarded, function, *args)
                if self._around_step and not self.done:
                    await self._around_step[1]()
            except RunStopped as error:  # an agent could catch that, and go on spending
                self._error, self._play.stop = error, Stop.ERROR
                raise EpisodeOver from None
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


class Privileged:
    """What a harness hides from the agent."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self.task = session._play.task
        self.steps: Sequence[Step] = session._play.steps
        """The steps so far, with what each did in the original environment."""
        self.staged: Sequence[Effect] = session._play.staged
        """What a Stage did before the first turn: each action, with the environment's true answer."""
        self.secret_solution = session._play.env.secret_solution

    async def solution(self) -> Sequence[Choice] | None:
        """Actions that win from the current state, or None if the environment knows none."""
        env = self._session._play.env
        plan = await self._session._act(env.solution)
        return plan and [choice if isinstance(choice, str) else env._to_shown(choice) for choice in plan]


async def play_episode(env: Env, task: str, seed: int, agent: Agent, agent_seed: int = 0) -> Episode:
    """Play one episode. Any exception but InputError and RunStopped becomes the episode's `error`."""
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
        return replace(episode, tokens=session.tokens, warnings=tuple(dict.fromkeys(session._warnings)))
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
