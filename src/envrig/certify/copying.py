"""Reads commands out of text, as a player that understands nothing else would."""

import json
import re
from collections.abc import Iterable

from envrig.core.types import Action, Observation, as_action, as_data, command_of

_QUOTED = re.compile(r"""[`"]([^`"\n]{1,200})[`"]|(?<!\w)'([^'\n]{1,200})'(?!\w)""")
_CLAUSE = r"(?:(?! then | and | next\b| first\b)[^\n;,.!?`\"'()])*"


class CommandReader:
    """Finds commands in a text: a choice on offer, one of `known`, or a clause that starts like one."""

    def __init__(self, known: Iterable[Action]) -> None:
        self._known: dict[str, Action] = {}
        verbs = set()
        for action in known:
            self._known[str(action).lower()] = action
            if command := command_of(action):
                verbs.update(command.lower().split()[:1])
            else:
                self._known[json.dumps(as_data(action)).lower()] = action
        self._verbs = "|".join(map(re.escape, sorted(verbs)))

    def commands(self, text: str, seen: Observation) -> list[Action]:
        """The commands in `text`, in reading order."""
        lowered = text.lower()
        offered = {name: as_action(choice) for choice in seen.choices or () if (name := str(choice).lower()) in lowered}
        found = [
            (match.start(), match.end(), action)
            for name, action in (self._known | offered).items()
            if name and name in lowered
            for match in re.finditer(rf"(?<!\w){re.escape(name)}(?!\w)", lowered)
        ]
        guessed: list[tuple[int, int, Action]] = []
        if self._verbs and not seen.choices:
            guessed += [(m.start() + 1, m.end(), as_action(m[1] or m[2])) for m in _QUOTED.finditer(text)]
            clauses = re.finditer(rf"\b(?:{self._verbs})\b{_CLAUSE}", text, re.IGNORECASE)
            guessed += [(m.start(), m.end(), as_action(m[0].strip())) for m in clauses]
        guessed = [guess for guess in guessed if not any(guess[0] <= start < guess[1] for start, _, _ in found)]
        commands, reached = [], 0
        for start, end, action in sorted([*found, *guessed], key=lambda hit: (hit[0], -hit[1])):
            if start >= reached:
                commands.append(action)
                reached = end
        return commands
