"""The three hooks, as a Contract calls them on the kit and on sandboxed code alike."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from envrig.core.env import Env
from envrig.core.rates import seed_of
from envrig.core.types import Action, Choice, Tool


@dataclass(frozen=True, slots=True)
class Block:
    """Stops an action. The agent reads `reason` and loses a step."""

    reason: str


@dataclass(frozen=True, slots=True)
class End:
    """Ends the episode, or inside a Chain the leg. The agent reads `reason`, and the verifier judges what was done."""

    reason: str


@dataclass(slots=True)
class View:
    """A hook's copy of an observation. Only `text` and `choices` are read back."""

    text: str
    choices: Sequence[Choice] | None
    refused: bool
    done: bool
    goal: str | None


@dataclass(slots=True)
class Context:
    """What a contract knows of its episode."""

    env: Env
    seed: int
    dial: float
    step: int = 0
    action: Action | None = None
    """The action that is being answered. None at the first observation."""
    memory: dict[str, Any] = field(default_factory=dict)
    """Its values are immutable, so that a shallow copy is a snapshot."""

    def chance(self, share: float, key: object = None) -> bool:
        """True with probability `share`. One key is one draw, so raising `share` only adds to what is drawn."""
        return share >= 1 or seed_of(self.seed, key) < share * 2**31


class Rules:
    """The hooks of a contract. These defaults change nothing."""

    def start(self, ctx: Context) -> None:
        """Begin an episode."""

    def filter_action(self, action: Action, ctx: Context) -> Action | Block | End:
        """Return the action to send to the environment, or `Block(reason)` or `End(reason)` in its place."""
        return action

    def modify_transition(self, action: Action, view: View, ctx: Context) -> Sequence[Action] | End:
        """Edit the answer to an action that was not blocked. Return the actions that the world takes next, or `End`."""
        return ()

    def filter_observation(self, view: View, ctx: Context) -> None:
        """Edit what the agent is about to see."""

    def show_tools(self, tools: Sequence[Tool], reply_tool: str | None) -> Sequence[Tool]:
        """Return the tools that the agent is shown. `filter_action` must block or rewrite a call of an added one."""
        return tools

    def to_original(self, action: Action, ctx: Context) -> Action:
        """Where `show_tools` renames, return a call under the environment's names. The other hooks get that form."""
        return action

    def to_shown(self, action: Action, ctx: Context) -> Action:
        """The inverse of `to_original`."""
        return action

    def snapshot(self) -> bytes | None:
        """Whatever the hooks remember outside `ctx.memory`."""
        return None

    def restore(self, snapshot: bytes | None) -> None:
        """Return to a snapshot."""

    def release(self) -> None:
        """Free what the episode holds."""
