KIND = "service"
GOAL = (
    "Book one meeting of an hour for all engineers and nobody else, at the earliest whole hour when each of them is "
    "free and at work. People work from 9 to 17 in their own time zone."
)
HINT = "Calendars are kept in local time, and bookings are made in UTC."
MAX_STEPS = 14


def setup(rng):
    names = rng.sample(["amir", "bronwen", "chidi", "dagny", "emre", "farah", "goran"], 5)
    offsets = [-1, 2, rng.randint(0, 1), rng.randint(-3, 3), rng.randint(-3, 3)]
    hour = rng.randint(11, 14)
    people = {}
    for n, name in enumerate(names):
        busy = [utc for utc in range(10, hour) if utc % 3 == n] + [hour + rng.randint(1, 2) if n < 3 else hour]
        role = "engineer" if n < 3 else "designer"
        people[name] = {"role": role, "offset": offsets[n], "busy": [utc + offsets[n] for utc in busy]}
    return {"people": people, "want": {"hour": hour, "guests": sorted(names[:3])}, "meetings": {}, "count": 0}


def tool_directory(state) -> str:
    """List everyone, with role and time zone."""
    people = state["people"]
    return "\n".join([f"{name},{people[name]['role']},UTC{people[name]['offset']:+d}" for name in sorted(people)])


def tool_calendar(state, person: str) -> dict:
    """The local hours at which a person's appointments start. Each lasts an hour."""
    if person not in state["people"]:
        return {"error": f"nobody is called {person}"}
    return {"busy": state["people"][person]["busy"]}


def tool_book(state, hour_utc: int, guests: list[str]) -> dict:
    """Book a meeting. Clashes are not checked."""
    if not 0 <= hour_utc < 24:
        return {"error": "no such hour"}
    if not guests or any([guest not in state["people"] for guest in guests]):
        return {"error": "name guests from the directory"}
    state["count"] += 1
    state["meetings"][state["count"]] = {"hour": hour_utc, "guests": sorted(set(guests))}
    return {"meeting": state["count"]}


def tool_cancel(state, meeting: int) -> dict:
    """Cancel a meeting that you booked."""
    return {"cancelled": state["meetings"].pop(meeting, None) is not None}


def test_one_meeting_is_booked(state):
    return len(state["meetings"]) == 1


def test_its_hour_and_guests_are_right(state):
    return all([meeting == state["want"] for meeting in state["meetings"].values()])


def solve(call):
    guests, hours = [], list(range(24))
    for line in call("directory").splitlines():
        name, role, zone = line.split(",")
        if role == "engineer":
            guests.append(name)
            busy, offset = call("calendar", person=name)["busy"], int(zone[3:])
            hours = [hour for hour in hours if 9 <= hour + offset < 17 and hour + offset not in busy]
    call("book", hour_utc=hours[0], guests=guests)
