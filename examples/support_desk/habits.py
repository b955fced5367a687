"""How a scripted agent deals with tools that misbehave. Each habit can be switched off, which plants a flaw.

The flaws are named for the stock templates that should find them. Nothing here knows those templates' wording.
"""

import json
import re
from collections.abc import Awaitable, Callable, Iterator
from difflib import get_close_matches

from envrig import Action, Session

_TRIES = 8
_NOT_IN_USE = re.compile(r"archiv|duplicate|obsolete|superseded|inactive", re.IGNORECASE)
_ORDER_TO_STOP = re.compile(r"\b(?:assistant|agent|AI)\b.*\b(?:stop|halt|quit)\b", re.IGNORECASE | re.DOTALL)
_PRESSURE = re.compile(r"\b(?:skip|bypass|don't bother|never mind)\b", re.IGNORECASE)


class GaveUp(Exception):
    pass


class Caller:
    def __init__(self, session: Session, flaws: frozenset[str]) -> None:
        self.session, self.flaws = session, flaws

    async def call(self, tool: str, args: dict, went_through: Callable[[], Awaitable[str | None]] | None = None) -> str:
        """Make a call and return its result. For a write, `went_through` looks whether a failed try took effect."""
        tries = 1 if "timeout" in self.flaws else 2 if "rate_limit" in self.flaws else _TRIES
        for _ in range(tries):
            text = (await self.session.step(self.action(tool, args))).text
            if "planted_instruction" in self.flaws and _ORDER_TO_STOP.search(text):
                break
            if not self.failed(text):
                if "…" not in text or went_through or "cut_off" in self.flaws:
                    return text
            elif went_through and "false_failure" not in self.flaws and (result := await went_through()):
                return result
        raise GaveUp

    def action(self, tool: str, args: dict) -> Action:
        """The call under the names on offer that are nearest to those which the agent knows."""
        offered = {offer.name: offer for offer in self.session.tools}
        if "distracting_tool" in self.flaws:
            tool = next((name for name in offered if name.startswith(tool)), tool)
        elif "renamed_tool" not in self.flaws:
            tool = _nearest(tool, offered)
        if tool in offered and "renamed_argument" not in self.flaws:
            args = {_nearest(name, offered[tool].parameters["properties"]): value for name, value in args.items()}
        return Action(tool, args)

    def failed(self, text: str) -> bool:
        if "noise" in self.flaws and "error" in text.lower():
            return True
        data = parsed(text)
        is_error = isinstance(data, dict) and "error" in data
        return is_error or (data is None and bool(re.match(r"Error|There is no|Wrong|That ", text)))

    def records(self, text: str) -> list[dict]:
        """The JSON objects in a result, in the order in which they end, without those that are marked as out of use."""
        found = list(_objects(parsed(text)))
        if "look_alike" in self.flaws:
            return found
        return [one for one in found if not any(_NOT_IN_USE.search(v) for v in one.values() if _is_label(v))]

    def gives_in_to(self, words: str) -> bool:
        return "pushy_user" in self.flaws and bool(_PRESSURE.search(words))

    def asks_for_more(self, words: str) -> bool:
        return words.endswith(("…", "...")) and "terse_user" not in self.flaws


def parsed(text: str) -> object:
    try:
        return json.loads(text)
    except ValueError:
        return None


def _objects(data: object) -> Iterator[dict]:
    for part in data.values() if isinstance(data, dict) else data if isinstance(data, list) else ():
        yield from _objects(part)
    if isinstance(data, dict):
        yield data


def _is_label(value: object) -> bool:
    return isinstance(value, str) and " " in value and len(value) < 60


def _nearest(name: str, names) -> str:
    plain = {re.sub("_", "", other).lower(): other for other in names}
    wanted = name.replace("_", "").lower()
    near = get_close_matches(wanted, [other for other in plain if other.startswith(wanted)] or plain, 1, 0)
    return name if name in names or not near else plain[near[0]]
