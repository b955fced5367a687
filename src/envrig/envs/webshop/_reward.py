"""WebShop's reward for a purchase."""

import re
import threading
from collections import Counter
from collections.abc import Iterable
from functools import cache, lru_cache
from typing import Any

from envrig.core.errors import InputError
from envrig.envs.webshop._files import Product
from envrig.envs.webshop._goals import Goal, price_of

_COLOURS = """
    alabaster apricot aqua ash asphalt azure banana beige black blue blush bordeaux bronze brown burgundy camel camo
    caramel champagne charcoal cheetah chestnut chocolate christmas coffee cognac copper coral cranberry cream crystal
    dark denim eggplant elephant espresso fuchsia gold granite grape graphite grass gray green grey heather indigo
    ivory ivy khaki lavender lemon leopard light lilac lime magenta maroon mauve merlot midnight mint mocha multicolor
    mushroom mustard natural navy nude olive orange peach pewter pink plum purple rainbow red rose royal rust sand
    sapphire seashell silver skull slate steel stone stonewash sunflower tan taupe teal tiger turquoise violet walnut
    wheat white wine yellow
""".split()  # noqa: SIM905
_TAGGING = threading.Lock()


def reward(goal: Goal, bought: Product, chosen: Iterable[str], seed: int, pairs: bool = False) -> float:
    """With `pairs` a synthetic goal's option is matched as "NAME VALUE", without normalising its colour."""
    texts = [text.lower() for text in (bought.name, " ".join(bought.small_description), bought.full_description)]
    met = sum(_among(wanted, bought.attributes) or any(wanted in text for text in texts) for wanted in goal.attributes)
    options = [_colour(value) for value in goal.options]
    if pairs and goal.option_names:
        named = zip(goal.option_names, goal.options, strict=True)
        options = [value if value in _COLOURS else str((name, value)) for name, value in named]
    chosen = [_colour(value) for value in chosen]
    met += sum(_among(wanted, chosen) for wanted in options)
    met += (limit := goal.limit(seed)) is None or price_of(bought, seed) <= limit
    return met / (len(goal.attributes) + len(options) + 1) * _type_match(goal.product, bought) if met else 0.0


def _among(wanted: str, had: Iterable[str]) -> bool:
    from thefuzz import fuzz

    return any(fuzz.token_set_ratio(text, wanted) > 85 for text in had)


def _colour(option: str) -> str:
    return next((colour for colour in _COLOURS if colour in option), option)


def _type_match(wanted: Product, bought: Product) -> float:
    """The formula's r_type: how far the purchase is the kind of thing that was asked for."""
    related = wanted.query == bought.query or len(_path(wanted) & _path(bought)) >= 2
    # Against itself a title scores distinct nouns / nouns, which is under 0.1 only if one occurs over ten times.
    repeats = Counter(re.findall(r"\w+", wanted.name.lower()))
    if related and wanted.name == bought.name and max(repeats.values(), default=0) <= 10:
        return 1.0
    nouns = _nouns(wanted.name)
    shared = len(set(nouns) & set(_nouns(bought.name))) / len(nouns) if nouns else 0.2
    if shared < 0.1:
        return 0.1 if shared else 0.0
    return 1.0 if related or shared > 0.2 else 0.5


def _path(product: Product) -> set[str]:
    return {part.strip() for part in product.product_category.split("\u203a")}


@lru_cache(maxsize=65536)
def _nouns(title: str) -> tuple[str, ...]:
    with _TAGGING:
        return tuple(token.text.lower() for token in _tagger()(title) if token.pos_ in ("NOUN", "PROPN"))


@cache
def _tagger() -> Any:
    try:
        import spacy

        # The parser stays, since the rules that turn tags into parts of speech read its labels.
        return spacy.load("en_core_web_sm", exclude=["ner", "lemmatizer"])
    except (ImportError, OSError):
        raise InputError(
            "WebShop's reward needs spaCy's en_core_web_sm to judge this purchase. Run: pip install 'envrig[webshop]' "
            "&& python -m spacy download en_core_web_sm (conda-forge has it as spacy-model-en_core_web_sm)."
        ) from None
