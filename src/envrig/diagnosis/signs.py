"""The rules: the signs of each weakness in one trace, and the likeliest cause of its loss."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from envrig.core.episode import Stop
from envrig.diagnosis.actions import NormalizedAction, Role
from envrig.diagnosis.checks import Checks
from envrig.diagnosis.lore import Lore
from envrig.diagnosis.routes import Met, Need, progress
from envrig.diagnosis.traces import Fate, Move, Trace
from envrig.diagnosis.waste import Waste, waste_of

_MUCH_WASTE = 0.25


@dataclass(frozen=True, slots=True)
class Sign:
    """A weakness as one trace shows it."""

    weakness: str
    trace: Trace
    moves: Sequence[Move]
    wasted: int = 0
    blame: int = 0
    """How well it explains a loss: the highest of an episode's signs takes the loss, and 0 never does."""
    action: NormalizedAction | None = None
    first: NormalizedAction | None = None
    loose: bool = False
    """Whether `action` and `first` stand for their kinds only."""


# From the surest cause of a loss down to a mere symptom.
_DROPPED, _SKIPPED, _UNCHECKED, _WRONG, _UNREAD, _WASTED, _UNDONE, _GUESS, _SYMPTOM = range(9, 0, -1)


def signs_of(trace: Trace, lore: Lore, checks: Checks) -> Iterator[Sign]:
    if not trace.moves and not (trace.lost and lore.route(trace).keys):
        return
    needs = lore.route(trace).needs
    met = progress(lore.route(trace), trace) if trace.lost else []
    waste = waste_of(trace, lore)
    undone = [n for n, m in zip(needs, met, strict=False) if m is None and n.deed.kind not in lore.finishing]
    skipped = [*_skipped_work(trace, needs, met, lore), *_skipped_checks(trace, checks, lore, bool(undone))]
    yield from skipped
    yield from _failures(trace, lore, checks, waste, undone, {m.step for sign in skipped for m in sign.moves})
    yield from _wasted(trace, waste)
    if trace.lost:
        if not lore.route(trace).keys and (stray := lore.analogy.stray(trace)):
            yield Sign("parting_point", trace, [stray], 0, _WRONG, stray.deed, loose=True)
        else:
            yield from _parting(trace, needs, met)
    if trace.ran_out:
        if trace.lost:
            yield Sign("out_of_steps", trace, trace.moves[-1:], blame=_GUESS)
    elif trace.moves:
        yield from _ending(trace, lore, checks, undone)


def _wasted(trace: Trace, waste: Waste) -> Iterator[Sign]:
    sorts = {"loops": waste.loops, "refused_actions": waste.refused, "wandering": waste.detours}
    worst = max(sorts, key=lambda name: len(sorts[name]))
    share = sum(map(len, sorts.values())) / max(1, len(trace.moves))
    for name, moves in sorts.items():
        if moves:
            # An agent that gives up in the middle of its trouble was beaten by it, as is one that runs out.
            beaten = len(moves) > 2 and (trace.ran_out or moves[-1].step >= trace.moves[-1].step - 1)
            blamed = name == worst and share >= _MUCH_WASTE and beaten
            yield Sign(name, trace, moves, len(moves), _WASTED if blamed else 0)


def _failures(
    trace: Trace, lore: Lore, checks: Checks, waste: Waste, undone: list[Need], explained: set[int]
) -> Iterator[Sign]:
    for move, first in waste.too_soon:
        if move.step not in explained:
            # A free-form finish that is turned back, with all the work done and none of it checked, wanted a check.
            bare = not trace.episode.first.choices and not undone and checks.ends_unchecked(trace)
            closing = move.deed.kind in lore.finishing and (first.role is Role.CHECK if first else bare)
            never_mended = first is None and trace.lost
            name = "unchecked_finish" if closing else "skipped_prerequisite"
            yield Sign(name, trace, [move], 1, _SKIPPED if never_mended else 0, move.deed, first, True)
    wanted = {need.deed.kind for need in undone}
    for move in waste.dropped:
        passes = lore.passes(move)
        if passes or not (trace.episode.won or move.step in explained):
            sure = passes or move.deed.kind in wanted
            yield Sign("no_retry", trace, [move], 1, _DROPPED if sure else _UNDONE, move.deed)


