"""The certifier's entry points, and the order of its checks."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial

from envrig.certify.blind import blind_players, check_blind_play, is_called_harder
from envrig.certify.cache import ProbeEnvs
from envrig.certify.fairness import fairness_faults
from envrig.certify.faults import Check, Fault
from envrig.certify.inert import inert_faults
from envrig.certify.luck import check_luck, draws_affect_actions, luck_without_witness
from envrig.certify.parts import legs_of, parts_of
from envrig.certify.plans import PlanPlayer
from envrig.certify.probes import edge_probes, probes
from envrig.certify.resets import OutOfResets, ResetBudget
from envrig.certify.runner import Probe, ProbeRunner
from envrig.certify.schedule import Job, Report, run_jobs
from envrig.certify.shorten import shorten
from envrig.certify.static import action_faults, contract_faults, empty_faults
from envrig.certify.winning_move import winning_move_faults
from envrig.certify.witness import Witness, WitnessFinder
from envrig.core.episode import Episode
from envrig.core.errors import ContractError, EnvrigError, EpisodeError, StageError
from envrig.core.playthrough import describe
from envrig.core.types import NEXT_LEG, Action, Choice, as_action
from envrig.harness.dial import resolve
from envrig.harness.kit import KIT
from envrig.harness.spec import Certificate, Harness
from envrig.runtime.pool import EnvPool

_RESERVED = 0.25
"""The share of the remaining resets that the search for a witness, and then each check of it, leaves for later."""


def certify(
    harness: Harness,
    envs: EnvPool,
    *,
    recorded: Sequence[Episode] = (),
    hints: Sequence[Sequence[Choice]] = (),
    live_wins: Sequence[Episode] = (),
    played: Sequence[Episode] = (),
    harder: bool | None = None,
    resets: int | None = None,
    instances: int = 4,
) -> Check:
    """Certify the harness at its dial's setting.

    Args:
        recorded: Episodes of this task under any harness or none.
        hints: Action lists that may win, such as a designer's witness. Each is first replayed as written.
        live_wins: Episodes just won through this very harness, for an environment that is not deterministic.
        played: Episodes, won or lost, through this very harness at this dial. A win among them becomes the witness,
            and probes that repeat their steps are answered from the record.
        harder: Whether the harness is meant to make the task harder. None reads that from its `measured`.
        resets: The most resets to make. The certificate lists the checks that this cap cut short.
        instances: How many instances of a hosted environment to use at once under a cap. The result is the same.
    """
    if faults := tuple(contract_faults(harness)):
        return Check(faults)
    played = _usable(played, harness)
    live_wins = [episode for episode in (*_usable(live_wins, harness), *played) if episode.won]
    harder = is_called_harder(harness) if harder is None else harder
    budget = ResetBudget(resets)
    try:
        with _open_runner(harness, envs, budget, played) as runner:
            finder = WitnessFinder(runner, harness, [*live_wins, *recorded], hints, played)
            at_once = 1 if _runs_inline(runner) else instances
            check = _Certification(finder, envs, live_wins, harder, at_once).run()
    except ContractError as error:
        check = Check((Fault("invalid" if error.kind == "invalid" else "crash", str(error)),))
    except StageError as error:
        check = Check((Fault("trivial" if error.solved else "stage_failed", str(error)),))
    except OutOfResets:
        check = Check((Fault("unsolved", f"The cap of {resets} resets was reached before a witness was played."),))
    return replace(check, resets=budget.used)


def find_witness(
    harness: Harness,
    envs: EnvPool,
    recorded: Sequence[Episode] = (),
    hints: Sequence[Sequence[Choice]] = (),
    *,
    played: Sequence[Episode] = (),
    resets: int | None = None,
) -> list[Action] | None:
    """Actions that win through the harness with contract seed 0, or None if none are found or a component breaks.

    The keywords are those of `certify`, but the environment's solution comes before a win in `played`, being shorter
    as a rule. A secret solution is not consulted. Nothing is found where the environment is not deterministic.
    """
    played = _usable(played, harness)
    try:
        with _open_runner(harness, envs, ResetBudget(resets), played) as runner:
            finder = WitnessFinder(runner, harness, [*played, *recorded], hints, may_use_solution=not runner.secret)
            witness = None if runner.live else finder.find()
    except (ContractError, StageError, OutOfResets):
        return None
    return None if witness is None else list(witness.actions)


def shortened(
    harness: Harness,
    envs: EnvPool,
    actions: Sequence[Choice],
    *,
    played: Sequence[Episode] = (),
    resets: int | None = None,
) -> list[Action]:
    """A winning list without its needless steps. A list that does not win on replay is returned as it is.

    The keywords are those of `certify`. At the cap, the shortest win so far is returned.
    """
    given = [as_action(action) for action in actions]
    with suppress(OutOfResets), _open_runner(harness, envs, ResetBudget(resets), _usable(played, harness)) as runner:
        if not runner.live and (probe := runner.replay(given)).episode.won:
            return shorten(runner, probe).episode.actions
    return given


def _usable(episodes: Sequence[Episode], harness: Harness) -> list[Episode]:
    return [episode for episode in episodes if episode.task == harness.task and episode.verdict]


@contextmanager
def _open_runner(
    harness: Harness, envs: EnvPool, budget: ResetBudget, played: Sequence[Episode]
) -> Iterator[ProbeRunner]:
    resolved = harness.model_copy(update={"components": resolve(harness)})
    with envs.lease() as acquire:
        try:
            originals = [acquire(leg.env, leg.options) for leg in legs_of(resolved)]
            # Without a cap, an inline environment answers about as fast as the cache would.
            costly = budget.cap is not None or any(env.runs_in != "inline" for env in originals)
            cached = costly and all(env.deterministic for env in originals)
            runner = ProbeRunner(resolved, ProbeEnvs(acquire, budget, {} if cached else None))
            if cached and played:
                _fill_cache(runner, played)
            yield runner
        except EnvrigError:
            raise
        except Exception as error:
            raise EpisodeError(
                f"The environment crashed while {harness.task} was checked:\n{describe(error)}"
            ) from None


def _fill_cache(runner: ProbeRunner, played: Sequence[Episode]) -> None:
    components = [part.component for part in parts_of(runner.harness)]
    stages = [component.stage for component in components if component.stage]
    chains = [component.chain for component in components if component.chain]
    may_end = any(contract.can_end or (contract.kit and contract.kit not in KIT) for contract in runner.contracts)
    # In these cases an episode does not tell which leg a step belongs to.
    if len(chains) > 1 or (chains and (may_end or chains[0].branches)) or any(NEXT_LEG in s.actions for s in stages):
        return
    for leg in runner.legs:
        env = runner.envs.cached(leg.env, leg.options)
        env.reset(leg.task, leg.seed)
        if chains and not stages:  # the idle probe would load each leg again, only to ask this
            env.evaluate()
    for episode in played:
        runner.envs.import_episode(runner.legs, episode)


def _runs_inline(runner: ProbeRunner) -> bool:
    return all(runner.envs.cached(leg.env, leg.options).runs_in == "inline" for leg in runner.legs)


class _Certification:
    """The checks that need the environment, most telling first, as that is the order in which a cap is spent."""

    def __init__(
        self, finder: WitnessFinder, pool: EnvPool, live_wins: Sequence[Episode], harder: bool, instances: int
    ) -> None:
        self._finder, self._runner, self._pool = finder, finder.runner, pool
        self._live_wins, self._harder, self._instances = live_wins, harder, instances
        self._skipped: list[str] = []

    def run(self) -> Check:
        runner = self._runner
        if invalid := tuple(action_faults(runner, self._finder.written)):
            return Check(invalid)
        idle = runner.run(PlanPlayer(()))
        if idle.episode.won:
            advice = "End the Stage earlier, or pick a task that takes some action."
            return Check((Fault("trivial", f"The task is won although the agent does nothing. {advice}"),))
        witness, refusal = self._live_witness() if runner.live else self._replayed_witness(idle)
        faults = [*empty_faults(runner.harness)]
        reports = []
        # Without a cap, a designer is told every fault at once.
        if not (runner.capped and (faults or refusal)):
            reports = run_jobs(self._jobs(witness, idle), runner, self._pool, self._instances)
        found = [fault for report in reports for fault in report.faults]
        too_easy = [fault for fault in found if fault.kind in ("trivial", "easier")]
        faults += [*too_easy[:1], *(fault for fault in found if fault not in too_easy), *filter(None, [refusal])]
        if faults or not witness:
            return Check(tuple(faults))
        skipped = [*self._skipped, *(report.testing for report in reports if not report.finished)]
        certificate = Certificate(
            kind="live" if runner.live else "replay",
            witness_from=witness.source + (" (secret, so the witness is withheld)" if runner.secret else ""),
            blind_rate=max(report.blind_rate for report in reports),
            skipped=tuple(dict.fromkeys(skipped)),
        )
        return Check((), None if runner.secret else witness.actions, certificate)

    def _replayed_witness(self, idle: Probe) -> tuple[Witness | None, Fault | None]:
        runner, finder = self._runner, self._finder
        random_rules = any(map(draws_affect_actions, runner.contracts))
        with runner.envs.budget.reserving(_RESERVED):
            witness = finder.find() or self._witness_from_blind_play(idle)
        if witness is None:
            unsolved = Fault("unsolved", f"No witness was found. {finder.explain_failure()}")
            return None, (luck_without_witness(finder) if random_rules else None) or unsolved
        if witness.source != "file" and finder.written.witness is not None:
            witness = replace(witness, source=f"{witness.source} (the file's witness no longer wins)")
        wins = [witness.probe]
        with self._skippable("luck"):
            if random_rules:
                witness, fault = check_luck(finder, witness, wins)
                if fault:
                    return witness, fault
        return witness, self._fairness_fault(wins)

    def _witness_from_blind_play(self, idle: Probe) -> Witness | None:
        """The last resort: what random play wins may be turned into a witness."""
        runner, finder = self._runner, self._finder
        if runner.capped:
            return None
        for player in blind_players(runner, idle, finder.known):
            check_blind_play(player, False, runner, Report(player.name))
        wins = [probe.episode for probe in runner.explored if probe.episode.won]
        runner.explored.clear()
        finder.recorded = [*finder.recorded, *wins]
        return finder.find() if wins else None

    def _live_witness(self) -> tuple[Witness | None, Fault | None]:
        runner, written = self._runner, self._finder.written
        if self._live_wins:
            actions, source = tuple(min(self._live_wins, key=lambda win: len(win.steps)).actions), "live win"
        elif written.certificate and written.certificate.kind == "live" and (written.witness or runner.secret):
            actions, source = written.witness or (), "file"
        else:
            return None, Fault(
                "unsolved",
                "The environment is not deterministic, so only an episode won through this very harness can certify "
                "it, and none is on record. Let an agent play it, as `envrig rig` does.",
            )
        runner.hide_actions = runner.secret
        probe = runner.run(PlanPlayer(actions))
        return Witness(actions, probe, source), self._fairness_fault([probe] if probe.episode.won else [])

    def _fairness_fault(self, wins: Sequence[Probe]) -> Fault | None:
        with self._skippable("unfair"):
            return next(fairness_faults(self._runner, wins, self._finder.known), None)
        return None

    @contextmanager
    def _skippable(self, name: str) -> Iterator[None]:
        try:
            with self._runner.envs.budget.reserving(_RESERVED):
                yield
        except OutOfResets:
            self._skipped.append(name)

    def _jobs(self, witness: Witness | None, idle: Probe) -> list[Job]:
        runner, finder = self._runner, self._finder
        actions = witness.actions if witness else ()
        known = [*actions, *finder.known]
        jobs = [Job("replay", partial(_check_witness, witness, runner.assisted_wins[:]))] if witness else []
        for player in blind_players(runner, idle, known):
            weight = 1 + player.is_random * (1 + self._harder)
            jobs.append(Job("trivial", partial(check_blind_play, player, self._harder), weight))
        if runner.has_code:
            jobs += [
                Job("crash", partial(_look_for_crashes, lambda own: probes(own, actions, finder.recorded), True)),
                Job("crash", partial(_look_for_crashes, lambda own: edge_probes(own, actions, known, idle), False)),
            ]
        # A live witness that the file withholds may be the only play that meets a contract.
        if witness and (actions or not runner.live):
            jobs.append(Job("inert", partial(_check_effects, witness, finder), 2))
        runner.assisted_wins.clear()
        return jobs


def _check_witness(witness: Witness, assisted_wins: Sequence[Probe], runner: ProbeRunner, report: Report) -> None:
    """Replay the witness from a real reset, and see that the winning move is the agent's own."""
    proven = witness.source == "file" and runner.envs.cache is None
    if not (runner.live or proven or runner.replay(witness.actions, uncached=True).episode.won):
        raise EpisodeError(
            f"The same actions won {runner.harness.task} once and then lost it. Make the environment's reset() "
            "and step() repeat exactly, or declare `deterministic = False`."
        )
    report.testing = "trivial"
    has_stage = any(part.component.stage for part in parts_of(runner.harness))
    # A Stage may win one leg of a Chain, which the idle probe does not show.
    runner.assisted_wins[:0] = [*([witness.probe] if len(runner.legs) > 1 and has_stage else []), *assisted_wins]
    report.faults += winning_move_faults(runner)


def _look_for_crashes(
    series: Callable[[ProbeRunner], Iterator[Probe]], shows_effects: bool, runner: ProbeRunner, report: Report
) -> None:
    """A crash is raised as ContractError. `shows_effects` is whether the probes are fit for the inert check."""
    limit = runner.steps + runner.effort.code_steps // 2
    remaining = series(runner)
    while runner.steps < limit and (probe := next(remaining, None)):
        if shows_effects:
            runner.explored.append(probe)
        if runner.capped and runner.assisted_wins:  # the cap may end the series at the next probe
            report.faults += winning_move_faults(runner)
    report.faults += winning_move_faults(runner)


def _check_effects(witness: Witness, finder: WitnessFinder, runner: ProbeRunner, report: Report) -> None:
    seen = [witness.probe, *runner.explored]
    for fault in inert_faults(runner, witness.actions, finder.recorded, seen, finder.played):
        report.faults.append(fault)
