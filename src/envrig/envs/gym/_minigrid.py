"""Describes MiniGrid's view as text, and gets solutions from BabyAI's bot."""

import copy
import io
import threading
from contextlib import redirect_stdout
from typing import Any

from envrig.envs.gym._describer import Describer

_MOST_SUBGOALS = 2000
_QUIET = threading.Lock()


class MiniGrid(Describer):
    """Not run inline: envrig's step budgets for inline environments assume much faster steps."""

    actions = ("left", "right", "forward", "pickup", "drop", "toggle", "done")
    about = "A grid of rooms, seen from within. `left` and `right` turn; the other actions act on the cell in front."

    def reset(self, seed: int) -> tuple[Any, dict[str, Any]]:
        with _QUIET, redirect_stdout(io.StringIO()):  # BabyAI prints every layout that it rejects
            return super().reset(seed)

    def max_steps(self) -> int | None:
        return int(self._world.max_steps)

    def text(self, seen: Any) -> str:
        from minigrid.core.constants import IDX_TO_COLOR, IDX_TO_OBJECT

        cells = seen["image"].tolist()
        middle, last = len(cells) // 2, len(cells) - 1
        sights = []
        for x, line in enumerate(cells):
            for y, (number, colour, status) in enumerate(line):
                kind, ahead, aside = IDX_TO_OBJECT[number], last - y, x - middle
                if kind in ("unseen", "empty", "floor") or (kind == "wall" and (ahead, aside) != (1, 0)):
                    continue
                thing = kind if kind in ("wall", "lava") else f"{IDX_TO_COLOR[colour]} {kind}"
                thing += f" ({('open', 'closed', 'locked')[status]})" if kind == "door" else ""
                sights.append(f"{thing}: {_place(ahead, aside)}")
        facing = ("east", "south", "west", "north")[seen["direction"]]
        return f"You face {facing}. {'; '.join(sights) or 'Nothing in view'}."

    def state(self, seen: Any) -> dict[str, Any]:
        held = self._world.carrying
        return {
            "position": [int(part) for part in self._world.agent_pos],
            "direction": int(seen["direction"]),
            "carrying": held and f"{held.color} {held.type}",
        }

    def route(self, seen: Any) -> list[int] | None:
        """Let the bot play a copy of the world, and return its actions if it wins."""
        from minigrid.utils.baby_ai_bot import BabyAIBot

        if not hasattr(self._world, "instrs"):
            return None
        world, moves = copy.deepcopy(self._world), []
        try:
            bot = BabyAIBot(world)
            bot.stack = _Plan(bot.stack)
            while True:
                moves.append(int(bot.replan()))
                _, reward, terminated, truncated, _ = world.step(moves[-1])
                if terminated or truncated:
                    return moves if terminated and self.wins(reward) else None
        except Exception:  # it has assertions and exceptions of its own for levels and states that it cannot handle
            return None

    def _check(self) -> None:
        """Accept the observation space: `text` reads its image array."""


class _Plan(list[Any]):
    """The bot's stack of subgoals, bounded, since nothing else keeps it from planning in circles."""

    pushed = 0

    def append(self, subgoal: Any) -> None:
        self.pushed += 1
        if self.pushed > _MOST_SUBGOALS:
            raise OverflowError
        super().append(subgoal)


def _place(ahead: int, aside: int) -> str:
    if (ahead, aside) == (1, 0):
        return "in front"
    parts = (ahead, "forward"), (aside, "left" if aside < 0 else "right")
    return ", ".join(f"{abs(far)} {way}" for far, way in parts if far) or "carried"
