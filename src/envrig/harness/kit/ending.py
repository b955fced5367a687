"""The kit contract that ends an episode."""

from collections.abc import Sequence

from pydantic import Field

from envrig.core.types import Action
from envrig.harness.kit.base import KitContract, Message, applies, share_of, that_match
from envrig.harness.kit.patterns import Pattern, matches
from envrig.harness.rules import Context, End, View
from envrig.harness.spec import Share


class EndOn(KitContract):
    """End the episode in place of an action that matches `pattern`. The task is judged as it stands.

    With `refused`, it ends after a refused action instead. It lapses once one matching `unless_after` has worked.
    """

    pattern: Pattern = ""
    unless_after: Pattern | None = Field(None, description="The rule lapses once a matching action has worked.")
    refused: bool = Field(False, description="End it only after the environment has refused such an action.")
    message: Message = "That was not allowed, so the episode ends here."
    share: Share = Field(1.0, description="Chance that the rule applies in an episode.")

    def filter_action(self, action: Action, ctx: Context) -> Action | End:
        return End(self.message) if not self.refused and self._ends(action, ctx) else action

    def modify_transition(self, action: Action, view: View, ctx: Context) -> Sequence[Action] | End:
        if not view.refused and self._lifts(action):
            ctx.memory["lifted"] = True
        return End(self.message) if self.refused and view.refused and self._ends(action, ctx) else ()

    def explain(self) -> str:
        actions = "refused " * self.refused + "actions" + that_match(self.pattern)
        unless = "" if self.unless_after is None else f", unless `{self.unless_after}` has worked"
        return f"In {share_of(self.share, 'episodes')}, {actions} end the episode{unless}."

    def _ends(self, action: Action, ctx: Context) -> bool:
        lifted = "lifted" in ctx.memory or self._lifts(action)
        return not lifted and applies(self.pattern, action, ctx) and ctx.chance(self.share)

    def _lifts(self, action: Action) -> bool:
        return self.unless_after is not None and matches(self.unless_after, str(action))
