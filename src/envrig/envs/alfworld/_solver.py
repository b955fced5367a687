"""Finds a short solution from any state: plans for each grounding of the goal, and keeps the shortest."""

from collections.abc import Iterator
from itertools import permutations
from typing import NamedTuple

from envrig.envs.alfworld._goal import Grounding, is_won
from envrig.envs.alfworld._rules import Game, moves
from envrig.envs.alfworld._world import World, is_closed


class _Route(NamedTuple):
    """A partial plan: its commands, and the part of their outcome that later commands depend on."""

    commands: tuple[str, ...]
    place: str
    held: str | None
    opened: tuple[str, ...] = ()


def solve(game: Game, world: World) -> list[str] | None:
    if is_won(game.groundings, world):
        return []
    planner = _Planner(game, world)
    for plan in sorted(
        (route.commands for grounding in game.groundings for route in planner.routes(grounding)), key=len
    ):
        if commands := _played(game, world, plan):
            return commands
    return None


def _played(game: Game, world: World, plan: tuple[str, ...]) -> list[str] | None:
    """Replay a plan under the real rules. Return it up to its winning command, or None if it does not win."""
    for count, command in enumerate(plan, 1):
        if not (move := moves(game, world).get(command)):
            return None
        rule, thing, name = move
        world, _ = rule(game, world, thing, name)
        if is_won(game.groundings, world):
            return list(plan[:count])
    return None


class _Planner:
    def __init__(self, game: Game, world: World) -> None:
        self.room, self.devices, self.put, self.world = game.room, game.devices, game.wording.put, world
        self._fetched: dict[tuple[_Route, str], list[_Route]] = {}
        self._sources: dict[str, list[str]] = {}

    def routes(self, grounding: Grounding) -> Iterator[_Route]:
        """Yield candidate plans for one grounding, handling its objects in every order."""
        if (grounding.place and grounding.place not in self.room.at) or any(
            name not in self.room.place for _, name in grounding.inside
        ):
            return
        marks = sorted(grounding.marks - self.world.marks)
        lamps = [thing for mark, thing in marks if mark == "istoggled"]
        to_handle = [thing for thing, name in grounding.inside if thing not in self.world.contents[name]]
        if not all(thing in self.room.having["pickupable"] for thing in to_handle):
            return
        to_handle += [thing for mark, thing in marks if mark != "istoggled"]
        for order in permutations(thing for thing in dict.fromkeys(to_handle) if thing != grounding.held):
            routes = [_Route((), self.world.place, self.world.held)]
            for thing in (*order, grounding.held) if grounding.held else order:
                routes = [after for route in routes for after in self._handle(route, thing, grounding)]
            for lamp in lamps:
                routes = [self._at(route, name, f"use {lamp}") for route in routes for name in self._where(lamp)]
            for route in routes:
                yield self._at(route, self.room.at[grounding.place][0]) if grounding.place else route

    def _handle(self, route: _Route, thing: str, grounding: Grounding) -> list[_Route]:
        routes = self._fetch(route, thing)
        for mark, marked in sorted(grounding.marks - self.world.marks):
            if marked == thing and mark != "istoggled":
                verbs = {name: device.verb for name, device in self.devices.items() if device.mark == mark}
                routes = [
                    self._at(route, name, f"{verbs[name]} {thing} with {name}") for route in routes for name in verbs
                ]
        for wanted, name in grounding.inside:
            if wanted == thing:
                # An object that lies in two receptacles can be fetched from the other one and stay in this one.
                stays = routes if thing in self.world.contents[name] else []
                routes = stays + [self._put(route, name) for route in routes if self.room.takes(name, thing)]
        return routes

    def _fetch(self, route: _Route, thing: str) -> list[_Route]:
        if route.held == thing:
            return [route]
        if (route, thing) not in self._fetched:
            held = route.held
            free = (
                [self._put(route, name) for name in self.room.place if self.room.takes(name, held)] if held else [route]
            )
            self._fetched[route, thing] = [
                min((self._take(start, thing, name) for start in free), key=lambda route: len(route.commands))
                for name in self._where(thing)
                if free
            ]
        return self._fetched[route, thing]

    def _where(self, thing: str) -> list[str]:
        if thing not in self._sources:
            self._sources[thing] = [name for name in self.room.place if thing in self.world.contents[name]]
        return self._sources[thing]

    def _take(self, route: _Route, thing: str, name: str) -> _Route:
        return self._inside(route, name, f"take {thing} from {name}", thing)

    def _put(self, route: _Route, name: str) -> _Route:
        return self._inside(route, name, self.put.format(o=route.held, r=name), None)

    def _inside(self, route: _Route, name: str, command: str, held: str | None) -> _Route:
        commands, place, _, opened = self._at(route, name)
        if is_closed(self.room, self.world, name) and name not in opened:
            return _Route((*commands, f"open {name}", command), place, held, (*opened, name))
        return _Route((*commands, command), place, held, opened)

    def _at(self, route: _Route, name: str, *commands: str) -> _Route:
        place = self.room.place[name]
        if place != route.place:
            commands = (f"go to {name}", *commands)
        return _Route(route.commands + commands, place, route.held, route.opened)
