"""Follows an episode for an agent that picks among choices: its goal, its choices and the latest text."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from envrig.core.episode import History
from envrig.core.types import Choice, Observation


class EpisodeMemory(ABC):
    def __init__(self, goal: str, first: Observation, history: History | None = None) -> None:
        """The turns that a Stage showed in `history` are remembered as the agent's own."""
        opening, turns = history if history and history.turns else History(first)
        self._begin((opening.goal or "") if turns else goal)
        self._had_goal = True
        self.see(opening)
        for action, seen in turns:
            self.did(action)
            self.see(seen)

    def see(self, shown: Observation) -> None:
        """Record an observation. One with a new goal starts a Chain's next leg; one without choices keeps the last."""
        # Two legs may have the same goal, and an environment may repeat its goal in every observation.
        if shown.goal is not None and not (self._had_goal and shown.goal == self._goal_text):
            self._begin(shown.goal)
        self._had_goal = shown.goal is not None
        if shown.choices is not None:
            self.choices: Sequence[Choice] = shown.choices
        self._text = shown.text

    @abstractmethod
    def did(self, choice: Choice) -> None:
        """Record an action."""

    def _begin(self, goal: str) -> None:
        """Start a leg. A subclass adds what it forgets."""
        self.choices = ()
        self._goal_text: str = goal
