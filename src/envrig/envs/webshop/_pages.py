"""The shop's pages: what each shows, and where its buttons lead."""

from dataclasses import dataclass, replace

from envrig.envs.webshop._files import Product

PER_PAGE = 10
BACK, NEXT, PREVIOUS, BUY = "back to search", "next >", "< prev", "buy now"
_DETAILS = ("description", "features", "reviews")


@dataclass(frozen=True, slots=True)
class Page:
    """Where the shopper is. `kind` is search, results, product, one of a product's details, or bought."""

    kind: str = "search"
    query: str = ""
    found: tuple[Product, ...] = ()
    number: int = 1
    product: Product | None = None
    chosen: tuple[tuple[str, str], ...] = ()

    @property
    def listed(self) -> tuple[Product, ...]:
        return self.found[(self.number - 1) * PER_PAGE : self.number * PER_PAGE] if self.kind == "results" else ()

    def buttons(self) -> list[str]:
        if self.kind in ("search", "bought"):
            return []
        if self.product is None:
            turns = [PREVIOUS] * (self.number > 1) + [NEXT] * (self.number * PER_PAGE < len(self.found))
            return [BACK, *turns, *(product.asin.lower() for product in self.listed)]
        if self.kind in _DETAILS:
            return [BACK, PREVIOUS]
        return list(dict.fromkeys([BACK, PREVIOUS, *_DETAILS, BUY, *self._groups()]))

    def after(self, button: str) -> "Page":
        """The page that one of `buttons()` leads to."""
        if button == BACK:
            return Page()
        if self.product is None:
            if button in (NEXT, PREVIOUS):
                return replace(self, number=self.number + (1 if button == NEXT else -1))
            return replace(self, kind="product", product=next(p for p in self.listed if p.asin.lower() == button))
        if button == PREVIOUS and self.kind in _DETAILS:
            return replace(self, kind="product")
        if button == PREVIOUS:
            return replace(self, kind="results", product=None, chosen=())
        if button in (BUY, *_DETAILS):
            return replace(self, kind="bought" if button == BUY else button)
        return replace(self, chosen=tuple((dict(self.chosen) | {self._groups()[button]: button}).items()))

    def text(self) -> str:
        if self.kind == "search":
            return "WebShop. Search with search[WORDS]; on other pages, press a [button] with click[button]."
        if self.product is None:
            turns = " ".join(f"[{button.title()}]" for button in self.buttons() if button in (PREVIOUS, NEXT))
            rows = [f"[{product.asin}] {product.name} | {_price_tag(product)}" for product in self.listed]
            head = f"Page {self.number} (Total results: {len(self.found)})"
            return "\n".join([f"[Back to Search] {turns}".strip(), head, *rows])
        product, chosen = self.product, ", ".join(f"{name}: {value}" for name, value in self.chosen) or "no options"
        match self.kind:
            case "bought":
                return f"You bought {product.asin} ({chosen}). Thank you for shopping with us!"
            case "description":
                body = [product.full_description or "No description."]
            case "features":
                body = [line.strip() for line in product.small_description if line.strip()] or ["No features."]
            case "reviews":
                body = ["No reviews."]
            case _:
                body = [product.name, f"Price: {_price_tag(product)}"]
                body += [f"{name}: {' '.join(f'[{v}]' for v in values)}" for name, values in product.options.items()]
                body += [f"Chosen: {chosen}"] * bool(product.options)
                body += ["[Description] [Features] [Reviews] [Buy Now]"]
        return "\n".join(["[Back to Search] [< Prev]", *body])

    def _groups(self) -> dict[str, str]:
        """The option that each value belongs to. As in WebShop, a value of two options sets the later one."""
        options = self.product.options if self.product else {}
        return {value: name for name, values in options.items() for value in values if value}


def _price_tag(product: Product) -> str:
    return " to ".join(f"${price}" for price in product.pricing[:2])
