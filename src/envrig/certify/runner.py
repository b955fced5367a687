"""Plays the certifier's own episodes, called probes, through one harness, and counts their steps."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TypeAlias

from envrig.certify.cache import ProbeEnvs
from envrig.certify.effort import RESET_STEPS, effort_for
from envrig.certify.faults import quoted
from envrig.certify.parts import contracts_of, draws, legs_of
from envrig.certify.recording import Recording
from envrig.core.episode import Episode, Step
from envrig.core.errors import ContractError, StageError
from envrig.core.playthrough import Playthrough
from envrig.core.types import NEXT_LEG, Action
from envrig.harness.build import build
from envrig.harness.spec import Harness

Player: TypeAlias = Callable[[Playthrough], object]


@dataclass(frozen=True, slots=True)
class Probe:
    """An episode that the certifier played through `harness`, with `seed` as the contracts' seed."""

    harness: Harness
    seed: int
    episode: Episode
    max_steps: int
    recording: Recording


class ProbeRunner:
    """Plays probes through `harness`, which is resolved: nothing in it is tied to the dial any more."""

    def __init__(self, harness: Harness, envs: ProbeEnvs) -> None:
        self.harness = harness
        self.envs = envs
        self.legs = legs_of(harness)
        self.contracts = contracts_of(harness)
        self.draws = any(map(draws, self.contracts))
        originals = [envs.cached(leg.env, leg.options) for leg in self.legs]
        self.live = not all(env.deterministic for env in originals)
        self.secret = any(env.secret_solution for env in originals)
        self.has_code = any(contract.code is not None for contract in self.contracts)
        self.effort = effort_for(originals, self.has_code)
        self.steps = 0
        """The steps played so far, cached or not, with a charge for the start of each probe."""
        self.history: list[Probe] = []
        """Every probe played so far."""
        self.explored: list[Probe] = []
        """Those of the blind players and of the search for crashes, which the check for inert components reuses."""
        self.assisted_wins: list[Probe] = []
        """Wins in which the harness sent actions of its own, until they have been examined."""
        self.hide_actions = False
        """Set once a secret solution has been played: from then on no message quotes an action or an answer."""

    @property
    def capped(self) -> bool:
        """Whether resets are limited."""
        return self.envs.budget.cap is not None

    def variant(self, harness: Harness, envs: ProbeEnvs | None = None) -> "ProbeRunner":
        """A runner for another form of the harness, or for other instances."""
        runner = ProbeRunner(harness, envs or self.envs)
        runner.hide_actions = self.hide_actions
        return runner

    def run(self, player: Player, seed: int = 0, *, uncached: bool = False, judge_each_step: bool = False) -> Probe:
        """Play one probe. Raises OutOfResets where that takes a reset beyond the cap."""
        acquire = self.envs.uncached if uncached or judge_each_step else self.envs.cached
        recording = Recording(acquire, judge_each_step=judge_each_step)
        play = None
        try:
            with build(self.harness, recording.record, seed) as env:
                play = Playthrough(env, self.harness.task, self.harness.seed)
                player(play)
                probe = Probe(self.harness, seed, play.finish(), play.max_steps, recording)
        except ContractError as error:
            raise ContractError(self._explained(error, play), error.kind) from None
        except StageError as error:
            if not seed or not self.draws:
                raise
            raise StageError(f"With contract seed {seed}: {error}", error.solved) from None
        self.steps += RESET_STEPS + max(len(recording.frames) - 1, len(play.steps))
        self.history.append(probe)
        if probe.episode.won and any(map(harness_acted, play.steps)):
            self.assisted_wins.append(probe)
        return probe

    def replay(self, actions: Iterable[Action], seed: int = 0, *, uncached: bool = False) -> Probe:
        return self.run(lambda play: play.step_through(actions), seed, uncached=uncached)

    def _explained(self, error: ContractError, play: Playthrough | None) -> str:
        if self.hide_actions:
            return (
                "A contract failed while the environment's secret solution was played, so the details are withheld. "
                "Make every hook handle every tool, with any arguments that fit its schema, and any observation."
            )
        if play is None or not play.steps:
            return str(error)
        actions = [step.action for step in play.steps if step.action and step.slip is None]
        return f"{error}\nThe probe had played: {quoted(actions)}."


def give_up_leg(play: Playthrough) -> bool:
    """Move on to a Chain's next leg, as happens when an agent stops. False if there is none."""
    if play.stop or not play.env._legs_left():
        return False
    play.step(NEXT_LEG)
    return True


def harness_acted(step: Step) -> bool:
    """Whether the harness sent an action of its own at this step."""
    return len(step.effects) > 1 or any(effect.action != step.action for effect in step.effects)
