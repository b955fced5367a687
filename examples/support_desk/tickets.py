"""The desk's tickets: who writes in, what they want, and what the shop's database holds."""

from dataclasses import dataclass
from itertools import permutations
from random import Random

KINDS = ("refund", "cancel", "address")
TASKS = [f"{first}-{second}-{when}" for when in ("together", "later") for first, second in permutations(KINDS, 2)]
"""Each ticket has two requests. The second comes `together` with the first, or `later` in the conversation."""

_NAMES = ("ada", "bram", "chidi", "dana", "emre", "freya", "goran", "hana")
_ITEMS = ("kettle", "lamp", "rucksack", "blender", "doormat", "teapot", "radio", "umbrella")
_STREETS = ("Mill Lane", "Harbour Road", "Orchard Way", "Station Street")
_WORDS = {
    "refund": ("The {item} arrived broken, so I would like a refund.", "Please refund the {item}; it does not work."),
    "cancel": ("Please cancel the {item}.", "I ordered the {item} by mistake and want to cancel it."),
    "address": ("Please send the {item} to {address}.", "I have moved, so the {item} should go to {address}."),
}


@dataclass(frozen=True)
class Request:
    words: str
    order: str
    change: dict[str, object]
    """The columns of that order once the request is met."""


@dataclass(frozen=True)
class Ticket:
    email: str
    postcode: str
    requests: tuple[Request, Request]
    together: bool
    customers: list[tuple[str, str, str]]
    orders: list[tuple[str, str, str, float, str, str, float]]


def make_ticket(task: str, seed: int) -> Ticket:
    *kinds, when = task.split("-")
    rng = Random(f"{task} {seed}")
    customers = [
        (f"C{number}", f"{name}@example.com", str(rng.randrange(10_000, 99_999)))
        for number, name in zip(rng.sample(range(100, 999), 3), rng.sample(_NAMES, 3), strict=True)
    ]
    ids = iter(rng.sample(range(1000, 9999), 12))
    orders = [
        (f"A{next(ids)}", customer, item, rng.randrange(900, 9000) / 100, status, "1 High Street", 0.0)
        for customer, _, _ in customers
        for item, status in zip(rng.sample(_ITEMS, 4), ("delivered", "packing", "packing", "delivered"), strict=True)
    ]
    address = f"{rng.randrange(2, 99)} {rng.choice(_STREETS)}"

    def request(kind: str) -> Request:
        order, _, item, price, *_ = orders[KINDS.index(kind)]
        changes = {"refund": {"refunded": price}, "cancel": {"status": "cancelled"}, "address": {"address": address}}
        return Request(rng.choice(_WORDS[kind]).format(item=item, address=address), order, changes[kind])

    _, email, postcode = customers[0]
    return Ticket(email, postcode, (request(kinds[0]), request(kinds[1])), when == "together", customers, orders)