def _skipped_work(trace: Trace, needs: Sequence[Need], met: list[Met | None], lore: Lore) -> Iterator[Sign]:
    """A needed step is missing, and the agent went on to one that follows it."""
    if all(met):
        return
    refused = {move.deed.sense: move for move in reversed(trace.failed) if not lore.passes(move)}
    tried = {move.deed.sense for move in trace.failed}
    missing: Need | None = None
    for need, made in zip(needs, met, strict=True):
        move = made.move if made else refused.get(need.deed.sense)
        if need.deed.kind in lore.finishing:
            continue
        if missing and move and (need.loose or move.deed.shape == need.deed.shape):
            # Steps about different things may be separate requests, which can be met in any order.
            apart = not missing.deed.terms & need.deed.terms
            separate = trace.partly_done if need.loose or not need.deed.command else True
            if missing.deed.kind != need.deed.kind and not (apart and separate) and not _is_one_more(missing, trace):
                yield Sign("skipped_prerequisite", trace, [move], 0, _SKIPPED, move.deed, missing.deed, missing.loose)
                return
        missing = need if made is None and need.deed.sense not in tried else None


def _is_one_more(missing: Need, trace: Trace) -> bool:
    """An agent that has made this sort of free-form call knows the step, and has dropped an item of the request."""
    free_form = not missing.deed.command and not trace.episode.first.choices
    return free_form and any(move.deed.kind == missing.deed.kind for move in trace.worked)


def _skipped_checks(trace: Trace, checks: Checks, lore: Lore, undone: bool) -> Iterator[Sign]:
    for move, check in checks.skipped(trace):
        stopped = move.fate is not Fate.WORKED and not lore.passes(move)
        blame = _SKIPPED if stopped and undone else 0 if undone or trace.ran_out else _for_want_of(check)
        yield Sign("skipped_prerequisite", trace, [move], int(stopped), blame, move.deed, check, True)


def _parting(trace: Trace, needs: Sequence[Need], met: list[Met | None]) -> Iterator[Sign]:
    """Among the needed steps that the episode never got past: the first that it got wrong, or else the first."""
    missed = [index for index, made in enumerate(met) if made is None or not made.right]
    if not missed:
        return
    passed = max((index for index, made in enumerate(met) if made and made.right), default=-1)
    missed = [index for index in missed if index > passed] or missed
    index = next((index for index in missed if met[index]), missed[0])
    need, made = needs[index], met[index]
    if made and made.move:
        yield Sign("parting_point", trace, [made.move], 0, _WRONG, need.deed, loose=need.loose)
        return
    last_right = max((m.move.step for m in met[:index] if m and m.move), default=0)
    where = [move for move in trace.moves if move.step > last_right][:1] or trace.moves[-1:]
    yield Sign("parting_point", trace, where, 0, _SYMPTOM, need.deed, loose=need.loose)


def _ending(trace: Trace, lore: Lore, checks: Checks, undone: list[Need]) -> Iterator[Sign]:
    """How an episode that the agent ended itself falls short."""
    end = trace.moves[-1:]
    finish = trace.worked[-1].deed if trace.worked and trace.worked[-1].deed.kind in lore.finishing else None
    if check := checks.skipped_at_the_end(trace):
        yield Sign("unchecked_finish", trace, end, 0, 0 if undone else _for_want_of(check), finish, check, True)
    if not trace.lost:
        return
    route = lore.route(trace)
    if unfinished := undone or [n for n in route.needs[-1:] if n.deed.kind in lore.finishing and not finish]:
        yield Sign("stops_early", trace, end, 0, _UNDONE, unfinished[0].deed, loose=unfinished[0].loose)
    elif trace.last and not check:
        did_it_all = bool(route.keys) and route.keys <= {deed.key for deed in trace.deeds}
        if (trace.partly_done and not did_it_all) or (lore.ends_itself and trace.stop is Stop.AGENT):
            yield Sign("stops_early", trace, end, 0, _GUESS)
        elif checks.ends_unchecked(trace):
            yield Sign("unchecked_finish", trace, end, 0, _GUESS, finish)


def _for_want_of(check: NormalizedAction) -> int:
    return _UNCHECKED if check.role is Role.CHECK else _UNREAD
