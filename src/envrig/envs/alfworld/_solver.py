"""Short winning commands from any moment: plan each way of meeting the goal as errands, and keep the shortest."""

from collections.abc import Iterator
from itertools import permutations
from typing import NamedTuple

from envrig.envs.alfworld._goal import Way, is_won
from envrig.envs.alfworld._rules import Game, moves
from envrig.envs.alfworld._world import World, is_closed


class _Trip(NamedTuple):
    """Commands so far, and as much of their outcome as later ones depend on."""

    commands: tuple[str, ...]
    place: str
    held: str | None
    opened: tuple[str, ...] = ()


def solve(game: Game, world: World) -> list[str] | None:
    if is_won(game.ways, world):
        return []
    planner = _Planner(game, world)
    for plan in sorted((trip.commands for way in game.ways for trip in planner.trips(way)), key=len):
        if commands := _played(game, world, plan):
            return commands
    return None


def _played(game: Game, world: World, plan: tuple[str, ...]) -> list[str] | None:
    """The plan up to its winning command, by the real rules; None if it does not win."""
    for count, command in enumerate(plan, 1):
        if not (move := moves(game, world).get(command)):
            return None
        rule, thing, name = move
        world, _ = rule(game, world, thing, name)
        if is_won(game.ways, world):
            return list(plan[:count])
    return None


class _Planner:
    def __init__(self, game: Game, world: World) -> None:
        self.room, self.devices, self.put, self.world = game.room, game.devices, game.wording.put, world
        self._fetched: dict[tuple[_Trip, str], list[_Trip]] = {}
        self._sources: dict[str, list[str]] = {}

    def trips(self, way: Way) -> Iterator[_Trip]:
        """Candidate plans for one way. Each object that needs handling is an errand, tried in every order."""
        if (way.place and way.place not in self.room.at) or any(name not in self.room.place for _, name in way.inside):
            return
        marks = sorted(way.marks - self.world.marks)
        lamps = [thing for mark, thing in marks if mark == "istoggled"]
        errands = [thing for thing, name in way.inside if thing not in self.world.contents[name]]
        if not all(thing in self.room.having["pickupable"] for thing in errands):
            return
        errands += [thing for mark, thing in marks if mark != "istoggled"]
        for order in permutations(thing for thing in dict.fromkeys(errands) if thing != way.held):
            trips = [_Trip((), self.world.place, self.world.held)]
            for thing in (*order, way.held) if way.held else order:
                trips = [after for trip in trips for after in self._errand(trip, thing, way)]
            for lamp in lamps:
                trips = [self._at(trip, name, f"use {lamp}") for trip in trips for name in self._where(lamp)]
            for trip in trips:
                yield self._at(trip, self.room.at[way.place][0]) if way.place else trip

    def _errand(self, trip: _Trip, thing: str, way: Way) -> list[_Trip]:
        trips = self._fetch(trip, thing)
        for mark, marked in sorted(way.marks - self.world.marks):
            if marked == thing and mark != "istoggled":
                verbs = {name: device.verb for name, device in self.devices.items() if device.mark == mark}
                trips = [self._at(trip, name, f"{verbs[name]} {thing} with {name}") for trip in trips for name in verbs]
        for wanted, name in way.inside:
            if wanted == thing:
                # An object that lies in two receptacles can be fetched from the other one and stay in this one.
                stays = trips if thing in self.world.contents[name] else []
                trips = stays + [self._put(trip, name) for trip in trips if self.room.takes(name, thing)]
        return trips

    def _fetch(self, trip: _Trip, thing: str) -> list[_Trip]:
        if trip.held == thing:
            return [trip]
        if (trip, thing) not in self._fetched:
            held = trip.held
            free = (
                [self._put(trip, name) for name in self.room.place if self.room.takes(name, held)] if held else [trip]
            )
            self._fetched[trip, thing] = [
                min((self._take(start, thing, name) for start in free), key=lambda trip: len(trip.commands))
                for name in self._where(thing)
                if free
            ]
        return self._fetched[trip, thing]

    def _where(self, thing: str) -> list[str]:
        if thing not in self._sources:
            self._sources[thing] = [name for name in self.room.place if thing in self.world.contents[name]]
        return self._sources[thing]

    def _take(self, trip: _Trip, thing: str, name: str) -> _Trip:
        return self._inside(trip, name, f"take {thing} from {name}", thing)

    def _put(self, trip: _Trip, name: str) -> _Trip:
        return self._inside(trip, name, self.put.format(o=trip.held, r=name), None)

    def _inside(self, trip: _Trip, name: str, command: str, held: str | None) -> _Trip:
        commands, place, _, opened = self._at(trip, name)
        if is_closed(self.room, self.world, name) and name not in opened:
            return _Trip((*commands, f"open {name}", command), place, held, (*opened, name))
        return _Trip((*commands, command), place, held, opened)

    def _at(self, trip: _Trip, name: str, *commands: str) -> _Trip:
        place = self.room.place[name]
        if place != trip.place:
            commands = (f"go to {name}", *commands)
        return _Trip(trip.commands + commands, place, trip.held, trip.opened)
