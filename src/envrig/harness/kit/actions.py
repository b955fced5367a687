"""Kit contracts that limit what the agent can do."""

from collections import Counter
from collections.abc import Sequence

from pydantic import Field

from envrig.core.types import Action, Tool
from envrig.harness.kit.base import KitContract, Message, applies, share_of, that_match
from envrig.harness.kit.patterns import Pattern, matches
from envrig.harness.rules import Block, Context, View
from envrig.harness.spec import FileAction, Share


class RequireBefore(KitContract):
    """Block actions that match `action` (by default, replying and finishing) until one matching `first` has worked.

    It needs `times` of those, and starts at the user's turn number `turn`.
    """

    action: Pattern | None = None
    first: Pattern
    times: int = Field(1, ge=1, description="How many actions that match `first` must have worked.")
    turn: int = Field(1, ge=1, description="The user's turn from which the rule holds. Each reply ends a turn.")
    message: Message = "Something else has to be done first."
    share: Share = Field(1.0, description="Chance that the rule applies in an episode.")

    def filter_action(self, action: Action, ctx: Context) -> Action | Block:
        if ctx.memory.get("met", 0) >= self.times or ctx.memory.get("turn", 1) < self.turn:
            return action
        if not self._holds_back(action, ctx) or matches(self.first, str(action)):
            return action
        return Block(self.message) if ctx.chance(self.share) else action

    def modify_transition(self, action: Action, view: View, ctx: Context) -> Sequence[Action]:
        if not view.refused and matches(self.first, str(action)):
            ctx.memory["met"] = ctx.memory.get("met", 0) + 1
        if not view.refused and action.tool == ctx.env.reply_tool:
            ctx.memory["turn"] = ctx.memory.get("turn", 1) + 1
        return ()

    def explain(self) -> str:
        held = "replying or finishing" if self.action is None else f"`{self.action}`"
        turn = f" from the user's turn {self.turn} on" if self.turn > 1 else ""
        times = f" {self.times} times" if self.times > 1 else ""
        return f"In {share_of(self.share, 'episodes')}, {held} is blocked{turn} until `{self.first}` has worked{times}."

    def _holds_back(self, action: Action, ctx: Context) -> bool:
        if self.action is not None:
            return applies(self.action, action, ctx)
        return action.tool == ctx.env.reply_tool or _tool_of(action, ctx).role in ("finish", "speak")


class AllowOnly(KitContract):
    """Block a call of a tool in `calls` whose arguments fit none of them; with `writes`, any other write too.

    An argument that a call leaves out is free. With `pattern`, the matching actions are checked instead.
    """

    calls: tuple[FileAction, ...] = Field(description="An argument that one of these leaves out may have any value.")
    pattern: Pattern | None = Field(None, description="Check the matching actions, and not the tools in `calls`.")
    writes: bool = Field(False, description='Also check every tool whose role is "write".')
    message: Message = "That is not what was asked for. Check the request again."
    share: Share = Field(1.0, description="Chance that the rule applies to a distinct call.")

    def filter_action(self, action: Action, ctx: Context) -> Action | Block:
        tool = _tool_of(action, ctx)
        listed = [call for call in self.calls if call.tool == action.tool]
        checked = bool(listed) if self.pattern is None else applies(self.pattern, action, ctx)
        if not (checked or (self.writes and tool.role == "write")):
            return action
        args = _defaults(tool) | action.args
        if any(all(name in args and args[name] == value for name, value in call.args.items()) for call in listed):
            return action
        return Block(self.message) if ctx.chance(self.share, str(action)) else action

    def explain(self) -> str:
        tools = ", ".join(f"`{name}`" for name in dict.fromkeys(call.tool for call in self.calls))
        checked = f"actions{that_match(self.pattern)}" if self.pattern is not None else tools and f"calls of {tools}"
        checked = " and ".join(filter(None, (checked, "all writes" * self.writes))) or "no actions"
        allowed = "; ".join(f"`{call}`" for call in self.calls)
        how_often = "" if self.share == 1 else f" The rule is applied to {share_of(self.share, 'calls')}."
        return f"Blocks {checked}{allowed and f', except {allowed}'}.{how_often}"


