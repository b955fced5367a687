"""What model calls cost, from the table that genai-prices ships."""

from functools import lru_cache
from typing import TYPE_CHECKING

from envrig.core.types import Tokens

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, Provider

_PROVIDER_IDS = {"openai": "openai", "anthropic": "anthropic", "gemini": "google"}


def has_price(model_name: str) -> bool:
    """Whether calls to the model can be priced."""
    return _listing(model_name) is not None


def cost(tokens: Tokens) -> float | None:
    """One call's list price in US dollars, or None where the price or a count is unknown."""
    if tokens.input is None or tokens.output is None or (listing := _listing(tokens.model)) is None:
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


@lru_cache(maxsize=256)
def _listing(name: str) -> "tuple[Provider, ModelInfo] | None":
    prefix, slash, rest = name.partition("/")
    provider_id = _PROVIDER_IDS.get(prefix.lower()) if slash else None
    # A colon is the tag of a local model, such as gpt-oss:20b, except in the name of a fine-tuned one.
    local = ":" in name and not slash and not name.startswith("ft:")
    if "@" in name or local or (slash and provider_id is None):
        return None
    from genai_prices import Usage, calc_price

    try:
        found = calc_price(Usage(input_tokens=1000, output_tokens=1000), rest or name, provider_id=provider_id)
    except LookupError:
        return None
    # The table also lists models for which it has no figures.
    return (found.provider, found.model) if found.total_price > 0 else None
