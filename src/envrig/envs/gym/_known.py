"""Text descriptions of Gymnasium's toy text environments, whose observations are bare numbers.

They say where things are and never which way to go, which would solve the task for the agent.
"""

from collections import deque
from typing import Any

from envrig.envs.gym._describer import Describer
from envrig.envs.gym._minigrid import MiniGrid


class _Table(Describer):
    """Base for environments whose rules are a transition table `P`."""

    never_waits = True

    def route(self, seen: Any) -> list[int] | None:
        routes: dict[int, list[int]] = {int(seen): []}
        queue = deque(routes)
        while queue and not getattr(self._world, "fickle_passenger", False):
            here = queue.popleft()
            for move, outcomes in self._world.P[here].items():
                if len(outcomes) > 1:
                    return None  # the transitions are stochastic
                _, there, reward, ended = outcomes[0]
                if ended and self.wins(reward):
                    return [*routes[here], int(move)]
                if not ended and int(there) not in routes:
                    routes[int(there)] = [*routes[here], int(move)]
                    queue.append(int(there))
        return None


class _Taxi(_Table):
    actions = ("south", "north", "east", "west", "pickup", "dropoff")
    about = "A taxi on a 5 by 5 grid with walls fetches a passenger from one stand and wins by a dropoff at another."
    _STANDS = "RGYB"

    def goal(self, seen: Any) -> str:
        return "Take the passenger to their destination."

    def opening(self) -> str:
        grid = "\n".join(b"".join(row).decode() for row in self._world.desc)
        return f"The map, with walls as | and row 0 at the top:\n{grid}\n"

    def text(self, seen: Any) -> str:
        row, column, passenger, destination = self._world.decode(int(seen))
        stands = [f"{name} ({_cell(*place)})" for name, place in zip(self._STANDS, self._world.locs, strict=True)]
        where = f"at {stands[passenger]}" if passenger < len(stands) else "in the taxi"
        return f"The taxi is at {_cell(row, column)}. The passenger is {where}, bound for {stands[destination]}."

    def state(self, seen: Any) -> dict[str, Any]:
        row, column, passenger, destination = map(int, self._world.decode(int(seen)))
        places = [*self._STANDS, "taxi"]
        return {"row": row, "column": column, "passenger": places[passenger], "destination": places[destination]}


class _Lake(_Table):
    actions = ("west", "south", "east", "north")
    about = "A walk over a frozen lake to a goal. A hole ends the episode, and slippery ice may turn a step aside."

    def goal(self, seen: Any) -> str:
        return "Reach G without falling into a hole."

    def opening(self) -> str:
        return "The map, with holes as H and row 0 at the top:\n" + "".join(f"{row}\n" for row in self._rows())

    def text(self, seen: Any) -> str:
        rows = self._rows()
        row, column = divmod(int(seen), len(rows[0]))
        return f"You are at {_cell(row, column)}." + " You fell into a hole." * (rows[row][column] == "H")

    def _rows(self) -> list[str]:
        return [b"".join(row).decode() for row in self._world.desc]


class _Cliff(_Lake):
    actions = ("north", "east", "south", "west")
    about = "A walk along a cliff to a goal. A step over the edge leads back to the start."

    def goal(self, seen: Any) -> str:
        return "Reach G without stepping off the cliff."

    def opening(self) -> str:
        return super().opening().replace("holes as H", "the cliff as C")

    def wins(self, last_reward: float) -> bool:
        return True  # every step costs, and only the goal ends an episode

    def _rows(self) -> list[str]:
        height, width = self._world.shape
        return ["." * width] * (height - 1) + ["S" + "C" * (width - 2) + "G"]


class _Blackjack(Describer):
    actions = ("stick", "hit")
    about = "One hand of blackjack. A draw is no win."
    never_waits = True

    def goal(self, seen: Any) -> str:
        return "Beat the dealer's sum without going over 21."

    def text(self, seen: Any) -> str:
        total, dealer, ace = seen
        return f"Your sum is {total}{', counting an ace as 11' if ace else ''}. The dealer shows {dealer}."


_VOICES: dict[str, type[Describer]] = {
    "gymnasium.envs.toy_text.taxi": _Taxi,
    "gymnasium.envs.toy_text.frozen_lake": _Lake,
    "gymnasium.envs.toy_text.cliffwalking": _Cliff,
    "gymnasium.envs.toy_text.blackjack": _Blackjack,
}


def describer_for(env: Any) -> Describer:
    """Pick the describer. A wrapper may change what the numbers mean, so a wrapped environment gets the generic one."""
    module = type(env.unwrapped).__module__
    if env.spec.additional_wrappers:
        return Describer(env)
    return (MiniGrid if module.startswith("minigrid.") else _VOICES.get(module, Describer))(env)


def _cell(row: int, column: int) -> str:
    return f"row {row}, column {column}"
