"""An authored task as multiple choice, for agents that cannot write arguments."""

from collections.abc import Sequence
from itertools import islice

from envrig.core.nouns import Action
from envrig.envs.authored.program import Program
from envrig.envs.authored.values import look_alikes, passed, records, values_in
from envrig.envs.authored.world import Call

_LOOK_ALIKES = 6


def menu(program: Program, reference: Sequence[Call], played: Sequence[Call]) -> list[Action]:
    """The solution's calls, the same calls about other records, and the tools that take nothing, sorted.

    A call is held back while it names a value that the solution read and this episode has not been shown.
    """
    offered = [Action(tool.name) for tool in program.tools if not tool.parameters.get("required")]
    seen = set(values_in(" ".join([program.goal, *(call.text for call in played)])))
    for number, call in enumerate(reference):
        rows = records(earlier.text for earlier in reference[:number])
        read = {value for row in rows for value in row}
        read -= {value for earlier in reference[:1] for text in passed(earlier.action) for value in values_in(text)}
        for action in call.action, *islice(look_alikes(call.action, rows), _LOOK_ALIKES):
            if all(value in seen or value not in read for text in passed(action) for value in values_in(text)):
                offered.append(action)
    return sorted(dict.fromkeys(offered), key=str)
