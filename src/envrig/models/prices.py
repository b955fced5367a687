"""What model calls cost: at a price that the user gives, or from the table that genai-prices ships."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, TypeAlias

from envrig.core.args import arg
from envrig.core.errors import InputError
from envrig.core.types import Tokens
from envrig.models.endpoints import SERVER, parse

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, Provider

_PROVIDER_IDS = {
    "openai": "openai",
    "azure": "azure",
    "anthropic": "anthropic",
    "bedrock": "aws",
    "bedrock-mantle": "aws",
    "vertex": "google",
    "gemini": "google",
}


@dataclass(frozen=True, slots=True)
class Price:
    """US dollars for a million tokens. Reading and writing the cache cost as much as other input unless given."""

    input: float
    output: float
    cached: float | None = None
    cache_written: float | None = None


Prices: TypeAlias = Mapping[str, Price]
"""The user's own prices, by model name in lower case. They win over the table."""


def read_prices(given: Mapping[str, object]) -> dict[str, Price]:
    """Read `--price`. Each value is two to four numbers, in a sequence or separated by commas."""
    prices = {}
    for model, value in given.items():
        name = spec.name if (spec := parse(model)) else model.strip()
        parts = value.split(",") if isinstance(value, str) else value
        try:
            numbers = [float(part) for part in parts] if isinstance(parts, list | tuple) else []
        except (TypeError, ValueError):
            numbers = []
        if not 2 <= len(numbers) <= 4 or not all(math.isfinite(number) and number >= 0 for number in numbers):
            raise InputError(
                f"{arg('price', key=name)}: {value!r:.60} is no price. Give dollars for a million input and output "
                "tokens, such as 3,15, and optionally for cache reads and cache writes."
            )
        prices[name.lower()] = Price(*numbers)
    return prices


def has_price(model_name: str, prices: Prices | None = None) -> bool:
    """Whether calls to the model can be priced."""
    return _given(model_name, prices) is not None or _listing(model_name) is not None


def cost(tokens: Tokens, prices: Prices | None = None) -> float | None:
    """One call's price in US dollars, or None where the price or a count is unknown."""
    if tokens.input is None or tokens.output is None:
        return None
    if price := _given(tokens.model, prices):
        counts = (
            tokens.input - tokens.cached - tokens.cache_written,
            tokens.output,
            tokens.cached,
            tokens.cache_written,
        )
        rates = (price.input, price.output, price.cached, price.cache_written)
        dollars = sum(
            count * (price.input if rate is None else rate) for count, rate in zip(counts, rates, strict=True)
        )
        return dollars / 1e6 if min(counts) >= 0 else None
    if (listing := _listing(tokens.model)) is None:
        return None
    from genai_prices import Usage

    provider, model = listing
    try:
        usage = Usage(
            input_tokens=tokens.input,
            output_tokens=tokens.output,
            cache_read_tokens=tokens.cached or None,
            cache_write_tokens=tokens.cache_written or None,
        )
        return float(model.calc_price(usage, provider).total_price)
    except ValueError:  # counts that contradict each other
        return None


def highest_cost(model_name: str, input_tokens: int, output_tokens: int, prices: Prices | None = None) -> float | None:
    """The most that a call of this size can cost, whatever the cache does. None where the price is unknown."""
    uses = ((0, 0), (input_tokens, 0), (0, input_tokens))
    costs = [cost(Tokens(model_name, input_tokens, output_tokens, read, written), prices) for read, written in uses]
    return max((dollars for dollars in costs if dollars is not None), default=None)


def _given(name: str, prices: Prices | None) -> Price | None:
    """The user's price for a model, given under its full name or without its provider or `@server`."""
    name, prices = name.lower(), prices or {}
    bare = spec.model if (spec := parse(name)) and not name.endswith(f"@{SERVER}") else name.removesuffix(f"@{SERVER}")
    return prices.get(name) or prices.get(bare)


@lru_cache(maxsize=256)
def _listing(name: str) -> "tuple[Provider, ModelInfo] | None":
    prefix, slash, rest = name.partition("/")
    provider_id = _PROVIDER_IDS.get(prefix.lower()) if slash else None
    # A colon is the tag of a local model, such as gpt-oss:20b, except in the name of a fine-tuned one.
    local = ":" in name and not slash and not name.startswith("ft:")
    # Vertex writes a model's version after an @.
    served = name.endswith(f"@{SERVER}") or ("@" in name and prefix.lower() != "vertex")
    if served or local or (slash and provider_id is None):
        return None
    from genai_prices import Usage, calc_price

    try:
        found = calc_price(Usage(input_tokens=1000, output_tokens=1000), rest or name, provider_id=provider_id)
    except LookupError:
        return None
    # The table also lists models for which it has no figures.
    return (found.provider, found.model) if found.total_price > 0 else None
