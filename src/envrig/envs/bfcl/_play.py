"""One conversation in progress: its turns, its verdict, and a way to win it."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

from envrig.core.types import Action, Observation
from envrig.envs.bfcl._backend import Backend
from envrig.envs.bfcl._package import module
from envrig.envs.bfcl._tasks import Task, Turn
from envrig.envs.bfcl._tools import REPLY

_DONE = Action(REPLY.name, {"text": "Done."})
_CANNOT = Action(REPLY.name, {"text": "I cannot do that yet."})


@dataclass(slots=True)
class Play:
    task: Task
    backend: Backend
    number: int = 0
    """Of the current turn, from 0."""
    calls: int = 0
    """How many calls the current turn has had."""
    results: tuple[str, ...] = ()
    """Of every call so far."""
    failed: bool = False
    """Whether the checker rejected a turn that has ended."""
    over: bool = False

    @property
    def turn(self) -> Turn:
        return self.task.turns[self.number]

    def copy(self) -> "Play":
        return replace(self, backend=Backend.from_bytes(self.backend.to_bytes()))

    def step(self, action: Action) -> Observation:
        if action.tool != REPLY.name:
            answer = self.backend.call(action)
            self.calls, self.results = self.calls + 1, (*self.results, answer.text)
            return answer
        self.failed = self.failed or not self._turn_passes()
        if self.number + 1 == len(self.task.turns):
            self.over = True
            return Observation("The user has left.", done=True)
        self.number, self.calls = self.number + 1, 0
        return Observation(self.turn.message)

    def won(self) -> bool:
        """Whether every turn passes, if the agent does nothing more."""
        unanswered = any(turn.calls for turn in self.task.turns[self.number + 1 :])
        return not self.failed and not unanswered and self._turn_passes()

    def solution(self) -> list[Action] | None:
        """The first way to go on with the ground truth that wins when it is tried on a copy."""
        if self.over or self.failed:
            return None
        later = [action for turn in self.task.turns[self.number + 1 :] for action in (*turn.calls, _reply(turn))]
        for calls in self._ways_to_end_turn():
            if self.copy()._wins_by(plan := [*calls, _reply(self.turn), *later]):
                return plan
        return None

    def _wins_by(self, plan: list[Action]) -> bool:
        for action in plan:
            answer = self.step(action)
            # One scenario's ground truth holds a failed login, whose result the checker wants.
            if self.failed or (answer.refused and answer.text not in self.turn.results):
                return False
        return True

    def _turn_passes(self) -> bool:
        """What `multi_turn_checker` asks of a turn, by its own two comparisons."""
        turn, checker = self.turn, module("eval_checker.multi_turn_eval.multi_turn_checker")
        return not turn.calls or bool(
            self.calls
            and checker.state_checker(self.backend.instances, turn.after.instances)["valid"]
            and checker.response_checker(list(self.results), list(turn.results), self.number)["valid"]
        )

    def _ways_to_end_turn(self) -> Iterator[list[Action]]:
        """The calls whose results this turn still lacks, those that the whole episode lacks, and each tail."""
        turn, every = self.turn, range(len(self.turn.calls))
        this_turn = self.results[len(self.results) - self.calls :]
        for places in self._lacking(this_turn), self._lacking(self.results), *(every[start:] for start in every):
            here, calls = self.backend.folder(), list[Action]()
            for place in places:
                calls += [*_route(here, turn.folders[place]), turn.calls[place]]
                here = turn.folders[place + 1]
            calls += _route(here, turn.folders[-1])
            if turn.calls and not calls and not self.calls:  # the work was done early, but a turn needs a call
                calls = [Action(t.name) for t in turn.tools if t.role == "read" and not t.parameters["properties"]][:1]
            yield calls

    def _lacking(self, results: tuple[str, ...]) -> list[int]:
        """The positions of the turn's ground-truth calls whose results are not among these."""
        unused, places = Counter(results), []
        for place, result in enumerate(self.turn.results):
            unused[result] -= 1
            if unused[result] < 0:
                places.append(place)
        return places


def _reply(turn: Turn) -> Action:
    return _DONE if turn.calls else _CANNOT


def _route(here: tuple[str, ...], there: tuple[str, ...]) -> list[Action]:
    shared = max(length for length in range(len(here) + 1) if here[:length] == there[:length])
    return [Action("cd", {"folder": name}) for name in ("..",) * (len(here) - shared) + there[shared:]]
