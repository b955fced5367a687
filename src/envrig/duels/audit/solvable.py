"""Does the solution win on every seed? If not, where does it get stuck?"""

import re
from collections.abc import Iterator

from envrig.core.rates import seed_of
from envrig.duels.audit.bench import Bench, Run, changed, restless
from envrig.duels.audit.crashes import is_limit, with_advice
from envrig.duels.audit.findings import Finding, told
from envrig.envs.authored.env import SPLITS
from envrig.envs.authored.faults import ProgramError
from envrig.envs.authored.solving import Attempt
from envrig.envs.authored.world import Call, clipped

_SERVED = [seed for seeds in SPLITS.values() for seed in seeds]
_SERVED_WORK = 6000
_FURTHER = 52
_FURTHER_WORK = 2500
_ENOUGH_LOSSES = 8
_SEARCH_WORK = 600


def solvable(bench: Bench) -> Iterator[Finding]:
    lost: list[tuple[Run, Attempt]] = []
    erred = False
    for seed in _seeds(bench):
        run, attempt = bench.solve(seed)
        bench.solved.append(run)
        if run.failed:
            lost.append((run, attempt))
        if attempt.error and not erred:
            erred = True
            yield told(attempt.error.kind, with_advice(attempt.error, bench.program.source), seed, run.calls)
        if len(lost) == _ENOUGH_LOSSES or (attempt.error and is_limit(attempt.error)):
            break
    if lost:
        yield from _losses(bench, *lost[0], f"{len(lost)} of {len(bench.solved)} seeds tried")
    elif not erred and (missed := set(_SERVED) - {run.seed for run in bench.solved}):
        message = f"Episodes are so large or slow that seeds from {min(missed)} on were not played."
        yield Finding("partly_audited", message + " Insert several rows with one statement, or fewer rows.")


def _seeds(bench: Bench) -> Iterator[int]:
    # Seeds that depend on the file's own text cannot be looked up or searched for by the solution.
    far = [seed_of(bench.program.digest, number) for number in range(2)]
    yield from bench.within(_SERVED_WORK, [*_SERVED[:4], *far, *_SERVED[4:]])
    for seed in range(len(_SERVED), len(_SERVED) + _FURTHER - len(far)):
        if bench.work >= _FURTHER_WORK or bench.hurried:
            return
        yield seed


def _losses(bench: Bench, run: Run, attempt: Attempt, share: str) -> Iterator[Finding]:
    test, error = next(iter(run.failed.items()))
    failure = f"{test} fails: {error}."
    with bench.playing(run.seed, run.actions) as play:
        try:
            play.world.insist(test)
        except ProgramError as raised:
            failure = with_advice(raised, bench.program.source)
    if not error.startswith("AssertionError") and not attempt.error:
        yield told("crash", f"After the solution, {failure}", run.seed, run.calls)
    if attempt.error:
        yield Finding("unsolvable", f"solve loses on {share}, having stopped as above.", run.seed, run.calls)
        return
    why = f" It needs more than MAX_STEPS = {bench.program.max_steps} calls." if attempt.out_of_steps else ""
    why += _dead_end(bench, run) if run.calls else " It makes no call."
    yield told("unsolvable", f"solve loses on {share}.{why} At the end, {failure}", run.seed, run.calls)


def _dead_end(bench: Bench, run: Run) -> str:
    """Names the call after which a tool, which worked until then, only refuses."""
    pictures = bench.pictures(run.seed, run.actions)
    noise = restless(pictures)
    effects = [[p for p in changed(pictures[n], pictures[n + 1]) if p not in noise] for n in range(len(run.calls))]
    for verb in bench.within(_SEARCH_WORK, dict.fromkeys(map(_verb, run.calls))):
        own = [n for n, call in enumerate(run.calls) if _verb(call) == verb]
        stuck = [n for n in own if not any(effects[later] for later in own if later >= n)]
        if not stuck:
            continue
        refused = run.calls[stuck[0]]
        for cause in bench.within(_SEARCH_WORK, [n for n in reversed(range(stuck[0])) if effects[n]]):
            with bench.playing(run.seed, run.actions[:cause]) as play:
                answered = play.call(refused.action).text
                worked = set(changed(pictures[cause], play.world.picture())) - noise
            if worked and answered != refused.text:
                before, after = pictures[cause], pictures[cause + 1]
                moves = (
                    f"{p} from {before.get(p, 'nothing'):.40} to {after.get(p, 'nothing'):.40}" for p in effects[cause]
                )
                return (
                    f" After call {cause + 1}, {run.calls[cause]}, no {verb} succeeds: call {stuck[0] + 1} gets "
                    f'"{clipped(refused.text, 80)}", but would have worked before it. '
                    f"Call {cause + 1} changed {clipped(', '.join(moves), 300)}."
                )
    return "" if any(effects) else " None of its calls changes the state."


def _verb(call: Call) -> str:
    """The tool, or for a tool that takes a command, the command's first words."""
    match list(call.action.args.values()):
        case [str(command)] if words := re.match(r"[A-Za-z]+( [A-Za-z]+(?= |$))?(?= )", command):
            return f"`{words[0]:.40}`"
    return call.action.tool