class HoldFinish(KitContract):
    """Hold back the agent's reply or finish, up to `tries` times in a row, while a call of one of `tools` is undone.

    `tools` has one entry for each call. `finish` names the tools to hold back, by default the reply tool.
    """

    tools: tuple[str, ...] = Field(description="One entry for each call. The reply tool among them ends a user's turn.")
    finish: tuple[str, ...] = Field((), description="The tools to hold back. By default, the reply tool.")
    tries: int = Field(3, ge=1)
    message: Message = "Something that was asked for is not done yet."
    share: Share = Field(1.0, description="Chance that an entry is insisted on.")

    def filter_action(self, action: Action, ctx: Context) -> Action | Block:
        if action.tool not in (self.finish or (ctx.env.reply_tool,)):
            return action
        held, ctx.memory["held"] = ctx.memory.get("held", 0), 0
        if held < self.tries and any(ctx.chance(self.share, place) for place in self._undone(ctx)):
            ctx.memory["held"] = held + 1
            return Block(self.message)
        return action

    def modify_transition(self, action: Action, view: View, ctx: Context) -> Sequence[Action]:
        if not view.refused:
            ctx.memory["done"] = (*ctx.memory.get("done", ()), action.tool)
        return ()

    def explain(self) -> str:
        held = " or ".join(f"`{tool}`" for tool in self.finish) or "A reply"
        tools = ", ".join(f"`{tool}`" for tool in self.tools)
        how_often = "" if self.share == 1 else f" The rule is applied to {share_of(self.share, 'calls')}."
        return f"{held} is held back, up to {self.tries} times, while a call is still due: {tools}.{how_often}"

    def _undone(self, ctx: Context) -> list[int]:
        """The places in `tools` of the calls that are due in this turn and have not worked in any."""
        done, turn, undone = Counter(ctx.memory.get("done", ())), 0, []
        replies = done[ctx.env.reply_tool]
        for place, tool in enumerate(self.tools):
            turn += tool == ctx.env.reply_tool
            done[tool] -= 1
            if tool != ctx.env.reply_tool and done[tool] < 0 and (self.finish or turn == replies):
                undone.append(place)
        return undone


class BlockMatching(KitContract):
    """Block every action that matches `pattern`."""

    pattern: Pattern
    message: Message = "That is not allowed here."

    def filter_action(self, action: Action, ctx: Context) -> Action | Block:
        return Block(self.message) if applies(self.pattern, action, ctx) else action

    def explain(self) -> str:
        return f"Actions{that_match(self.pattern)} are blocked."


class RefuseRepeats(KitContract):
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
        if not view.refused and applies(self.pattern, action, ctx) and ctx.chance(self.share, text):
            ctx.memory[text] = ctx.memory.get(text, 0) + 1
        return ()

    def filter_observation(self, view: View, ctx: Context) -> None:
        if self.hide and view.choices and (uses := ctx.memory):
            allowed = self.allowed
            view.choices = [choice for choice in view.choices if uses.get(str(choice), 0) < allowed] or view.choices

    def explain(self) -> str:
        actions, hidden = share_of(self.share, "actions"), " and no longer offered" * self.hide
        return f"For {actions}{that_match(self.pattern)}, a repeat is blocked{hidden} after {self.allowed} that worked."


class FailFirstTry(KitContract):
    """Make the first `tries` tries of each matching action fail; a further one goes through."""

    pattern: Pattern = ""
    tries: int = Field(1, ge=0)
    share: Share = Field(1.0, description="Chance that a distinct action is flaky.")
    message: Message = "That did not work this time."

    def filter_action(self, action: Action, ctx: Context) -> Action | Block:
        text = str(action)
        failed = ctx.memory.get(text, 0)
        if failed < self.tries and applies(self.pattern, action, ctx) and ctx.chance(self.share, text):
            ctx.memory[text] = failed + 1
            return Block(self.message)
        return action

    def explain(self) -> str:
        actions = share_of(self.share, "actions") + that_match(self.pattern)
        tries = "try fails" if self.tries == 1 else f"{self.tries} tries fail"
        return f"For {actions}, the first {tries}, and a further one goes through."


class StepBudget(KitContract):
    """Give the agent `steps` steps in place of the environment's budget."""

    steps: int = Field(ge=1, le=100_000)

    def explain(self) -> str:
        return f"The agent gets {self.steps} steps in place of the environment's budget."


def _tool_of(action: Action, ctx: Context) -> Tool:
    return next((tool for tool in ctx.env.tools if tool.name == action.tool), None) or Tool(action.tool)


def _defaults(tool: Tool) -> dict[str, object]:
    schemas = tool.parameters.get("properties", {}).items()
    return {name: schema["default"] for name, schema in schemas if isinstance(schema, dict) and "default" in schema}
