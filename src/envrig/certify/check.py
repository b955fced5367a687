"""The order of the checks: those that cost least come first."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from envrig.certify.bench import Bench, Probe
from envrig.certify.faults import Check, Fault
from envrig.certify.follow import Follower
from envrig.certify.inert import empty_faults, inert_faults
from envrig.certify.luck import gambles, luck_or_nothing, weigh_luck
from envrig.certify.probes import baits, probes
from envrig.certify.shorten import shorten
from envrig.certify.static import action_faults, contract_faults
from envrig.certify.trivial import blind_faults, helping_faults, play_blind, play_copying
from envrig.certify.witness import Finder, Witness
from envrig.core.episode import Episode
from envrig.core.errors import ContractError, EnvrigError, EpisodeError, StageError
from envrig.core.playthrough import describe
from envrig.core.types import Action, Choice, as_action
from envrig.harness.dial import resolve
from envrig.harness.spec import Certificate, Harness
from envrig.runtime.pool import EnvPool


def certify(
    harness: Harness,
    envs: EnvPool,
    *,
    recorded: Sequence[Episode] = (),
    hints: Sequence[Sequence[Choice]] = (),
    live_wins: Sequence[Episode] = (),
) -> Check:
    """Certify the harness at its dial's setting.

    `recorded` are episodes of this task under any harness or none, `hints` are action lists that may win, and
    `live_wins` are episodes just won through this very harness.
    """
    if faults := tuple(contract_faults(harness)):
        return Check(faults)
    live_wins = [episode for episode in live_wins if episode.won and episode.task == harness.task]
    try:
        with _bench(harness, envs) as bench:
            if faults := tuple(action_faults(bench, harness)):
                return Check(faults)
            return _play(Finder(bench, harness, [*live_wins, *recorded], hints), live_wins)
    except ContractError as error:
        return Check((Fault("invalid" if error.kind == "invalid" else "crash", str(error)),))
    except StageError as error:
        return Check((Fault("trivial" if error.solved else "stage_failed", str(error)),))


def find_witness(
    harness: Harness, envs: EnvPool, recorded: Sequence[Episode] = (), hints: Sequence[Sequence[Choice]] = ()
) -> list[Action] | None:
    """Actions that won through the harness with contract seed 0; None also if a component breaks.

    A secret solution is not consulted, since the answer would be that secret. Where the environment is not
    deterministic nothing is replayed, and so nothing is found.
    """
    try:
        with _bench(harness, envs) as bench:
            finder = Finder(bench, harness, recorded, hints, may_use_solution=not bench.secret)
            witness = None if bench.live else finder.find()
    except (ContractError, StageError):
        return None
    return None if witness is None else list(witness.actions)


def shortened(harness: Harness, envs: EnvPool, actions: Sequence[Choice]) -> list[Action]:
    """A winning list without the steps that it can spare. One that does not win on replay comes back as it is."""
    given = [as_action(action) for action in actions]
    with _bench(harness, envs) as bench:
        if bench.live or not (probe := bench.replay(given)).episode.won:
            return given
        return shorten(bench, probe).episode.actions


@contextmanager
def _bench(harness: Harness, envs: EnvPool) -> Iterator[Bench]:
    with envs.lease() as acquire:
        try:
            yield Bench(harness.model_copy(update={"components": resolve(harness)}), acquire)
        except EnvrigError:
            raise
        except Exception as error:
            raise EpisodeError(
                f"The environment crashed while {harness.task} was checked:\n{describe(error)}"
            ) from None


def _play(finder: Finder, live_wins: Sequence[Episode]) -> Check:
    bench = finder.bench
    idle = bench.run(Follower(()))
    if idle.episode.won:
        advice = "End the Stage earlier, or pick a task that takes some action."
        return Check((Fault("trivial", f"The task is won although the agent does nothing. {advice}"),))
    faults = list(empty_faults(bench))
    blind = play_blind(bench, bool(idle.episode.first.choices))
    played = [probe for player in blind for probe in player.probes]

    witness, fault = _live_witness(finder, live_wins) if bench.live else _replayed_witness(finder, played)
    actions = witness.actions if witness else ()
    known = [*actions, *finder.known]
    blind += play_copying(bench, known)
    played = [*([witness.probe] if witness else []), *played]
    if bench.has_code:
        played += _within(bench, probes(bench, actions, finder.recorded))
        _within(bench, baits(bench, actions, known, idle))
    best = max(blind, key=lambda player: player.rate)
    faults += itertools.islice(
        itertools.chain(helping_faults(bench, witness.probe if witness else None), blind_faults(bench, best)), 1
    )
    # A live witness that the file withholds may be the only play that meets a contract.
    if witness and (actions or not bench.live):
        faults += inert_faults(bench, actions, finder.recorded, played)
    if faults or fault or not witness:
        return Check((*faults, *([fault] if fault else [])))
    source = f"{witness.source} (secret, so the witness is withheld)" if bench.secret else witness.source
    certificate = Certificate(kind="live" if bench.live else "replay", witness_from=source, blind_rate=best.rate)
    return Check((), None if bench.secret else actions, certificate)


def _within(bench: Bench, series: Iterator[Probe]) -> list[Probe]:
    limit = bench.spent + bench.effort.code_steps // 2
    played = []
    while bench.spent < limit and (probe := next(series, None)):
        played.append(probe)
    return played


def _replayed_witness(finder: Finder, blind: Sequence[Probe]) -> tuple[Witness | None, Fault | None]:
    bench = finder.bench
    gambling = any(map(gambles, bench.contracts))
    finder.recorded = [*finder.recorded, *(probe.episode for probe in blind if probe.episode.won)]
    witness = finder.find()
    if witness is None:
        unsolved = Fault("unsolved", f"No witness was found. {finder.why_not()}")
        return None, (luck_or_nothing(finder) if gambling else None) or unsolved
    if witness.source != "file":
        witness = replace(witness, probe=bench.replay(witness.actions))
        if not witness.probe.episode.won:
            raise EpisodeError(
                f"The same actions won {bench.harness.task} once and then lost it. Make the environment's reset() "
                "and step() repeat exactly, or declare `deterministic = False`."
            )
        if finder.written.witness is not None:
            witness = replace(witness, source=f"{witness.source} (the file's witness no longer wins)")
    return weigh_luck(finder, witness) if gambling else (witness, None)


def _live_witness(finder: Finder, live_wins: Sequence[Episode]) -> tuple[Witness | None, Fault | None]:
    bench, written = finder.bench, finder.written
    if live_wins:
        actions, source = tuple(min(live_wins, key=lambda win: len(win.steps)).actions), "live win"
    elif written.certificate and written.certificate.kind == "live" and (written.witness or bench.secret):
        actions, source = written.witness or (), "file"
    else:
        return None, Fault(
            "unsolved",
            "The environment is not deterministic, so only an episode won through this very harness can certify it, "
            "and none is on record. Let an agent play it, as `envrig rig` does.",
        )
    bench.discreet = bench.secret
    return Witness(actions, bench.run(Follower(actions)), source), None
