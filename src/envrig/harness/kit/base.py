"""The base class of kit contracts, and what they share."""

from typing import Annotated, TypeAlias

from pydantic import BaseModel, ConfigDict, Field

from envrig.core.types import Action
from envrig.harness.kit.patterns import matches
from envrig.harness.rules import Context, Rules

Message: TypeAlias = Annotated[str, Field(max_length=5_000)]


class KitContract(BaseModel, Rules):
    """Subclass this to add a contract to the kit: its fields are its parameters, and its methods the three hooks.

    All episodes share one instance, so keep what must be remembered in `ctx.memory`.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    def explain(self) -> str:
        """What the contract does with these parameters, for the report. Text in backticks is shown as code."""
        return (type(self).__doc__ or "").strip().partition("\n\n")[0]


def applies(pattern: str, action: Action, ctx: Context) -> bool:
    """Whether the pattern matches the action. It matches a call of the reply tool only if it names that tool."""
    if action.tool == ctx.env.reply_tool and action.tool.lower() not in pattern.replace("\\", "").lower():
        return False
    return not pattern or matches(pattern, str(action))


def share_of(share: float, things: str) -> str:
    return f"{share:.0%} of {things}" if share < 1 else f"all {things}"


def that_match(pattern: str | None) -> str:
    return f" that match `{pattern}`" if pattern else ""
