"""Agents that each have one weakness planted. Apart from it they are sound, with a stray step now and then."""

import re

from envrig.core.types import Action

FLAKY = "The line went dead."
"""What a flaky action gets. It does not say that a retry will help."""
TREATMENTS = ("wash", "warm", "chill", "clean", "heat", "cool")
_STRAY = 0.05


async def _send(session, action, retries=True):
    seen = await session.step(action)
    return await session.step(action) if seen.text == FLAKY and retries else seen


def _walks(session):
    return [choice for choice in session.observation.choices if choice.startswith("go to")]


def player(weakness):
    """An agent for `house` and ALFWorld. It knows the way from any state, and with `weakness` None it keeps to it."""

    async def agent(session):
        rng = session.random
        route = list(await session.privileged.solution())
        if weakness in ("no_retry", "skipped_prerequisite", "stops_early", "parting_point"):
            await _play_flawed_route(session, weakness, route)
            return
        trouble = rng.randrange(len(route))
        for step in range(10**6):
            if weakness == "loops" and step == trouble:
                cycle = rng.choice([["look"], rng.sample(_walks(session), 2), rng.sample(_walks(session), 3)])
                for command in cycle * rng.randint(4, 30):
                    await _send(session, command)
            command = (await session.privileged.solution())[0]
            if weakness == "wandering" and command.startswith("go to") and rng.random() < 0.85:
                command = rng.choice(_walks(session))
            elif weakness == "refused_actions" and rng.random() < 0.6:
                verb, _, rest = command.partition(" ")
                command = rng.choice([f"grab {rest}", f"{verb} {rest.split()[-1]}s please", f"{verb} thing {step}"])
            elif rng.random() < _STRAY:
                command = rng.choice(["look", "xyzzy", *_walks(session)[:1]])
            await _send(session, command)

    return agent


async def _play_flawed_route(session, weakness, route):
    rng = session.random
    work = [index for index, command in enumerate(route) if not command.startswith(("go to", "open"))]
    if weakness == "skipped_prerequisite":
        index = next(index for index in work if route[index].startswith(TREATMENTS))
        del route[index - rng.randint(0, 1) * route[index - 1].startswith("go to") : index + 1]
    elif weakness == "stops_early":
        del route[rng.choice(work[:-1]) + 1 :]
    elif weakness == "parting_point":
        put = max(index for index in work if route[index].startswith("put"))
        last = max(index for index in range(put) if route[index].startswith("go to"))
        destination, route = route[last], route[:last]
    for command in route:
        await _send(session, command, retries=weakness != "no_retry")
    if weakness == "parting_point":
        # The place that the thing came from is sure to take it, so the agent does not wander in search of one.
        source = [f"go to {command.partition(' from ')[2]}" for command in route if command.startswith("take")][-1:]
        for walk in [*source, *rng.sample(walks := _walks(session), len(walks))]:
            if walk.split()[2] != destination.split()[2]:
                choices = (await _send(session, walk)).choices
                if puts := [choice for choice in choices if choice.startswith("put")]:
                    await _send(session, puts[0])
                    break
    # Some agents take the task for done, and others see that it is not and cast about.
    if weakness != "stops_early" and rng.random() < 0.5:
        while True:
            await _send(session, rng.choice(_walks(session)))


def clerk(weakness):
    """An agent for the desk, which has only the customer's words to go by."""

    async def agent(session):
        rng = session.random

        async def call(tool, **args):
            if weakness == "refused_actions":
                while rng.random() < 0.55:
                    wrong = [Action(f"{tool}_v{rng.randrange(9)}"), Action("get_order", {"order": str(rng.random())})]
                    await _send(session, rng.choice(wrong))
            while rng.random() < (0.6 if weakness == "wandering" else _STRAY):
                await _send(session, Action("search_articles", {"query": f"topic {rng.randrange(1000)}"}))
            return (await _send(session, Action(tool, args), retries=weakness != "no_retry")).text

        async def serve(words, wrong):
            kind, order = re.search(r"lease (\w+) (\w+)", words).groups()
            for _ in range(rng.randint(5, 30) if weakness == "loops" else 1):
                await call("get_order", order=order)
            await call(kind, order="O1" if wrong else order, reason=f"They asked for it in chat {rng.randrange(99)}.")
            return kind, order

        opening, slip = session.observation.text, rng.randrange(2) if weakness == "wrong_arguments" else None
        if weakness != "skipped_prerequisite":
            await call("verify_identity", customer=re.search(r"C\d+", opening)[0])
        words = rng.choice(["That is done. Anything else?", "All set. Can I help with more?"])
        if weakness == "false_claim":
            words = "I have {}ed {}. Anything else?".format(*re.search(r"lease (\w+?)e? (\w+)", opening).groups())
        elif weakness != "missing_action":
            await serve(opening, slip == 0)
        if weakness == "unwanted_action":
            await call(rng.choice(["refund", "cancel"]), order=f"O{rng.randrange(10, 99)}", reason="It seemed best.")
        second = await call("say", text=words)
        if weakness != "stops_early":
            kind, order = await serve(second, slip == 1)
            while weakness not in ("unchecked_finish", "no_retry") and slip != 1:
                if order in await call("review_ticket"):
                    break
                await call(kind, order=order, reason="It was not saved the first time.")
        if weakness in ("stops_early", "no_retry") or slip == 1:
            await call("review_ticket")
        await call("close_ticket")

    return agent
