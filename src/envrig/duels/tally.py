"""From plays to rates."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from envrig.core.rates import clustered
from envrig.duels.record import Play
from envrig.runtime.error_ranges import ErrorRange, error_range


@dataclass(frozen=True, slots=True)
class Tally:
    """Some episodes, summed up. A rate is None where no episode gives it."""

    episodes: int
    """Those without the hint that reached a verdict."""
    wins: int
    solve_rate: float | None
    interval: tuple[float, float] | None
    difficulty: float | None
    """1 minus the solve rate."""
    hinted_solve_rate: float | None
    pairs: int
    """Seeds that reached a verdict both without and with the hint."""
    rescued: int
    harmed: int
    hint_lift: float | None
    """Rescued minus harmed, as a share of the pairs."""
    errors: int


@dataclass(frozen=True, slots=True)
class Judging:
    """How an author judged episodes of its own environments. The `unreadable` answers are in no other figure."""

    judged: int
    misjudged: int
    misjudgement_rate: float | None
    interval: tuple[float, float] | None
    false_passes: int
    false_fails: int
    unreadable: int


def tally(plays: Iterable[Play]) -> Tally:
    plain: dict[tuple[str, str, int], bool] = {}
    hinted: dict[tuple[str, str, int], bool] = {}
    errors = 0
    for play in plays:
        if play.won is None:
            errors += 1
        else:
            (hinted if play.hinted else plain)[play.environment, play.solver, play.seed] = play.won
    pairs = Counter((won, hinted[key]) for key, won in plain.items() if key in hinted)
    wins, rescued, harmed = sum(plain.values()), pairs[False, True], pairs[True, False]
    return Tally(
        *(len(plain), wins, _share(wins, len(plain))),
        interval=_interval((environment, won) for (environment, _, _), won in plain.items()),
        difficulty=_share(len(plain) - wins, len(plain)),
        hinted_solve_rate=_share(sum(hinted.values()), len(hinted)),
        pairs=pairs.total(),
        rescued=rescued,
        harmed=harmed,
        hint_lift=_share(rescued - harmed, pairs.total()),
        errors=errors,
    )


def error_ranges(of: str, plays: Iterable[Play], errors: Counter[str]) -> list[ErrorRange]:
    """The ranges of the solve rates without and with the hint. `errors` is `Store.errors`."""
    ranges, plays = [], list(plays)
    for hinted in (False, True):
        own = [play for play in plays if play.hinted == hinted]
        won = [play.won for play in own if play.won is not None]
        broken = sum(max(errors[play.episode], play.won is None) for play in own)
        ranges += error_range(of + ", with the hint" * hinted, sum(won), len(won), broken)
    return ranges


def judging(plays: Iterable[Play]) -> Judging:
    asked = [play for play in plays if play.judgement]
    said = Counter((play.judgement, play.won) for play in asked)
    unreadable = said["unreadable", True] + said["unreadable", False]
    judged, false_passes, false_fails = said.total() - unreadable, said["won", False], said["lost", True]
    wrong = false_passes + false_fails
    read = (play for play in asked if play.judgement != "unreadable")
    interval = _interval((play.environment, (play.judgement == "won") != play.won) for play in read)
    return Judging(judged, wrong, _share(wrong, judged), interval, false_passes, false_fails, unreadable)


def _interval(outcomes: Iterable[tuple[str, bool]]) -> tuple[float, float] | None:
    """Of the share that is true, where the outcomes of one environment resemble each other."""
    by_environment: defaultdict[str, list[bool]] = defaultdict(list)
    for environment, outcome in outcomes:
        by_environment[environment].append(outcome)
    return clustered([(sum(own), len(own)) for own in by_environment.values()]) if by_environment else None


def _share(part: int, whole: int) -> float | None:
    return part / whole if whole else None
