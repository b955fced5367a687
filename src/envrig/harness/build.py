"""Turns a harness into an environment."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from envrig.core.env import Acquire, Env
from envrig.core.errors import ContractError
from envrig.core.rates import seed_of
from envrig.core.types import Verdict
from envrig.harness.arrivals import RememberedStage
from envrig.harness.branching import BranchingChain
from envrig.harness.chain import Chain
from envrig.harness.contract import Contract
from envrig.harness.dial import count
from envrig.harness.layer import Layer
from envrig.harness.original import Original
from envrig.harness.spec import Component, Harness, Leg
from envrig.harness.stage import Stage


@contextmanager
def build(harness: Harness, acquire: Acquire, seed: int = 0) -> Iterator[Env]:
    """The harnessed environment, to be reset with the harness's task and seed. `seed` seeds the contracts."""
    builder = _Builder(harness, acquire)
    try:
        yield builder.stack(acquire(harness.env, harness.options), harness.components, seed)
    finally:
        for contract in builder.contracts:
            contract._release()


@dataclass(slots=True)
class _Builder:
    harness: Harness
    acquire: Acquire
    contracts: list[Contract] = field(default_factory=list)
    instances: int = 0
    """The highest number so far of an instance for legs that interrupt."""

    def stack(self, env: Env, components: Sequence[Component], seed: int, instance: int = 0) -> Env:
        dial, original = self.harness.dial, env
        if self.harness.success_at is not None:
            env = _PassMark(env, self.harness.success_at)
        # A seed depends on a component's kind and not its position, so removing one keeps the others' draws.
        seen: Counter[str | None] = Counter()
        for place, component in enumerate(components):
            if stage := component.stage:
                actions = stage.actions[: count(stage.length, dial)]
                # A wrapper that counts or records steps must see each one, so it gets no cached Stage.
                if place == 0 and isinstance(original, Original):
                    env = RememberedStage(env, actions, original, as_turns=stage.as_turns)
                else:
                    env = Stage(env, actions, as_turns=stage.as_turns)
            elif spec := component.contract:
                seen[name := spec.kit or spec.code] += 1
                own = seed_of(seed, name, seen[name])
                env = Contract(env, code=spec.code, kit=spec.kit, params=spec.params, dial=dial, seed=own)
                self.contracts.append(env)
            elif chain := component.chain:
                seen[None] += 1
                specs = chain.then[: count(chain.legs, dial)]
                own = self.instances = self.instances + 1
                legs = [
                    self.leg(leg, seed_of(seed, seen[None], n), own if leg.interrupt else instance)
                    for n, leg in enumerate(specs)
                ]
                if chain.branches:
                    env = BranchingChain(env, legs, specs, chain.max_steps)
                else:
                    env = Chain(env, legs, chain.max_steps)
        return env

    def leg(self, leg: Leg, seed: int, instance: int) -> tuple[Env, str, int]:
        name, options = leg.env or self.harness.env, leg.options
        if options is None and name.lower() == self.harness.env.lower():
            options = self.harness.options
        env = self.acquire(name, options, instance) if instance else self.acquire(name, options)
        if instance and env._one_episode_at_a_time:
            raise ContractError(f"{name} plays one episode at a time, so a leg cannot interrupt another.", "invalid")
        return self.stack(env, leg.components, seed, instance), leg.task, leg.seed


class _PassMark(Layer):
    """Counts a score of at least `mark` from the original verifier as success."""

    def __init__(self, env: Env, mark: float) -> None:
        super().__init__(env)
        self._mark = mark

    def evaluate(self) -> Verdict:
        score = self._env.evaluate().score
        return Verdict(score >= self._mark - 1e-9, score)
