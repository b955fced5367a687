"""The rule for an agent that is learning: move the dial one setting after each group that leaves the band.

Earlier groups describe an earlier agent, so nothing is pooled, and no rollout is played only to measure.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from envrig.certify import Check, Fault
from envrig.core.episode import Episode
from envrig.core.errors import EpisodeError
from envrig.curriculum.certifier import TaskCertifier
from envrig.curriculum.grid import Calibration, DialGrid
from envrig.curriculum.rollouts import Setting, rate_of
from envrig.curriculum.rules import Baseline, Guidance
from envrig.curriculum.state import DraftState
from envrig.curriculum.task import Task
from envrig.design.brief import Aim, Miss, Refusal
from envrig.design.search import SearchDesigner
from envrig.diagnosis import furthest_loss
from envrig.harness.spec import Rate

_DRIFT = 0.2
"""The weight of the latest group in the moving averages that tasks share."""
_RETRIES = 4
"""Groups that start where a lost group got to, unless one of them wins."""
_MOST_RETRIES = 2048


@dataclass(frozen=True, slots=True)
class Staircase:
    follows: bool = True
    """With False, a task keeps the help that it was first given, and none is made harder."""
    settles = False
    tests_effect = False
    points = 4
    least_rollouts = 0

    async def observe(self, task: Task) -> Baseline:
        """A task that has not been played yet is taken to be like the latest ones."""
        if rate := task.state.rate:
            return Baseline(rate, task.state.aim)
        guess = Rate(rate=round(task.shared.usual_rate or 0, 4), interval=(0, 1), rollouts=0)
        return Baseline(guess, Aim.EASIER if seems_too_hard(task) else None)

    async def calibrate(self, grid: DialGrid, guidance: Guidance) -> Calibration:
        """The certified setting nearest to the draft's dial."""
        task, aim = grid.task, guidance.brief.aim
        active = task.state.drafts[aim]
        dial = active.dial
        if dial is None:
            dial = task.shared.usual_dial if aim is Aim.EASIER else 0.0
        for index in sorted(grid.own, key=lambda i: abs(grid.settings[i].harness.dial - dial)):
            setting = grid.settings[index]
            # Where no win can be replayed, the setting is played first, and `record` certifies it by a win.
            replayable = task.traits.deterministic and guidance.brief.reference
            unchecked = not replayable and setting.id not in task.state.checks
            if index in grid.open and (unchecked or await grid.admits(index)):
                active.dial = setting.harness.dial
                return Calibration(grid, setting, active.rate, clear=True)
        return Calibration(grid)

    async def record(self, task: Task, setting: Setting, played: Mapping[str, Episode]) -> bool:
        """Update the task from a reported group, and say whether its harness has a certificate."""
        state, certifier = task.state, TaskCertifier(task)
        judged = {episode_id: episode for episode_id, episode in played.items() if episode.verdict}
        wins = sorted((episode for episode in judged.values() if episode.won), key=lambda episode: len(episode.steps))
        state.rollouts += len(judged)
        if broken := [episode.error for episode in played.values() if episode.error and episode.harness_broke]:
            state.checks[setting.id] = Check((Fault("crash", broken[0]),))
        elif wins and not setting.is_bare:
            try:
                await certifier.check(setting, wins[:1])
            except EpisodeError:  # the environment crashed in a check, which a later group may pass
                return False
        if wins and not any(part.chain for part in setting.harness.components):
            _record_win(task, wins[0])
        active = self._draft_of(task, setting)
        blind = active is not None and active[1].blind
        if judged and (setting.is_bare or (blind and not any(episode.staged for episode in judged.values()))):
            self._record_baseline(task, judged)
        if judged and active and not (blind and wins):
            self._turn_dial(task, certifier, setting, *active, rate_of(judged.values(), task.config.metric))
        if judged and not state.reference and state.aim is Aim.EASIER:
            _record_losses(task, list(judged.values()), setting.is_bare)
        check = state.checks.get(setting.id)
        if check and check.ok:
            target = active and active[1].target
            proof = {"witness": check.witness, "certificate": check.certificate, "weakness": target}
            state.harness = setting.harness.model_copy(update=proof)
        return setting.is_bare or bool(check and check.ok)

    def _draft_of(self, task: Task, setting: Setting) -> tuple[Aim, DraftState] | None:
        """None for a group that is reported after its draft was replaced."""
        drafts = task.state.drafts.items()
        return next(((aim, one) for aim, one in drafts if one.draft.components == setting.harness.components), None)

    def _record_baseline(self, task: Task, judged: Mapping[str, Episode]) -> None:
        state, shared, band = task.state, task.shared, task.config.band
        rate = state.rate = rate_of(judged.values(), task.config.metric)
        usual = rate.rate if shared.usual_rate is None else shared.usual_rate
        shared.usual_rate = usual + _DRIFT * (rate.rate - usual)
        if self.follows:
            state.aim = None if band.holds(rate.rate) else Aim.EASIER if rate.rate < band.low else Aim.HARDER
        elif rate.rate < band.low:
            state.aim = Aim.EASIER
        state.goal, state.no_help = next(iter(judged.values())).goal, False
        state.episodes = list(judged) if state.aim else []

    def _turn_dial(
        self, task: Task, certifier: TaskCertifier, setting: Setting, aim: Aim, active: DraftState, rate: Rate
    ) -> None:
        state, shared, config = task.state, task.shared, task.config
        active.rate = rate
        if not self.follows:
            return
        grid = DialGrid(certifier, setting.harness)
        dials = [grid.settings[i].harness.dial for i in grid.own]
        move = (rate.rate > config.band.high) - (rate.rate < config.band.low)
        index = dials.index(setting.harness.dial) + move
        outgrown = index >= len(dials) if aim is Aim.EASIER else index < 0
        stuck = not outgrown and index not in range(len(dials))
        active.stuck = active.stuck + rate.rollouts if stuck else 0
        active.dial = None if outgrown else dials[min(max(index, 0), len(dials) - 1)]
        if aim is Aim.EASIER and not active.blind:
            dial = 1 + 1 / (self.points - 1) if active.dial is None else active.dial
            shared.usual_dial += _DRIFT * (dial - shared.usual_dial)
        if outgrown:
            state.aim, state.rate = None, state.rate or rate
        elif config.max_rollouts and active.stuck >= config.max_rollouts:
            miss = Miss("missed", f"At its strongest setting, {active.stuck} rollouts stayed out of the band.")
            state.refusals.setdefault(aim, []).append(Refusal(state.drafts.pop(aim).draft, (miss,)))


