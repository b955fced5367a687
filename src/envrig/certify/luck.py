"""Decides whether a contract's draw settles if the task can be won."""

from dataclasses import replace

from envrig.certify.faults import Fault
from envrig.certify.follow import Follower, Plan, without_retries
from envrig.certify.parts import always, draws, with_contracts
from envrig.certify.witness import Finder, Witness
from envrig.core.errors import StageError
from envrig.harness.spec import ContractSpec

_ONLY_SHOW = ("thin_choices", "withhold_choices", "redact", "hint")
_CONFIRMING_SEEDS = 4
_SPARE_WITNESSES = 3


def gambles(contract: ContractSpec) -> bool:
    """Whether the contract's draws can reach actions, and not only what is shown."""
    return draws(contract) and contract.kit not in _ONLY_SHOW


def weigh_luck(finder: Finder, witness: Witness) -> tuple[Witness, Fault | None]:
    """Win under each seed. Returns the witness to keep, which is one that wins under all of them if any does."""
    bench = finder.bench
    if sturdy := _against_the_worst(finder, witness):
        return sturdy, None
    wins = [witness.probe]
    plans: list[Plan] = [without_retries(witness.probe.episode.steps)]
    seeds = range(bench.effort.luck_seeds)
    for seed in seeds[1:]:
        probes = (bench.run(Follower(plan), seed) for plan in reversed(plans))
        win = next((probe for probe in probes if probe.episode.won), None)
        if win is None:
            if (found := finder.find(seed)) is None:
                return witness, _fault(0, seed, finder.why_not())
            win = found.probe
            plans = [*plans[-2:], without_retries(win.episode.steps)]
        wins.append(win)
    lists = {tuple(win.episode.actions) for win in wins}
    if len(lists) > 1:
        longest = sorted(lists, key=lambda actions: (-len(actions), str(actions)))[:_SPARE_WITNESSES]
        for actions in dict.fromkeys([witness.actions, *longest]):
            if all(bench.replay(actions, seed).episode.won for seed in seeds):
                return replace(witness, actions=actions, probe=bench.replay(actions)), None
    return witness, None


def luck_or_nothing(finder: Finder) -> Fault | None:
    """Where seed 0 has no witness: the fault, if another seed has one."""
    why, plans = finder.why_not(), finder.hopeful()
    for seed in range(1, finder.bench.effort.luck_seeds):
        if any(finder.bench.run(Follower(plan), seed).episode.won for plan in plans):
            return _fault(seed, 0, why)
    return None


def _against_the_worst(finder: Finder, witness: Witness) -> Witness | None:
    """Kit contracts are at their worst with `share: 1`. A win there spares sampling, if it carries over."""
    bench = finder.bench
    if any(contract.code for contract in bench.contracts if gambles(contract)):
        return None
    worst = bench.beside(with_contracts(bench.harness, lambda c: always(c) if gambles(c) else c))
    plan = without_retries(witness.probe.episode.steps)
    try:
        probe = worst.run(Follower(plan))
        if not probe.episode.won:
            if (found := Finder(worst, finder.written, finder.recorded, [plan, *finder.hints]).find()) is None:
                return None
            probe = found.probe
    except StageError as error:
        raise StageError(f"On some of a contract's draws: {error}", error.solved) from None
    actions = tuple(probe.episode.actions)
    replays = [bench.replay(actions, seed) for seed in range(_CONFIRMING_SEEDS)]
    if not all(replay.episode.won for replay in replays):
        return None
    return witness if worst.replay(witness.actions).episode.won else replace(witness, actions=actions, probe=replays[0])


def _fault(won: int, lost: int, why: str) -> Fault:
    return Fault(
        "luck",
        f"A contract's random draw decides the task: it can be won with contract seed {won}, but no win was found "
        f"with seed {lost}. {why} Every draw must leave a way to win within the step budget.",
    )
