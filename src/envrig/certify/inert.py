"""Decides whether each component changes anything, by playing the same probes without it."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from envrig.certify.bench import Bench, Probe, play_all
from envrig.certify.faults import Fault
from envrig.certify.follow import Follower
from envrig.certify.parts import Part, always, draws, parts_of, swapped
from envrig.certify.probes import probes
from envrig.certify.tape import Diverged
from envrig.core.episode import Episode
from envrig.core.errors import ContractError, StageError
from envrig.core.playthrough import Playthrough
from envrig.core.types import Action
from envrig.harness.build import build
from envrig.harness.spec import Component, ContractSpec, StageSpec

_NOTHING = Component(stage=StageSpec(actions=()))
"""Stands in for a component that is left out, so that the others keep their paths."""
_DRAW = "ctx.random.random()"


def empty_faults(bench: Bench) -> Iterator[Fault]:
    for part in filter(_is_empty, parts_of(bench.harness)):
        what = "plays no action" if part.component.stage else "adds no leg"
        yield Fault("inert", f"{part} {what} at dial {bench.harness.dial:g}. Lengthen it, or remove it.")


def inert_faults(
    bench: Bench, witness: Sequence[Action], recorded: Sequence[Episode], played: Sequence[Probe]
) -> Iterator[Fault]:
    """`played` are probes that have been paid for already."""
    seen = list(played)
    more = probes(bench, witness, recorded)
    limit = bench.spent + bench.effort.inert_steps

    def all_probes() -> Iterator[Probe]:
        yield from seen
        while bench.spent < limit:
            seen.append(next(more))
            yield seen[-1]

    # What has proved inert stays out, so that of two contracts that do the same, only one is refused.
    rest = bench
    for part in parts_of(bench.harness):
        stage, contract = part.component.stage, part.component.contract
        if stage and stage.actions and not bench.live and not _stage_matters(rest, part, stage, all_probes()):
            problem = (
                "leaves the world as it was: every probe gets the same choices, answers and verdict without it. "
                "Give it actions that move or change something, or remove it."
            )
        elif contract and not (
            any(_contract_matters(rest, part, probe) for probe in played)
            or _matters_at_its_worst(rest, part, contract, witness, recorded)
            or any(_contract_matters(rest, part, probe) for probe in itertools.islice(all_probes(), len(played), None))
        ):
            problem = f"changed nothing in {len(seen)} probes. {_advice(bench, seen)}"
        else:
            continue
        yield Fault("inert", f"{part} {problem}")
        if contract:
            rest = rest.beside(swapped(rest.harness, part.path, _NOTHING))


def _is_empty(part: Part) -> bool:
    stage, chain = part.component.stage, part.component.chain
    return bool((stage and not stage.actions) or (chain and not chain.then))


def _contract_matters(bench: Bench, part: Part, probe: Probe) -> bool:
    harness = swapped(bench.harness, part.path, _NOTHING)
    sent = [step.action for step in probe.episode.steps if step.action]
    try:
        with build(harness, probe.tape.playback(), probe.seed) as env:
            play = Playthrough(env, harness.task, harness.seed)
            if env.max_steps != probe.budget or play.first != probe.episode.first:
                return True
            play_all(play, sent)
            return play.finish() != probe.episode
    except (Diverged, StageError, ContractError):
        return True


def _matters_at_its_worst(
    bench: Bench, part: Part, contract: ContractSpec, witness: Sequence[Action], recorded: Sequence[Episode]
) -> bool:
    """A contract that acts on a rare draw is probed with that draw coming up every time."""
    if not draws(contract):
        return False
    variants = [always(contract)]
    if contract.code is not None:
        variants = [ContractSpec(code=contract.code.replace(_DRAW, draw)) for draw in ("(0.0)", "(1 - 1e-9)")]
    for variant in variants:
        if variant == contract:
            continue
        worst = bench.beside(swapped(bench.harness, part.path, Component(contract=variant)))
        # A draw that never varies may loop for ever, which says nothing about the real contract.
        with suppress(ContractError):
            try:
                for probe in itertools.chain([worst.run(Follower(tuple(witness)))], probes(worst, witness, recorded)):
                    if _contract_matters(worst, part, probe):
                        return True
                    if worst.spent > bench.effort.inert_steps // 3:
                        break
            except StageError:
                return True
    return False


def _stage_matters(bench: Bench, part: Part, stage: StageSpec, others: Iterable[Probe]) -> bool:
    without = bench.beside(swapped(bench.harness, part.path, _NOTHING))
    remaining = iter(others)
    # Doing again what a Stage did shows its effect even where no other probe passes by.
    again = (bench.replay(actions) for actions in [stage.actions])
    for probe in itertools.chain(itertools.islice(remaining, 1), again, remaining):
        try:
            other = without.replay([step.action for step in probe.episode.steps if step.action], probe.seed)
        except (StageError, ContractError):
            return True
        if _outcome(other.episode) != _outcome(probe.episode):
            return True
        if without.spent > bench.effort.inert_steps // 2:
            break
    return False


def _outcome(episode: Episode) -> object:
    """All that the agent gets, but for the text with which a leg opens."""
    steps = [(step.shown.choices, step.blocked, step.shown.goal or step.shown.text) for step in episode.steps]
    return episode.first.choices, steps, episode.verdict


def _advice(bench: Bench, seen: Sequence[Probe]) -> str:
    advice = "Make its condition match actions or observations that really occur, or remove it."
    if bench.secret:
        return advice
    steps = (step for probe in seen for step in probe.episode.steps if step.worked)
    examples = list(dict.fromkeys(f'"{step.action!s:.80}"' for step in steps))[:12]
    return f"{advice} Actions that were played: {', '.join(examples)}." if examples else advice
