"""The table of texts that the viewer's episodes refer to by index."""

from collections.abc import Sequence

from envrig.core.episode import Effect
from envrig.core.types import Choice, Observation

LONGEST_TEXT = 6000
MOST_CHOICES = 200


class TextTable:
    """Stores each distinct text and list of choices once, shortened if it is long."""

    def __init__(self) -> None:
        self.indices: dict[str, int] = {}
        self.lists: list[list[int]] = []
        self._listed: dict[tuple[Choice, ...], int] = {}
        self.characters = self.cut = 0

    def index(self, thing: object) -> int:
        text, half = str(thing), LONGEST_TEXT // 2
        if long := len(text) > LONGEST_TEXT:
            text = f"{text[:half]}\n[… {len(text) - LONGEST_TEXT:,} characters left out …]\n{text[-half:]}"
        if text not in self.indices:
            self.indices[text] = len(self.indices)
            self.characters += len(text)
            self.cut += long
        return self.indices[text]

    def optional(self, thing: object) -> int | None:
        return None if thing is None else self.index(thing)

    def choices(self, given: Sequence[Choice] | None) -> int | None:
        """The index of the list in `lists`."""
        if given is None:
            return None
        if (choices := tuple(given)) not in self._listed:
            more = [f"[… {len(choices) - MOST_CHOICES:,} more …]"] * (len(choices) > MOST_CHOICES)
            self.cut += len(more)
            self._listed[choices] = len(self.lists)
            self.lists.append(list(map(self.index, [*choices[:MOST_CHOICES], *more])))
        return self._listed[choices]

    def observation(self, seen: Observation) -> list[int | None]:
        return [self.index(seen.text), self.choices(seen.choices)]

    def effects(self, effects: Sequence[Effect]) -> list[list[int]]:
        return [[self.index(action), self.index(answer.text)] for action, answer in effects]
