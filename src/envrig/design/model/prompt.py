"""The messages of one request. What changes least comes first, so that a server's cache covers most of them."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

from envrig.core.episode import Step
from envrig.core.types import DO, Action
from envrig.design.model.drafting import as_reply
from envrig.design.model.offer import Offer
from envrig.design.model.quoting import Limits, quote, quote_around, quote_steps
from envrig.design.model.schema import forms_of
from envrig.diagnosis import WEAKNESSES
from envrig.harness import CONTRACT_GUIDE

if TYPE_CHECKING:
    from jinja2 import Environment

# Shown a reply on one line, a small model stops indenting its own, which halves their tokens.
_TURNS = (("system", "system"), ("user", "example"), ("assistant", "example_reply"), ("user", "user"))


class Trial(NamedTuple):
    """Actions that the model asked to try, and the steps that came of them."""

    actions: tuple[Action, ...]
    steps: tuple[Step, ...]


def messages_of(offer: Offer, trials: Sequence[Trial], trials_left: int, limits: Limits) -> list[dict[str, Any]]:
    secrets = offer.scene.secrets
    values = {
        "offer": offer,
        "brief": offer.brief,
        "scene": offer.scene,
        "trials": trials,
        "trials_left": trials_left,
        "limits": limits,
        "guide": CONTRACT_GUIDE,
        "weaknesses": WEAKNESSES,
        "helping_stage": "reference" in offer.routes,
        "text_game": list(offer.scene.tools) == [DO],
        "forms": forms_of(offer),
        "quote": lambda value, times=1: quote(value, replace(limits, value=int(limits.value * times))),
        "steps": lambda steps, times=1: "\n".join(
            quote_steps(steps, replace(limits, steps=limits.steps * times), secrets)
        ),
        "around": lambda steps, number: "\n".join(quote_around(steps, number, limits, secrets)),
        "as_reply": lambda draft: as_reply(draft, offer),
    }
    # An example that uses a withdrawn contract would contradict the schema.
    example_kit = "fail_first_try" if offer.harder else None if values["helping_stage"] else "hint"
    turns = (_TURNS[0], _TURNS[-1]) if example_kit in offer.withdrawn else _TURNS
    return [
        {"role": role, "content": _templates().get_template(f"{name}.jinja").render(values).strip()}
        for role, name in turns
    ]


@cache
def _templates() -> "Environment":
    from jinja2 import Environment, PackageLoader, StrictUndefined

    return Environment(loader=PackageLoader(__package__), undefined=StrictUndefined, trim_blocks=True)
