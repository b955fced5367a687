"""The goals in WebShop's order, and the prices that a seed gives."""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from random import Random

from envrig.envs.webshop._files import Instruction, Product

_ORDER_SEED = 233  # WebShop's own
_LIMITS = range(10, 1000, 10)


@dataclass(frozen=True, slots=True)
class Goal:
    product: Product
    request: str
    """The instruction without its options and price."""
    attributes: tuple[str, ...]
    options: tuple[str, ...]
    option_names: tuple[str, ...] = ()
    """A synthetic goal names each option; a human one has them in its request."""

    @property
    def wording(self) -> str:
        named = [f"{name}: {value}" for name, value in zip(self.option_names, self.options, strict=False)]
        return f"{self.request} with {', and '.join(named)}" if named else self.request

    def limit(self, seed: int) -> float | None:
        """The price limit: the higher of two of the next four round prices. The most expensive products have none."""
        price = price_of(self.product, seed)
        above = [limit for limit in _LIMITS if limit > price][:4]
        draw = Random(f"{seed} {self.product.asin} {self.request}")
        return float(max(draw.sample(above, 2))) if len(above) > 1 else None

    def text(self, seed: int) -> str:
        limit = self.limit(seed)
        return self.wording if limit is None else f"{self.wording}, and price lower than {limit:.2f} dollars"


def price_of(product: Product, seed: int) -> float:
    """Each product has a draw of its own, so its price does not depend on the rest of the catalogue."""
    low, high = product.pricing[0], product.pricing[:2][-1]
    return low if low == high else Random(f"{seed} {product.asin}").uniform(low, high)


def goals_of(products: Mapping[str, Product], wishes: Mapping[str, Instruction], human: bool) -> list[Goal]:
    goals = [
        goal
        for product in products.values()
        for goal in (_human(product) if human else _synthetic(product, wishes.get(product.asin)))
    ]
    Random(_ORDER_SEED).shuffle(goals)
    return goals


def _synthetic(product: Product, wish: Instruction | None) -> Iterator[Goal]:
    if wish and wish.instruction and wish.instruction_attributes:
        options = dict(sorted(product.options.items()))
        for values in itertools.product(*options.values()):
            yield Goal(product, wish.instruction, tuple(wish.instruction_attributes), values, tuple(options))


def _human(product: Product) -> Iterator[Goal]:
    for wish in product.instructions:
        if wish.instruction and wish.instruction_attributes:
            request = wish.instruction.strip(".")
            yield Goal(product, request, tuple(wish.instruction_attributes), tuple(wish.instruction_options))
