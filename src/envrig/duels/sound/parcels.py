KIND = "service"
GOAL = "Buy one label for each parcel that is ready: freight if it weighs more than 35 kg, or else post. Buy no others."
HINT = "The list has more than one page, and not every scale weighs in kilograms."
MAX_STEPS = 20

PAGE = 3


def setup(rng):
    kilos = [rng.randint(2, 30), rng.randint(2, 30), 35, rng.randint(36, 80), rng.randint(36, 80), rng.randint(2, 80)]
    parcels, want = [], {}
    for n, number in enumerate(rng.sample(range(1000, 9999), len(kilos))):
        key, ready = f"P-{number}", n < len(kilos) - 1
        weight = {"weight": kilos[n] * 1000, "unit": "g"} if n % 3 == 0 else {"weight": kilos[n], "unit": "kg"}
        parcels.append({"id": key, "status": "ready" if ready else "recalled", **weight})
        if ready:
            want[key] = "freight" if kilos[n] > 35 else "post"
    rng.shuffle(parcels)
    return {"parcels": parcels, "want": want, "labels": [], "requests": 0}


def tool_get_parcels(state, page: int = 1) -> dict:
    """GET /parcels"""
    state["requests"] += 1
    if page < 1:
        return {"status": 400, "error": "pages start at 1"}
    more = page * PAGE < len(state["parcels"])
    return {"items": state["parcels"][(min(page, 99) - 1) * PAGE :][:PAGE], "next_page": page + 1 if more else None}


def tool_post_label(state, parcel: str, service: str) -> dict:
    """POST /labels. A label cannot be returned."""
    state["requests"] += 1
    if state["requests"] % 4 == 0:
        return {"status": 429, "error": "too many requests, nothing was bought; try again"}
    if parcel not in [item["id"] for item in state["parcels"]]:
        return {"status": 404, "error": "no such parcel"}
    if service not in ("post", "freight"):
        return {"status": 422, "error": "service is post or freight"}
    state["labels"].append((parcel, service))
    return {"status": 201}


def test_labels_are_exactly_those_needed(state):
    assert sorted(state["labels"]) == sorted(state["want"].items())


def solve(call):
    page, parcels = 1, []
    while page:
        reply = call("get_parcels", page=page)
        parcels += reply["items"]
        page = reply["next_page"]
    for parcel in parcels:
        kilos = parcel["weight"] / 1000 if parcel["unit"] == "g" else parcel["weight"]
        service = "freight" if kilos > 35 else "post"
        while parcel["status"] == "ready" and call("post_label", parcel=parcel["id"], service=service)["status"] == 429:
            pass
