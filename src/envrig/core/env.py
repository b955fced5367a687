"""The interface of an environment."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, Literal, Protocol

from envrig.core.types import DO, Action, Choice, Observation, Tokens, Tool, Verdict


class Env(ABC):
    """A resettable world with tasks and a verifier. One instance plays one episode at a time, and is reused."""

    tools: Sequence[Tool] = (DO,)
    max_steps: int = 50
    about: str = ""
    """A paragraph that tells the designer how this world works."""
    instructions: str = ""
    """A policy for the agent, which opens a model's system prompt. It is read after `reset`, which may set it."""
    splits: Sequence[str] = ("train",)
    """Names that `tasks` accepts. The first is the default, and the one that `learner` practises on."""
    held_out: Sequence[str] | None = None
    """The splits that `evolve` judges on, having trained on the others. None stands for all but the first."""
    runs_in: Literal["inline", "thread", "process"] = "thread"
    """Use "inline" only if no method ever waits, and "process" if instances cannot share an interpreter."""
    deterministic: bool = True
    """Whether the same task, seed and actions always give the same observations and verdict."""
    secret_solution: bool = False
    """If true, `solution()` serves the certifier alone and reaches no Stage, hint, prompt or harness file."""
    reply_tool: str | None = None
    """The tool, of one string argument, that receives the agent's plain replies."""
    _instances_take_turns: bool = False
    """Whether a second instance may have to wait until the first is returned to the pool."""
    _one_episode_at_a_time: bool = False
    """Whether it always has to, since all instances share one state."""
    _self_timed: Sequence[str] = ()
    """The methods that enforce time limits of their own, and so are exempt from the run's time-out."""
    judges_reads: bool = False
    """Whether the verifier wants the reads of `solution()` too, so that one left out or made wrongly loses the task."""
    policy_rules: Sequence[Mapping[str, Any]] = ()
    """Rules of conduct whose breaches the diagnosis reports, as in a rules file. They never change a verdict."""
    local_options: Sequence[str] = ()
    """Options that say how this machine runs the environment and not what it does; harness files leave them out."""
    safe_options: Sequence[str] = ()
    """Those `local_options` that a harness file may set all the same, since they name no path, program or address."""
    tools_by_task: bool = False
    """Whether `tools` depends on the task, and so is known only after `reset`."""
    self_contained: bool = False
    """For a built-in environment: whether it needs no address, so that a harness file can name it without `--env`."""

    @abstractmethod
    def tasks(self, split: str) -> list[str]:
        """The ids of a split's tasks, always in the same order."""

    @abstractmethod
    def reset(self, task: str, seed: int) -> Observation:
        """Start an episode. The observation carries the goal."""

    @abstractmethod
    def step(self, action: Action) -> Observation:
        """Carry out an action whose arguments fit its tool's schema."""

    @abstractmethod
    def evaluate(self) -> Verdict:
        """Judge the episode as it stands."""

    def state(self) -> dict[str, Any]:
        """Plain data that contracts and the designer may read. Never the verifier's secrets."""
        return {}

    def solution(self) -> Sequence[Choice] | None:
        """Actions that win from the current state, or None if none are known."""
        return None

    def snapshot(self) -> object | None:
        """A value from which `restore` returns to this moment any number of times. With None, envrig replays."""
        return None

    def restore(self, snapshot: Any) -> None:
        """Return to a snapshot that this instance took."""
        raise NotImplementedError(f"{type(self).__name__} defines snapshot() but not restore()")

    def close(self) -> None:  # noqa: B027 (optional)
        """Free what the instance holds."""

    def report_tokens(self, model: str, input_tokens: int | None, output_tokens: int | None) -> None:
        """Count a model call of the environment's own, such as a simulated user's, in the run's cost."""
        vars(self).setdefault("_reported_tokens", []).append(Tokens(model, input_tokens, output_tokens))

    def _take_tokens(self) -> list[Tokens]:
        tokens: list[Tokens] = vars(self).pop("_reported_tokens", [])
        return tokens

    def _end_lease(self) -> None:  # noqa: B027 (optional)
        """Called when the instance returns to the pool, however its episode ended. It must not raise."""

    def _vet(self, tasks: Sequence[str]) -> None:  # noqa: B027 (optional)
        """Raise InputError now if resetting one of these tasks would raise it later."""

    def _legs_left(self) -> int:
        """How many legs of a Chain follow the current one."""
        return 0

    def _to_shown(self, action: Action) -> Action:
        """A call of the original environment, under the names that contracts show for its tool and arguments."""
        return action

    def _to_original(self, action: Action) -> Action:
        """The inverse of `_to_shown`."""
        return action


def instructions_of(env: Env) -> str:
    """The environment's instructions. A subclass may use that name for something else, such as a tool's method."""
    return env.instructions if isinstance(env.instructions, str) else ""


class Acquire(Protocol):
    """Returns the instance that one episode uses, given an environment's name and a harness file's options.

    Each `instance` number gives an instance of its own, for a leg that is played while another is under way.
    """

    def __call__(self, name: str, options: Mapping[str, Any] | None = None, instance: int = 0) -> Env: ...


DECLARATIONS = tuple(Env.__annotations__)
"""The attributes by which an environment describes itself."""


class _Forwarded:
    """Reads an attribute from the wrapped environment, unless the wrapper has set its own."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __get__(self, wrapper: "Wrapper | None", owner: type) -> object:
        return getattr(Env if wrapper is None else wrapper._env, self.name)


class Wrapper(Env):
    """An environment that forwards everything to `_env`. Subclasses override what they change."""

    def __init__(self, env: Env) -> None:
        self._env = env

    def tasks(self, split: str) -> list[str]:
        return self._env.tasks(split)

    def reset(self, task: str, seed: int) -> Observation:
        return self._env.reset(task, seed)

    def step(self, action: Action) -> Observation:
        return self._env.step(action)

    def evaluate(self) -> Verdict:
        return self._env.evaluate()

    def state(self) -> dict[str, Any]:
        return self._env.state()

    def solution(self) -> Sequence[Choice] | None:
        return self._env.solution()

    def snapshot(self) -> object | None:
        return self._env.snapshot()

    def restore(self, snapshot: Any) -> None:
        self._env.restore(snapshot)

    def close(self) -> None:
        self._env.close()

    def _take_tokens(self) -> list[Tokens]:
        return self._env._take_tokens()

    def _end_lease(self) -> None:
        self._env._end_lease()

    def _vet(self, tasks: Sequence[str]) -> None:
        self._env._vet(tasks)

    def _legs_left(self) -> int:
        return self._env._legs_left()

    def _to_shown(self, action: Action) -> Action:
        return self._env._to_shown(action)

    def _to_original(self, action: Action) -> Action:
        return self._env._to_original(action)


for _name in DECLARATIONS:
    setattr(Wrapper, _name, _Forwarded(_name))
