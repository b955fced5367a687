KIND = "service"
GOAL = (
    "Give each order to the courier who can be at its shop soonest: when they are free, plus a minute for each block."
)
HINT = "The nearest courier may be busy."
MAX_STEPS = 24


def soonest(couriers, shop):
    return min(couriers, key=lambda name: (couriers[name]["free_in"] + abs(couriers[name]["block"] - shop), name))


def setup(rng):
    while True:
        names = sorted(rng.sample(["ana", "bo", "cy", "di", "ed", "flo", "gus"], 4))
        couriers = {name: {"block": rng.randint(1, 90), "free_in": rng.randint(0, 30)} for name in names}
        shops = {f"o{n}": rng.randint(1, 90) for n in rng.sample(range(100, 999), 5)}
        best = {key: soonest(couriers, shop) for key, shop in shops.items()}
        if len(set(best.values())) > 2:
            return {"couriers": couriers, "shops": shops, "best": best, "given": {}}


def tool_orders(state) -> list:
    """List the orders."""
    return [{"id": key, "shop": shop} for key, shop in state["shops"].items()]


def tool_couriers(state) -> dict:
    """Show the couriers."""
    return state["couriers"]


def tool_give(state, order: str, courier: str) -> str:
    """Give an order to a courier, in place of any other."""
    if order not in state["shops"] or courier not in state["couriers"]:
        return "unknown"
    state["given"][order] = courier
    return "given"


def test_the_soonest_have_them(state):
    for key, shop in state["shops"].items():
        assert state["given"][key] == soonest(state["couriers"], shop)


def solve(call):
    couriers = call("couriers")
    for order in call("orders"):
        call("give", order=order["id"], courier=soonest(couriers, order["shop"]))
