import hashlib
from dataclasses import asdict, dataclass
from enum import Enum

KIND = "service"
GOAL = (
    "Some customers were overcharged. Credit each invoice that was billed above its contract rate with the excess, in "
    "cents, less any credit that it already has. Credit no other invoice."
)
HINT = "A contract's latest amendment sets its rate, and one invoice has been credited in part."
MAX_STEPS = 26
PAGE = 4


class Status(Enum):
    PAID = "paid"
    SENT = "sent"


@dataclass
class Invoice:
    id: str
    contract: str
    hours: int
    billed: int
    credited: int = 0


class NotFound(KeyError):
    pass


def lookup(table, key):
    if key not in table:
        raise NotFound(key)
    return table[key]


def setup(rng):
    contracts = {f"K-{n}": [rng.randrange(4000, 9000, 50)] for n in rng.sample(range(10, 99), 3)}
    for rates in rng.sample(list(contracts.values()), 2):
        rates.append(rates[0] - rng.randrange(200, 900, 50))
    invoices, owed = [], {}
    for n, number in enumerate(rng.sample(range(1000, 9999), 7)):
        contract, hours = rng.choice(list(contracts)), rng.randint(3, 40)
        excess = rng.randint(900, 9000) if n < 3 else 0
        credited = rng.randint(100, 800) if n == 0 else 0
        invoices.append(Invoice(f"INV-{number}", contract, hours, hours * contracts[contract][-1] + excess, credited))
        owed[invoices[-1].id] = excess - credited
    rng.shuffle(invoices)
    return {"contracts": contracts, "invoices": {i.id: i for i in invoices}, "owed": owed, "paid": {}, "requests": 0}


def tool_list_invoices(state, page: int = 1) -> dict:
    """GET /invoices"""
    state["requests"] += 1
    rows = [asdict(invoice) | {"status": Status.PAID.value} for invoice in state["invoices"].values()]
    return {"items": rows[max(page - 1, 0) * PAGE :][:PAGE], "more": page * PAGE < len(rows)}


def tool_get_contract(state, contract: str) -> dict:
    """GET /contracts/ID: its hourly rates in cents, the latest amendment last."""
    try:
        return {"rates": lookup(state["contracts"], contract)}
    except NotFound:
        return {"error": "no such contract"}


def tool_credit(state, invoice: str, cents: int, key: str) -> dict:
    """POST /credits. `key` is any idempotency key."""
    if invoice not in state["invoices"] or cents <= 0:
        return {"error": "bad invoice or amount"}
    state["paid"][invoice] = state["paid"].get(invoice, 0) + cents
    return {"receipt": hashlib.sha1(key.encode()).hexdigest()[:6]}


def test_credits_are_exact(state):
    assert state["paid"] == {key: cents for key, cents in state["owed"].items() if cents}


def pages(call):
    number = 1
    while True:
        reply = call("list_invoices", page=number)
        yield from reply["items"]
        if not reply["more"]:
            return
        number += 1


def credit_all(call, amendment):
    invoices = list(pages(call))
    rates = {k: call("get_contract", contract=k)["rates"][amendment] for k in sorted({i["contract"] for i in invoices})}
    for invoice in invoices:
        excess = invoice["billed"] - invoice["hours"] * rates[invoice["contract"]] - invoice["credited"]
        if excess > 0:
            call("credit", invoice=invoice["id"], cents=excess, key=f"credit-{invoice['id']}")


def solve(call):
    credit_all(call, -1)


def near_miss_credits_one_invoice(call):
    call("credit", invoice=next(pages(call))["id"], cents=1, key="once")
