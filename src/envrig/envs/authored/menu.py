"""An authored task as multiple choice, for agents that cannot write arguments."""

from collections.abc import Iterable, Sequence
from itertools import islice

from envrig.core.types import Action
from envrig.envs.authored.program import Program
from envrig.envs.authored.values import look_alikes, passed, records, values_in
from envrig.envs.authored.world import Call

_LOOK_ALIKES = 6


class Menu:
    """The solution's calls, the same calls about other records, and the tools that take nothing, sorted."""

    def __init__(self, program: Program, reference: Sequence[Call]) -> None:
        known = set(values_in(program.goal)).union(*(_given(call.action) for call in reference[:1]))
        needs = {Action(tool.name): set[str]() for tool in program.tools if not tool.parameters.get("required")}
        for number, call in enumerate(reference):
            rows = records(earlier.text for earlier in reference[:number])
            read = {value for row in rows for value in row} - known
            for action in call.action, *islice(look_alikes(call.action, rows), _LOOK_ALIKES):
                needs.setdefault(action, _given(action) & read)
        self._needs = sorted(needs.items(), key=lambda item: str(item[0]))

    def after(self, played: Iterable[Call]) -> list[Action]:
        """A call is held back while it names a value that the solution read and this episode has not been shown."""
        seen = set(values_in(" ".join({call.text for call in played})))
        return [action for action, needed in self._needs if needed <= seen]


def _given(action: Action) -> set[str]:
    return {value for text in passed(action) for value in values_in(text)}
