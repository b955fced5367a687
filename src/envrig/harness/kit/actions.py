"""Kit contracts that limit what the agent can do."""

from collections.abc import Sequence

from pydantic import Field

from envrig.core.types import Action
from envrig.harness.kit.base import Kit, Message
from envrig.harness.kit.patterns import Pattern, matches
from envrig.harness.rules import Block, Context, View
from envrig.harness.spec import Share


class RequireBefore(Kit):
    """Block actions that match `action` until one that matches `first` has worked."""

    action: Pattern
    first: Pattern
    message: Message = "Something else has to be done first."
    share: Share = Field(1.0, description="Chance that the rule applies in an episode.")

    def filter_action(self, action: Action, ctx: Context) -> Action | Block:
        text = str(action)
        if "met" in ctx.memory or not matches(self.action, text) or matches(self.first, text):
            return action
        return Block(self.message) if ctx.chance(self.share) else action

    def modify_transition(self, action: Action, view: View, ctx: Context) -> Sequence[Action]:
        if not view.refused and matches(self.first, str(action)):
            ctx.memory["met"] = True
        return ()


class BlockMatching(Kit):
    """Block every action that matches `pattern`."""

    pattern: Pattern
    message: Message = "That is not allowed here."

    def filter_action(self, action: Action, ctx: Context) -> Action | Block:
        return Block(self.message) if matches(self.pattern, str(action)) else action


class RefuseRepeats(Kit):
    """Block an action that has already worked `allowed` times; with `hide`, drop it from the choices too."""

    allowed: int = Field(1, ge=1)
    pattern: Pattern = ""
    hide: bool = False
    share: Share = Field(1.0, description="Chance that the rule applies to a distinct action.")
    message: Message = "You have already done that. Try something else."

    def filter_action(self, action: Action, ctx: Context) -> Action | Block:
        return Block(self.message) if ctx.memory.get(str(action), 0) >= self.allowed else action

    def modify_transition(self, action: Action, view: View, ctx: Context) -> Sequence[Action]:
        text = str(action)
        if not view.refused and matches(self.pattern, text) and ctx.chance(self.share, text):
            ctx.memory[text] = ctx.memory.get(text, 0) + 1
        return ()

    def filter_observation(self, view: View, ctx: Context) -> None:
        if self.hide and view.choices and (uses := ctx.memory):
            allowed = self.allowed
            view.choices = [choice for choice in view.choices if uses.get(str(choice), 0) < allowed] or view.choices


class FailFirstTry(Kit):
    """Make the first `tries` tries of each matching action fail; a further one goes through."""

    pattern: Pattern = ""
    tries: int = Field(1, ge=0)
    share: Share = Field(1.0, description="Chance that a distinct action is flaky.")
    message: Message = "That did not work this time."

    def filter_action(self, action: Action, ctx: Context) -> Action | Block:
        text = str(action)
        failed = ctx.memory.get(text, 0)
        if failed < self.tries and matches(self.pattern, text) and ctx.chance(self.share, text):
            ctx.memory[text] = failed + 1
            return Block(self.message)
        return action


class StepBudget(Kit):
    """Give the agent `steps` steps in place of the environment's budget."""

    steps: int = Field(ge=1, le=100_000)
