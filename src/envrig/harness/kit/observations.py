"""Kit contracts that change what the agent sees."""

import hashlib
import struct
from collections.abc import Sequence
from functools import cached_property, partial

from pydantic import Field, field_validator

from envrig.core.types import Action, as_action
from envrig.harness import json_text
from envrig.harness.kit.base import KitContract, Message, applies, share_of, that_match
from envrig.harness.kit.patterns import Pattern, replace
from envrig.harness.rules import Block, Context, View
from envrig.harness.spec import Share


class Shorten(KitContract):
    """Cut each observation's text after `chars` characters.

    With `when`, only in answers to matching actions.
    """

    chars: int = Field(ge=0)
    when: Pattern | None = Field(None, description="Cut only the answers to matching actions.")

    def filter_observation(self, view: View, ctx: Context) -> None:
        if _answers(self.when, ctx):
            view.text = json_text.shortened(view.text, self.chars)

    def explain(self) -> str:
        return f"Each observation{_after(self.when)} is cut after {self.chars} characters."


class Redact(KitContract):
    """Replace what matches `pattern` in each observation's text.

    With `when`, only in answers to matching actions.
    """

    pattern: Pattern
    replacement: str = Field("[hidden]", max_length=200)
    when: Pattern | None = Field(None, description="Redact only the answers to matching actions.")
    share: Share = Field(1.0, description="Chance that an observation is redacted.")

    def filter_observation(self, view: View, ctx: Context) -> None:
        if _answers(self.when, ctx) and ctx.chance(self.share, ctx.step):
            edit = partial(replace, self.pattern, self.replacement)
            view.text = json_text.replaced(view.text, edit, self.replacement)

    def explain(self) -> str:
        observations = share_of(self.share, "observations") + _after(self.when)
        return f"In {observations}, `{self.pattern}` is replaced by `{self.replacement}`."


class ThinChoices(KitContract):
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
        checks = pattern or ctx.env.reply_tool  # without either, every choice matches
        view.choices = [
            choice
            for choice, draw in zip(choices, draws, strict=True)
            if draw >= bar
            or (kept and str(choice).lower() in kept)
            or (checks and not applies(pattern, as_action(choice), ctx))
        ] or [choices[draws.index(max(draws))]]

    def explain(self) -> str:
        choices = share_of(self.share, "choices") + that_match(self.pattern)
        kept = f" {len(self.keep)} named actions are never hidden." if self.keep else ""
        return f"At each step, {choices} are hidden. Hidden ones still work.{kept}"


class WithholdChoices(KitContract):
    """Show no choices, so that the agent has to write its own actions."""

    share: Share = Field(1.0, description="Chance that a step's choices are withheld.")

    def filter_observation(self, view: View, ctx: Context) -> None:
        if ctx.chance(self.share, ctx.step):
            view.choices = None

    def explain(self) -> str:
        return f"At {share_of(self.share, 'steps')} no choices are shown, so the agent has to write its own action."


class Hint(KitContract):
    """Show `text` at the start, or after each action matching `when`, or in place of a first try matching `before`.

    With `repeat` it is in every observation. It ends once an action that matches `until` has worked.
    """

    text: Message
    when: Pattern | None = None
    before: Pattern | None = Field(None, description="A matching action is held back once, and the next goes through.")
    until: Pattern | None = Field(
        None, description="No hint once a matching action has worked. Alone, it repeats the hint in each observation."
    )
    repeat: bool = Field(False, description="Without `when` or `before`, give it in every observation.")
    share: Share = Field(1.0, description="Chance that the hint is given in an episode.")

    def filter_action(self, action: Action, ctx: Context) -> Action | Block:
        if self.before is None or not applies(self.before, action, ctx) or not self._is_on(ctx):
            return action
        ctx.memory["held"] = held = not ctx.memory.get("held")
        return Block(f"Not done yet. {self.text} Then try again.") if held else action

    def modify_transition(self, action: Action, view: View, ctx: Context) -> Sequence[Action]:
        if self.until is not None and not view.refused and applies(self.until, action, ctx):
            ctx.memory["over"] = True
        if self.when is not None and applies(self.when, action, ctx):
            self._add_to(view, ctx)
        return ()

    def filter_observation(self, view: View, ctx: Context) -> None:
        if self.when is None and self.before is None and (ctx.step == 0 or self.repeat or self.until is not None):
            self._add_to(view, ctx)

    def explain(self) -> str:
        moments = [f"{word} `{p}`" for word, p in (("after", self.when), ("before", self.before)) if p is not None]
        when = " and ".join(moments) or ("at the start" if self.until is None and not self.repeat else "at each step")
        until = "" if self.until is None else f", until `{self.until}` has worked"
        return f"In {share_of(self.share, 'episodes')} the agent is told {when}{until}: {self.text}"

    def _is_on(self, ctx: Context) -> bool:
        return "over" not in ctx.memory and ctx.chance(self.share)

    def _add_to(self, view: View, ctx: Context) -> None:
        if self._is_on(ctx):
            view.text = json_text.with_note(view.text, self.text)


def _answers(when: str | None, ctx: Context) -> bool:
    """Whether the observation answers a matching action. Without a pattern: any but the user's answer to a reply."""
    return when is None if ctx.action is None else applies(when or "", ctx.action, ctx)


def _after(when: str | None) -> str:
    return f" after `{when}`" if when else ""