def _record_win(task: Task, win: Episode) -> None:
    state, completing = task.state, task.shared.completing
    if win.worked and (kind := task.config.profile.normalizer(win.worked[-1]).kind) not in completing:
        completing.append(kind)
    actions = (*(effect.action for effect in win.staged), *win.worked)
    if len(actions) > task.traits.max_steps:  # it would lose on the task as it is
        return
    if not state.reference:
        state.reference, state.furthest = actions, None
        state.refusals.pop(Aim.EASIER, None)
    if (active := state.drafts.get(Aim.EASIER)) and active.blind:
        del state.drafts[Aim.EASIER]


def _record_losses(task: Task, losses: Sequence[Episode], is_bare: bool) -> None:
    """Note how far the losses of a task with no known win got, so that `search` can start later groups there."""
    config, state = task.config, task.state
    if not (config.diagnoses and may_retry(task)):
        return
    before, found = state.furthest, furthest_loss(losses, task.shared.completing, config.profile)
    if found and (is_bare or not before or len(found.milestones) > len(before.milestones)):
        state.furthest = found
        state.drafts.pop(Aim.EASIER, None)
        state.refusals.pop(Aim.EASIER, None)
    if found and is_bare:
        task.shared.retries = [*task.shared.retries, *[task.name] * _RETRIES][-_MOST_RETRIES:]


def may_retry(task: Task) -> bool:
    """Whether the designer can start a group where one of the task's losses got to."""
    config = task.config
    may_stage = "stage" in config.components and task.traits.deterministic
    # With partial scores a lost group teaches as it is, and a retry that none wins gets no certificate.
    all_or_nothing = config.metric == "success"
    return may_stage and all_or_nothing and task.shared.offers_choices and isinstance(config.designer, SearchDesigner)


def seems_too_hard(task: Task) -> bool:
    """Whether a task that has not been played yet is likely to be under the band."""
    usual = task.shared.usual_rate
    return task.state.rate is None and usual is not None and usual < task.config.band.low
