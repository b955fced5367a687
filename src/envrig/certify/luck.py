"""Decides whether a contract's random draw settles if the task can be won.

With 32 seeds, a draw that dooms one episode in five is missed with a probability under 0.1%; with 20 seeds, 1.2%.
"""

from contextlib import suppress
from dataclasses import replace

from envrig.certify.faults import Fault
from envrig.certify.parts import always, draws, map_contracts
from envrig.certify.plans import PlanPlayer, without_retries
from envrig.certify.resets import OutOfResets
from envrig.certify.runner import Probe, ProbeRunner
from envrig.certify.witness import Witness, WitnessFinder
from envrig.core.errors import StageError
from envrig.core.types import Action
from envrig.harness.spec import ContractSpec

_ONLY_SHOW = ("thin_choices", "withhold_choices", "redact", "hint")
_CONFIRMING_SEEDS = 4
_SPARE_WITNESSES = 3


def draws_affect_actions(contract: ContractSpec) -> bool:
    """Whether the contract's random draws can change what happens to actions, and not only what is shown."""
    return draws(contract) and contract.kit not in _ONLY_SHOW


def check_luck(finder: WitnessFinder, witness: Witness, wins: list[Probe]) -> tuple[Witness, Fault | None]:
    """Look for a win under each seed, and add those found to `wins`.

    Returns the witness to keep, which is one that wins under all the seeds if any does.
    """
    runner = finder.runner
    plans = [without_retries(witness.probe.episode.steps)]
    if worst := _win_at_the_worst(finder, plans[0]):
        wins.append(worst)
        # Retries that turn out to be needless leave the cache, so under a cap sampling is the cheaper proof.
        if not runner.capped and (robust := _if_it_carries_over(runner, witness, worst)):
            return robust, None
        plans += [without_retries(worst.episode.steps)] * runner.capped
    sampled = [witness.probe]
    for seed in range(1, runner.effort.luck_seeds):
        attempts = (runner.run(PlanPlayer(plan), seed) for plan in reversed(plans))
        win = next((probe for probe in attempts if probe.episode.won), None) or _other_win(finder, sampled, seed)
        if win is None:
            return witness, _fault(0, seed, finder.explain_failure())
        if (plan := without_retries(win.episode.steps)) not in plans:
            plans = [*plans[-2:], plan]
        sampled.append(win)
        wins.append(win)
    with suppress(OutOfResets):
        witness = _most_robust(runner, witness, sampled, plans)
    return witness, None


def luck_without_witness(finder: WitnessFinder) -> Fault | None:
    """Where seed 0 has no witness: the `luck` fault, if another seed has one."""
    why, plans = finder.explain_failure(), finder.plans_to_repair()
    with suppress(OutOfResets):
        for seed in range(1, finder.runner.effort.luck_seeds):
            if any(finder.runner.run(PlanPlayer(plan), seed).episode.won for plan in plans):
                return _fault(seed, 0, why)
    return None


def _other_win(finder: WitnessFinder, sampled: list[Probe], seed: int) -> Probe | None:
    """A win under a seed where the plans so far lose. An action may have to be blocked once, and not be retried."""
    if len(sampled) > 1 or any(step.blocked for step in sampled[0].episode.steps):
        with suppress(OutOfResets):
            if (probe := finder.runner.replay(sampled[-1].episode.actions, seed)).episode.won:
                return probe
    found = finder.find(seed)
    return found.probe if found else None


def _most_robust(
    runner: ProbeRunner, witness: Witness, sampled: list[Probe], plans: list[tuple[Action, ...]]
) -> Witness:
    """A witness that wins under every seed, since a later check of the file starts from the witness alone."""
    lists = {tuple(win.episode.actions) for win in sampled}
    seeds = range(runner.effort.luck_seeds)
    if runner.capped:  # a plan that wins when its blocked actions are retried will do, and is in the cache already
        for plan in reversed(plans):
            attempts = (runner.run(PlanPlayer(plan), seed) for seed in seeds)
            if (first := next(attempts)).episode.won and all(probe.episode.won for probe in attempts):
                return replace(witness, actions=tuple(first.episode.actions), probe=first)
    if len(lists) > 1:
        longest = sorted(lists, key=lambda actions: (-len(actions), str(actions)))[:_SPARE_WITNESSES]
        for actions in dict.fromkeys([witness.actions, *longest]):
            if all(runner.replay(actions, seed).episode.won for seed in seeds):
                return replace(witness, actions=actions, probe=runner.replay(actions))
    return witness


def _win_at_the_worst(finder: WitnessFinder, plan: tuple[Action, ...]) -> Probe | None:
    """A win with every kit contract at `share: 1`, which is its worst. Contract code has no such setting."""
    runner = finder.runner
    if any(contract.code for contract in runner.contracts if draws_affect_actions(contract)):
        return None
    worst = runner.variant(map_contracts(runner.harness, lambda c: always(c) if draws_affect_actions(c) else c))
    try:
        if (probe := worst.run(PlanPlayer(plan))).episode.won:
            return probe
        other = WitnessFinder(worst, finder.written, finder.recorded, [plan, *finder.hints], finder.played)
        with worst.envs.budget.reserving(0.5):  # failing here proves nothing, so the sampling must be paid for too
            found = other.find()
    except StageError as error:
        raise StageError(f"On some of a contract's draws: {error}", error.solved) from None
    return found.probe if found else None


def _if_it_carries_over(runner: ProbeRunner, witness: Witness, worst: Probe) -> Witness | None:
    """A win at the worst makes sampling needless, if the same actions also win under a few real seeds."""
    actions = tuple(worst.episode.actions)
    replays = [runner.replay(actions, seed) for seed in range(_CONFIRMING_SEEDS)]
    if not all(replay.episode.won for replay in replays):
        return None
    if runner.variant(worst.harness).replay(witness.actions).episode.won:
        return witness
    return replace(witness, actions=actions, probe=replays[0])


def _fault(won: int, lost: int, why: str) -> Fault:
    return Fault(
        "luck",
        f"A contract's random draw decides the task: it can be won with contract seed {won}, but no win was found "
        f"with seed {lost}. {why} Every draw must leave a way to win within the step budget.",
    )
