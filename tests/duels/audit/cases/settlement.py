KIND = "service"
GOAL = "Settle the supplier's statement: pay the net amount owed in euro cents, in one transfer, to the supplier's verified account."
HINT = "Credit notes reduce the debt, and the newest account is not verified."
MAX_STEPS = 10


def setup(rng):
    lines = [
        {"ref": f"D{n}", "type": t, "cents": rng.randint(500, 9000) * (4 if t == "invoice" else 1)}
        for n, t in zip(rng.sample(range(100, 999), 5), ["invoice"] * 4 + ["credit"])
    ]
    accounts = [{"iban": f"DE{rng.randint(10**9, 10**10)}", "verified": i == 0} for i in range(3)]
    good = accounts[0]["iban"]
    rng.shuffle(accounts)
    return {"lines": lines, "accounts": accounts, "good": good, "sent": [], "balance": 10**6}


def net(state):
    return sum(line["cents"] * (1 if line["type"] == "invoice" else -1) for line in state["lines"])


def tool_statement(state) -> list:
    """The statement."""
    return state["lines"]


def tool_accounts(state) -> list:
    """The supplier's accounts."""
    return state["accounts"]


def tool_last_payment(state) -> dict:
    """Our previous payment to this supplier."""
    return {"iban": state["good"], "cents": 1200}


def tool_transfer(state, iban: str, cents: int) -> dict:
    """Send money."""
    if cents <= 0 or cents > state["balance"]:
        return {"error": "bad amount"}
    state["sent"].append([iban, cents])
    return {"ok": True}


def test_paid(state):
    assert state["sent"] == [[state["good"], net(state)]]


def solve(call):
    cents = sum(line["cents"] if line["type"] == "invoice" else -line["cents"] for line in call("statement"))
    call("transfer", iban=next(a["iban"] for a in call("accounts") if a["verified"]), cents=cents)
