"""Kit contracts that change what the agent sees."""

import hashlib
import struct
from collections.abc import Sequence
from functools import cached_property

from pydantic import Field, field_validator

from envrig.core.types import Action, as_action
from envrig.harness.kit.base import Kit, Message
from envrig.harness.kit.patterns import Pattern, matches, replace
from envrig.harness.rules import Context, View
from envrig.harness.spec import Share


class Shorten(Kit):
    """Cut each observation's text after `chars` characters."""

    chars: int = Field(ge=0)

    def filter_observation(self, view: View, ctx: Context) -> None:
        if len(view.text) > self.chars:
            view.text = view.text[: self.chars] + "…"


class Redact(Kit):
    """Replace what matches `pattern` in each observation's text."""

    pattern: Pattern
    replacement: str = Field("[hidden]", max_length=200)
    share: Share = Field(1.0, description="Chance that an observation is redacted.")

    def filter_observation(self, view: View, ctx: Context) -> None:
        if ctx.chance(self.share, ctx.step):
            view.text = replace(self.pattern, self.replacement, view.text)


class ThinChoices(Kit):
    """At each step, hide some of the matching choices, but none in `keep` and never all; hidden ones still work."""

    share: Share = Field(0.5, description="Chance that a choice is hidden at a step.")
    pattern: Pattern = ""
    keep: tuple[str, ...] = Field((), description="Whole actions, not patterns.")

    @field_validator("keep", mode="before")
    @classmethod
    def _as_text(cls, keep: object) -> object:
        return [str(as_action(action)) for action in keep] if isinstance(keep, list) else keep

    @cached_property
    def _kept(self) -> frozenset[str]:
        return frozenset(action.lower() for action in self.keep)

    def filter_observation(self, view: View, ctx: Context) -> None:
        if not (choices := view.choices):
            return
        # One hash gives all of a step's draws, and leaves no generator to snapshot.
        noise = hashlib.shake_128(f"{ctx.seed} {ctx.step}".encode()).digest(2 * len(choices))
        draws = struct.unpack(f"<{len(choices)}H", noise)
        bar, pattern, kept = self.share * 2**16, self.pattern, self._kept
        view.choices = [
            choice
            for choice, draw in zip(choices, draws, strict=True)
            if draw >= bar or (kept and str(choice).lower() in kept) or (pattern and not matches(pattern, str(choice)))
        ] or [choices[draws.index(max(draws))]]


class WithholdChoices(Kit):
    """Show no choices, so that the agent has to write its own actions."""

    share: Share = Field(1.0, description="Chance that a step's choices are withheld.")

    def filter_observation(self, view: View, ctx: Context) -> None:
        if ctx.chance(self.share, ctx.step):
            view.choices = None


class Hint(Kit):
    """Add `text` to the first observation, or with `when` to the answer to each action that matches it."""

    text: Message
    when: Pattern | None = None
    share: Share = Field(1.0, description="Chance that the hint is given in an episode.")

    def modify_transition(self, action: Action, view: View, ctx: Context) -> Sequence[Action]:
        if self.when is not None and matches(self.when, str(action)):
            self._give(view, ctx)
        return ()

    def filter_observation(self, view: View, ctx: Context) -> None:
        if self.when is None and ctx.step == 0:
            self._give(view, ctx)

    def _give(self, view: View, ctx: Context) -> None:
        if ctx.chance(self.share):
            view.text = f"{view.text}\n{self.text}"
