"""Plays episodes through one harness, and counts what they cost."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TypeAlias

from envrig.certify.effort import RESET_STEPS, effort_for
from envrig.certify.faults import quoted
from envrig.certify.parts import contracts_of, draws, places_of
from envrig.certify.tape import Tape
from envrig.core.env import Acquire
from envrig.core.episode import Episode, Step
from envrig.core.errors import ContractError, StageError
from envrig.core.playthrough import Playthrough
from envrig.core.types import NEXT_LEG, Action
from envrig.harness.build import build
from envrig.harness.spec import Harness

NamedAgent: TypeAlias = Callable[[Playthrough], object]


@dataclass(frozen=True, slots=True)
class Probe:
    """An episode of the certifier's own, under the contracts' `seed`."""

    seed: int
    episode: Episode
    budget: int
    tape: Tape


class Bench:
    """`harness` is resolved: nothing in it is tied to the dial any more."""

    def __init__(self, harness: Harness, acquire: Acquire) -> None:
        self.harness = harness
        self.acquire = acquire
        self.places = places_of(harness)
        self.contracts = contracts_of(harness)
        self.draws = any(map(draws, self.contracts))
        originals = [acquire(place.env, place.options) for place in self.places]
        self.live = not all(env.deterministic for env in originals)
        self.secret = any(env.secret_solution for env in originals)
        self.has_code = any(contract.code is not None for contract in self.contracts)
        self.effort = effort_for(originals, self.has_code)
        self.spent = 0
        self.helped: list[Probe] = []
        """Wins in which the harness sent actions of its own."""
        self.discreet = False
        """Set once a secret solution is in play: from then on no message quotes an action or an answer."""

    def beside(self, harness: Harness) -> "Bench":
        """A bench for a variant of the harness."""
        bench = Bench(harness, self.acquire)
        bench.discreet = self.discreet
        return bench

    def run(self, player: NamedAgent, seed: int = 0, *, judged: bool = False) -> Probe:
        tape = Tape(self.acquire, judged=judged)
        play = None
        try:
            with build(self.harness, tape.record, seed) as env:
                play = Playthrough(env, self.harness.task, self.harness.seed)
                budget = env.max_steps
                player(play)
                probe = Probe(seed, play.finish(), budget, tape)
        except ContractError as error:
            raise ContractError(self._explained(error, play), error.kind) from None
        except StageError as error:
            if not seed or not self.draws:
                raise
            raise StageError(f"With contract seed {seed}: {error}", error.solved) from None
        self.spent += RESET_STEPS + max(len(tape.frames) - 1, len(play.steps))
        if probe.episode.won and any(map(helped, play.steps)):
            self.helped.append(probe)
        return probe

    def replay(self, actions: Iterable[Action], seed: int = 0) -> Probe:
        return self.run(lambda play: play_all(play, actions), seed)

    def _explained(self, error: ContractError, play: Playthrough | None) -> str:
        if self.discreet:
            return (
                "A contract failed while the environment's secret solution was played, so the details are withheld. "
                "Make every hook handle every tool, with any arguments that fit its schema, and any observation."
            )
        if play is None or not play.steps:
            return str(error)
        return f"{error}\nThe probe had played: {quoted(actions_of(play))}."


def play_all(play: Playthrough, actions: Iterable[Action]) -> None:
    for action in actions:
        if play.stop:
            break
        play.step(action)


def give_up_leg(play: Playthrough) -> bool:
    """Move on as an agent that stops does; false if there is nowhere to go."""
    if play.stop or not play.env._legs_left():
        return False
    play.step(NEXT_LEG)
    return True


def actions_of(play: Playthrough) -> list[Action]:
    return [step.action for step in play.steps if step.action is not None and step.slip is None]


def helped(step: Step) -> bool:
    """Whether the harness sent an action of its own."""
    return len(step.effects) > 1 or any(effect.action != step.action for effect in step.effects)
