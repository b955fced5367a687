"""Decides whether each component changes anything, by playing the same probes without it."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from envrig.certify.faults import Fault
from envrig.certify.parts import LEFT_OUT, Part, always, draws, parts_of, with_component
from envrig.certify.plans import PlanPlayer, without_retries
from envrig.certify.probes import probes
from envrig.certify.resets import OutOfResets
from envrig.certify.runner import Probe, ProbeRunner, harness_acted
from envrig.core.episode import Episode, Step
from envrig.core.errors import ContractError, StageError
from envrig.core.types import Action
from envrig.harness.kit import shown_tools
from envrig.harness.spec import Component, ContractSpec, StageSpec

_FEWEST_TELLING_EPISODES = 4
_DRAW = "ctx.random.random()"


def inert_faults(
    runner: ProbeRunner,
    witness: Sequence[Action],
    recorded: Sequence[Episode],
    known: Sequence[Probe],
    played: Sequence[Episode],
) -> Iterator[Fault]:
    """`known` are probes that have been played already, and `played` an agent's episodes through this harness."""
    seen = list(known)
    more = _further_probes(runner, witness, recorded, played)
    limit = runner.steps + runner.effort.inert_steps
    # With several contracts, a recorded step does not tell which of them acted.
    seen_to_act = len(runner.contracts) == 1 and any(was_changed(step) for e in played for step in e.steps)

    def all_probes() -> Iterator[Probe]:
        yield from seen
        while runner.steps < limit and (probe := next(more, None)):
            seen.append(probe)
            yield probe

    # What has proved inert stays out, so that of two contracts that do the same, only one is refused.
    rest = runner
    for part in parts_of(runner.harness):
        stage, contract = part.component.stage, part.component.contract
        # A Stage that is shown as the agent's turns changes what it knows, even if the world stays as it was.
        testable = stage and stage.actions and not stage.as_turns and not runner.live
        if stage and testable and not _stage_matters(rest, part, stage, all_probes()):
            problem = (
                "leaves the world as it was: every probe gets the same choices, answers and verdict without it. "
                "Give it actions that move or change something, or remove it."
            )
        elif contract and not (
            seen_to_act
            or any(_contract_matters(rest, part, probe) for probe in known)
            or _matters_at_its_worst(rest, part, contract, witness, recorded)
            or any(_contract_matters(rest, part, probe) for probe in itertools.islice(all_probes(), len(known), None))
        ):
            problem = f"changed nothing in {len(seen)} probes. {_advice(runner, seen)}"
        else:
            continue
        yield Fault("inert", f"{part} {problem}")
        if contract:
            rest = rest.variant(with_component(rest.harness, part.path, LEFT_OUT))


def _further_probes(
    runner: ProbeRunner, witness: Sequence[Action], recorded: Sequence[Episode], played: Sequence[Episode]
) -> Iterator[Probe]:
    """The agent's episodes come first. Once enough of them show no effect, reaching the cap is a refusal too."""
    for seed, episode in enumerate(played):
        yield runner.run(PlanPlayer(without_retries(episode.steps)), seed)
    try:
        yield from probes(runner, witness, recorded)
    except OutOfResets:
        if len(played) < _FEWEST_TELLING_EPISODES:
            raise


def was_changed(step: Step) -> bool:
    """Whether a contract blocked or changed the action or its answer. A step that opens a Chain's leg cannot tell."""
    if step.blocked or step.shown.goal is not None or not step.effects:
        return step.blocked
    true = step.effects[0].observation
    same_choices = tuple(true.choices or ()) == tuple(step.shown.choices or ())
    return harness_acted(step) or true.text != step.shown.text or not same_choices


def _contract_matters(runner: ProbeRunner, part: Part, probe: Probe) -> bool:
    contracts = [part.component.contract] if part.component.contract else []
    if any(
        shown_tools(contracts, f.tools, f.instance.reply_tool) != tuple(f.tools) for f in probe.recording.frames[:1]
    ):
        return True
    without = with_component(runner.harness, part.path, LEFT_OUT)
    sent = [step.action for step in probe.episode.steps if step.action]
    return probe.recording.play_back(without, probe.seed, sent) != (probe.episode, probe.max_steps)


def _matters_at_its_worst(
    runner: ProbeRunner, part: Part, contract: ContractSpec, witness: Sequence[Action], recorded: Sequence[Episode]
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
        worst = runner.variant(with_component(runner.harness, part.path, Component(contract=variant)))
        # A draw that never varies may loop for ever, which says nothing about the real contract.
        with suppress(ContractError):
            try:
                for probe in itertools.chain([worst.run(PlanPlayer(tuple(witness)))], probes(worst, witness, recorded)):
                    if _contract_matters(worst, part, probe):
                        return True
                    if worst.steps > runner.effort.inert_steps // 3:
                        break
            except StageError:
                return True
    return False


def _stage_matters(runner: ProbeRunner, part: Part, stage: StageSpec, others: Iterable[Probe]) -> bool:
    without = runner.variant(with_component(runner.harness, part.path, LEFT_OUT))
    remaining = iter(others)
    # Doing again what a Stage did shows its effect even where no other probe passes by.
    again = (runner.replay(actions) for actions in [stage.actions])
    for probe in itertools.chain(itertools.islice(remaining, 1), again, remaining):
        try:
            other = without.replay([step.action for step in probe.episode.steps if step.action], probe.seed)
        except (StageError, ContractError):
            return True
        if _outcome(other.episode) != _outcome(probe.episode):
            return True
        if without.steps > runner.effort.inert_steps // 2:
            break
    return False


def _outcome(episode: Episode) -> object:
    """Everything that the agent is shown, except the text with which a leg opens."""
    steps = [(step.shown.choices, step.blocked, step.shown.goal or step.shown.text) for step in episode.steps]
    return episode.first.choices, steps, episode.verdict


def _advice(runner: ProbeRunner, seen: Sequence[Probe]) -> str:
    advice = "Make its condition match actions or observations that really occur, or remove it."
    if runner.secret:
        return advice
    steps = (step for probe in seen for step in probe.episode.steps if step.worked)
    examples = list(dict.fromkeys(f'"{step.action!s:.80}"' for step in steps))[:12]
    return f"{advice} Actions that were played: {', '.join(examples)}." if examples else advice
