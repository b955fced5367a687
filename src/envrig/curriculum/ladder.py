"""A harness's dial settings as rungs from easiest to hardest, of which `check` may close some."""

from dataclasses import dataclass

from envrig.certify import Fault
from envrig.curriculum.outcome import Point
from envrig.curriculum.trials import Trials
from envrig.design.components import is_budget, is_idle
from envrig.harness.dial import resolve, settings
from envrig.harness.spec import Harness, Rate

_POINTS = 51
_INERT_RUNGS = 4  # a component that does nothing at so many settings will do nothing at the rest


class Ladder:
    """`easier` and `harder` are harnesses, already measured, that are known to lie beyond the two ends."""

    def __init__(self, trials: Trials, harness: Harness, easier: Harness | None = None, harder: Harness | None = None):
        self.trials = trials
        self.harness = harness
        self.faults: list[Fault] = []
        self._inert = 0
        rungs = []
        for dial in settings(harness, _POINTS):
            rung = harness.model_copy(update={"dial": dial})
            working = [component for component in resolve(rung) if not is_idle(component)]
            if len(working) == len(rung.components):
                rungs.append(rung)
            elif all(map(is_budget, working)):  # this end of the dial is the bare task
                easier, harder = (easier, harder or trials.bare) if rungs else (easier or trials.bare, harder)
        self.rungs = [rung for rung in (easier, *rungs, harder) if rung is not None]
        self.open = list(range(len(self.rungs)))
        self.own = range(easier is not None, (easier is not None) + len(rungs))
        """The places of the harness's own settings."""

    def points(self) -> tuple[Point, ...]:
        """The rollouts so far at the harness's own settings."""
        tallies = [(self.rungs[i].dial, self.trials.tally(self.rungs[i])) for i in self.own]
        return tuple((dial, round(tally.wins, 3), int(tally.rollouts)) for dial, tally in tallies if tally.rollouts)

    async def admits(self, place: int) -> bool:
        """Certify a rung. A refusal closes it, and the rungs that must share its fault."""
        if self.rungs[place] is self.trials.bare:
            return True
        check = await self.trials.check(self.rungs[place])
        kinds = {fault.kind for fault in check.faults}
        self.faults += [fault for fault in check.faults if fault.kind not in {known.kind for known in self.faults}]
        self._inert += "inert" in kinds
        if kinds & {"invalid", "crash", "stage_failed"} or self._inert >= _INERT_RUNGS:
            self.open = []
        elif "trivial" in kinds:
            self.open = [i for i in self.open if i > place]
        elif kinds & {"unsolved", "luck"}:
            self.open = [i for i in self.open if i < place]
        elif kinds:
            self.open.remove(place)
        return check.ok


@dataclass(frozen=True, slots=True)
class Reading:
    """What climbing a ladder showed."""

    best: Harness | None = None
    """The certified setting most likely to be in the band, if its estimate is."""
    rate: Rate | None = None
    chance: float = 0.0
    """That the best setting's true rate is in the band."""
    clear: bool = False
    above: Harness | None = None
    """The hardest certified setting that is too easy."""
    below: Harness | None = None
    """The easiest certified setting that is too hard."""
    untested: bool = False
    """Whether the ladder was left because it puts no weakness to the test."""
