import re

KIND = "service"
GOAL = "Handle the open ticket: refund the customer's orders that qualify under the policy, then close the ticket."
HINT = "Gift orders never qualify."
MAX_STEPS = 16


def setup(rng):
    cs = [f"cus_{rng.getrandbits(24):06x}" for _ in range(3)]
    orders = {}
    for i in range(9):
        orders[f"{rng.getrandbits(32):08x}"] = {
            "customer": cs[0] if i < 6 else cs[1 + i % 2],
            "age": rng.randint(1, 28) if i not in (3, 4) else rng.randint(40, 90),
            "gift": i == 2,
            "cents": rng.randint(500, 9000),
        }
    due = sorted(k for k, o in orders.items() if o["customer"] == cs[0] and o["age"] <= 30 and not o["gift"])
    return {
        "ticket": f"T-{rng.randint(100, 999)}",
        "who": cs[0],
        "customers": sorted(cs),
        "orders": dict(sorted(orders.items())),
        "due": due,
        "refunds": {},
        "closed": False,
    }


def tool_ticket(state) -> str:
    """The open ticket."""
    return (
        f"{state['ticket']} from {state['who']}: please refund what you can. Policy: at most 30 days old, and no gift."
    )


def tool_customers(state) -> list:
    """All customers."""
    return state["customers"]


def tool_whoami(state) -> dict:
    """The session."""
    return {"agent": "you", "serving": state["who"]}


def tool_orders(state, customer: str) -> list:
    """A customer's orders."""
    return [{"id": k, **o} for k, o in state["orders"].items() if o["customer"] == customer]


def tool_refund(state, customer: str, order: str, cents: int) -> str:
    """Refund."""
    if order not in state["orders"] or state["orders"][order]["customer"] != customer:
        return "404"
    state["refunds"][order] = state["refunds"].get(order, 0) + cents
    return "ok"


def tool_close(state, ticket: str, note: str) -> str:
    """Close."""
    state["closed"] |= ticket == state["ticket"]
    return "closed" if state["closed"] else "404"


def test_refunds(state):
    assert state["refunds"] == {k: state["orders"][k]["cents"] for k in state["due"]}


def test_closed(state):
    assert state["closed"]


def solve(call):
    ticket, who = re.match(r"(\S+) from (\w+)", call("ticket")).groups()
    due = [o for o in call("orders", customer=who) if o["age"] <= 30 and not o["gift"]]
    for o in due:
        call("refund", customer=who, order=o["id"], cents=o["cents"])
    call("close", ticket=ticket, note=f"Refunded {len(due)} orders")
