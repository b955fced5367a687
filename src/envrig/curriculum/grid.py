"""A draft's dial settings from easiest to hardest, and what a dial rule finds out about them."""

from dataclasses import dataclass

from envrig.certify import Fault
from envrig.core.episode import Episode
from envrig.curriculum.certifier import TaskCertifier
from envrig.curriculum.outcome import Point
from envrig.curriculum.rollouts import Setting
from envrig.design.brief import Miss
from envrig.design.components import is_budget, is_idle
from envrig.harness.dial import resolve, settings
from envrig.harness.spec import Harness, Rate

_INERT_SETTINGS = 4  # a component that does nothing at so many settings will do nothing at the rest
_ENOUGH_EPISODES = 16


class DialGrid:
    """`easier` and `harder` are settings, already measured, that are known to lie beyond the two ends."""

    def __init__(
        self, certifier: TaskCertifier, harness: Harness, easier: Setting | None = None, harder: Setting | None = None
    ) -> None:
        self.certifier = certifier
        self.task = task = certifier.task
        self.harness = harness
        self.faults: list[Fault] = []
        self._inert = 0
        self._certified = False
        own: list[Setting] = []
        for dial in settings(harness, task.config.rule.points):
            turned = harness.model_copy(update={"dial": dial})
            working = [component for component in resolve(turned) if not is_idle(component)]
            if len(working) == len(turned.components):
                own.append(Setting.of(turned))
            elif all(map(is_budget, working)):  # this end of the dial is the bare task
                easier, harder = (easier, harder or task.bare) if own else (easier or task.bare, harder)
        self.settings = [setting for setting in (easier, *own, harder) if setting is not None]
        self.open = list(range(len(self.settings)))
        """The indexes of the settings that no check has ruled out."""
        self.own = range(easier is not None, (easier is not None) + len(own))
        """The indexes of the harness's own settings."""

    def points(self) -> tuple[Point, ...]:
        """The rollouts so far at the harness's own settings."""
        tallies = [(self.settings[i].harness.dial, self.task.rollouts.tally(self.settings[i])) for i in self.own]
        return tuple((dial, round(tally.wins, 3), int(tally.rollouts)) for dial, tally in tallies if tally.rollouts)

    def episodes_near(self, setting: Setting) -> dict[str, Episode]:
        """A setting's episodes. A contract acts in only some, so one with few borrows from the nearest settings."""
        episodes = dict(self.task.rollouts.episodes(setting))
        # A step of a Stage or a leg of a Chain makes another task of it, so such settings are read alone.
        if self.task.offers_choices and not setting.harness.components[-1].contract:
            return episodes
        for i in sorted(self.own, key=lambda i: abs(self.settings[i].harness.dial - setting.harness.dial)):
            if len(episodes) < _ENOUGH_EPISODES:
                episodes |= self.task.rollouts.episodes(self.settings[i])
        return episodes

    async def admits(self, index: int) -> bool:
        """Check a setting before it is played. A refusal closes it, and the settings that must share its fault."""
        if self.settings[index].is_bare:
            return True
        # One certificate shows that the draft works. Further settings differ only in degree, and the one that is kept
        # gets its own. Training may keep any of them.
        in_full = not (self._certified and self.task.config.rule.settles)
        check = await self.certifier.before_play(self.settings[index], in_full)
        self._certified |= check.ok
        kinds = {fault.kind for fault in check.faults}
        self.faults += [fault for fault in check.faults if fault.kind not in {known.kind for known in self.faults}]
        self._inert += "inert" in kinds
        if kinds & {"invalid", "crash", "stage_failed", "unfair"} or self._inert >= _INERT_SETTINGS:
            self.open = []
        elif "trivial" in kinds:
            self.open = [i for i in self.open if i > index]
        elif kinds & {"unsolved", "luck"}:
            self.open = [i for i in self.open if i < index]
        elif kinds:
            self.open.remove(index)
        return check.ok


@dataclass(frozen=True, slots=True)
class Calibration:
    """What a dial rule found on a grid."""

    grid: DialGrid
    best: Setting | None = None
    """The setting most likely to be in the band, if its estimate is."""
    rate: Rate | None = None
    chance: float = 0.0
    """That the best setting's true rate is in the band."""
    clear: bool = False
    above: Setting | None = None
    """The hardest setting that is too easy."""
    below: Setting | None = None
    """The easiest setting that is too hard."""
    nearest: Setting | None = None
    """The setting with both wins and losses that is nearest to the band, for when none is in it."""
    nearest_rate: Rate | None = None
    miss: Miss | None = None
    """Why the grid was abandoned early."""
