"""ALFWorld on envrig's own engine."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from envrig.core.types import Action, Observation, Verdict
from envrig.envs.alfworld._folder import NOTHING_HAPPENS, Alfworld
from envrig.envs.alfworld._goal import is_won
from envrig.envs.alfworld._rules import Game, Move, load, moves
from envrig.envs.alfworld._solver import solve
from envrig.envs.alfworld._text import intro
from envrig.envs.alfworld._world import World, as_state


class _Moment(NamedTuple):
    game: Game
    world: World
    moves: Mapping[str, Move]
    choices: tuple[str, ...]
    won: bool


def _moment(game: Game, world: World) -> _Moment:
    offered = moves(game, world)
    return _Moment(game, world, offered, tuple(sorted(offered)), is_won(game.groundings, world))


class FastAlfworld(Alfworld):
    runs_in = "inline"
    _now: _Moment

    def reset(self, task: str, seed: int) -> Observation:
        game = load(self._file(task))
        now = self._now = _moment(game, game.start)
        return Observation(intro(game.room, game.start, game.task), now.choices, goal=game.task)

    def step(self, action: Action) -> Observation:
        now = self._now
        if not (move := now.moves.get(action.args["text"].strip())):
            return Observation(NOTHING_HAPPENS, now.choices, refused=True, done=now.won)
        rule, thing, name = move
        world, text = rule(now.game, now.world, thing, name)
        if world is not now.world:
            now = self._now = _moment(now.game, world)
        return Observation(text, now.choices, done=now.won)

    def evaluate(self) -> Verdict:
        return Verdict(self._now.won, float(self._now.won))

    def state(self) -> dict[str, Any]:
        return as_state(self._now.game.room, self._now.world)

    def solution(self) -> list[str] | None:
        return solve(self._now.game, self._now.world)

    def snapshot(self) -> object:
        return self._now

    def restore(self, snapshot: Any) -> None:
        self._now = snapshot
