"""What the learner remembers within an episode. Playing and updating share it, so both see the same features."""

from typing import NamedTuple, TypeAlias

from envrig.agents.episode_memory import EpisodeMemory
from envrig.agents.learner.parsing import Option, label_of, parse_goal
from envrig.core.types import Choice

START = "start"
ChoiceStatus: TypeAlias = tuple[str, str, str]
"""A choice's shape, whether it was tried, and whether the latest text mentions it. A named tuple is slower to make."""


class Phase(NamedTuple):
    """Where in its task the learner is. This changes a few times in an episode."""

    goal: str
    progress: str
    """The shape of the last thing done to a subject of the goal."""
    subject_offered: bool
    """Whether any choice names a subject of the goal."""


class StepContext(NamedTuple):
    """The part of the context that may change with every step."""

    progress: str
    last: str
    ending_shown: bool


class View(NamedTuple):
    """The policy's input for one decision: the context, and each choice's parsed form and status."""

    phase: Phase
    step_context: StepContext
    options: list[Option]
    statuses: list[ChoiceStatus]


class Memory(EpisodeMemory):
    def _begin(self, goal: str) -> None:
        super()._begin(goal)
        self._goal = parse_goal(goal)
        self._progress = self._last = START
        self._tried: dict[str, str] = {}

    def did(self, choice: Choice) -> None:
        option = self._goal[label_of(choice)]
        self._last = option.shape
        if option.on_subject and option.shape != self._progress:
            self._progress = option.shape
            self._tried = dict.fromkeys(self._tried, "earlier")
        self._tried[option.label] = "again" if self._tried.get(option.label) in ("once", "again") else "once"

    def view(self) -> View:
        goal, text, tried = self._goal, self._text.lower(), self._tried.get
        options = [goal[choice if isinstance(choice, str) else label_of(choice)] for choice in self.choices]
        statuses = [
            (shape, tried(label, "never"), ("quoted" if label in text else "named") if tail in text else "absent")
            for label, _, shape, tail, _ in options
        ]
        subject_offered = True in [option.on_subject for option in options]
        ending_shown = True in [word in text for word in goal.endings]
        step_context = StepContext(self._progress, self._last, ending_shown)
        return View(Phase(goal.text, self._progress, subject_offered), step_context, options, statuses)
