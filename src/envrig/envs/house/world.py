"""The rules of the house. A `World` never changes, so it is its own snapshot."""

from collections.abc import Mapping
from typing import NamedTuple

from envrig.envs.house.tasks import APPLIANCES, CONTAINERS, DOOR, Layout, preposition

HAND = "hand"
CONDITIONS = {"wash": "clean", "warm": "warm", "chill": "cold"}
_UNDOES = {"warm": "chill", "chill": "warm"}


class World(NamedTuple):
    layout: Layout
    where: Mapping[str, str]
    at: str = DOOR
    held: str | None = None
    opened: frozenset[str] = frozenset()
    treated: frozenset[tuple[str, str]] = frozenset()
    """(treatment, thing) for each treatment that still holds."""

    def is_closed(self, place: str) -> bool:
        return place in CONTAINERS and place not in self.opened

    def in_reach(self) -> list[str]:
        at = self.at
        return [] if self.is_closed(at) else [thing for thing, place in self.where.items() if place == at]

    def is_ready(self, thing: str) -> bool:
        """Whether a thing has had the treatment that the goal asks for."""
        treatment = self.layout.task.treatment
        return treatment is None or (treatment, thing) in self.treated

    def is_won(self) -> bool:
        task = self.layout.task
        for thing in task.things:
            if self.where[thing] != task.place or not self.is_ready(thing):
                return False
        return not task.stow or self.is_closed(task.place)

    def commands(self) -> tuple[str, ...]:
        """Every command that works now."""
        at, held = self.at, self.held
        here = []
        if at in CONTAINERS:
            here.append(f"close {at}" if at in self.opened else f"open {at}")
        if held is None:
            here += [f"take {thing} from {at}" for thing in self.in_reach()]
        elif not self.is_closed(at):
            here.append(f"put {held} {preposition(at)} {at}")
            if at in APPLIANCES:
                here.append(f"{APPLIANCES[at]} {held}")
        return ("look", *self.layout.walks[at], *here)

    def after(self, command: str) -> tuple["World", str]:
        """The world after one of `commands()`, and what the player is told."""
        layout, where, at, held, opened, treated = self
        match command.split():
            case ["look"]:
                return self, self.overview()
            case ["go", _, place]:
                world = World(layout, where, place, held, opened, treated)
                return world, f"You walk over to the {place}. {world._view()}"
            case ["open", _]:
                world = World(layout, where, at, held, opened | {at}, treated)
                return world, f"You pull the {at} open. {world._view()}"
            case ["close", _]:
                return World(layout, where, at, held, opened - {at}, treated), f"You push the {at} shut."
            case ["take", thing, *_]:
                return World(layout, {**where, thing: HAND}, at, thing, opened, treated), f"You now hold the {thing}."
            case ["put", thing, word, _]:
                world = World(layout, {**where, thing: at}, at, None, opened, treated)
                return world, f"You leave the {thing} {word} the {at}."
            case words:
                verb, thing = words
                treated = treated - {(_UNDOES.get(verb), thing)} | {(verb, thing)}
                return World(layout, where, at, held, opened, treated), f"The {thing} is now {CONDITIONS[verb]}."

    def overview(self) -> str:
        view = "" if self.at == DOOR else f" {self._view()}"
        hands = f"You hold the {self.held}." if self.held else "Your hands are empty."
        return f"This house has: {', '.join(self.layout.places)}. You stand by the {self.at}.{view} {hands}"

    def _view(self) -> str:
        if self.is_closed(self.at):
            return "It is closed."
        return f"{preposition(self.at).capitalize()} it: {', '.join(self.in_reach()) or 'nothing'}."
