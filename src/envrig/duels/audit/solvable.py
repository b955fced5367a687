"""Does the solution win on every seed? If not, where does it get stuck?"""

import re
from collections.abc import Iterator

from envrig.core.rates import seed_of
from envrig.duels.audit.crashes import finding_of, is_limit, with_advice
from envrig.duels.audit.findings import Finding, with_replay
from envrig.duels.audit.runner import ProbeRunner, Run, always_changed, changed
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


def solvable(runner: ProbeRunner) -> Iterator[Finding]:
    lost: list[tuple[Run, Attempt]] = []
    erred = False
    for seed in _seeds(runner):
        run, attempt = runner.solve(seed)
        runner.solved.append(run)
        if run.failed:
            lost.append((run, attempt))
        if attempt.error and not erred:
            erred = True
            yield finding_of(attempt.error, runner.program.source, runner.program.engine, seed, run.calls)
        if len(lost) == _ENOUGH_LOSSES or (attempt.error and is_limit(attempt.error)):
            break
    if lost:
        yield from _losses(runner, *lost[0], f"{len(lost)} of {len(runner.solved)} seeds tried")
    elif not erred and (missed := set(_SERVED) - {run.seed for run in runner.solved}):
        message = f"Episodes are so large or slow that seeds from {min(missed)} on were not played."
        yield Finding("partly_audited", message + " Insert several rows with one statement, or fewer rows.")


def _seeds(runner: ProbeRunner) -> Iterator[int]:
    # Seeds that depend on the file's own text cannot be looked up or searched for by the solution.
    far = [seed_of(runner.program.digest, number) for number in range(2)]
    yield from runner.within(_SERVED_WORK, [*_SERVED[:4], *far, *_SERVED[4:]])
    for seed in range(len(_SERVED), len(_SERVED) + _FURTHER - len(far)):
        if runner.work >= _FURTHER_WORK or runner.short_of_time:
            return
        yield seed


def _losses(runner: ProbeRunner, run: Run, attempt: Attempt, share: str) -> Iterator[Finding]:
    test, error = next(iter(run.failed.items()))
    failure = f"{test} fails: {error}."
    source, engine = runner.program.source, runner.program.engine
    with runner.playing(run.seed, run.actions) as play:
        try:
            play.world.run_test(test)
        except ProgramError as raised:
            failure = with_advice(raised, source, engine)
            if not error.startswith("AssertionError") and not attempt.error:
                yield finding_of(raised, source, engine, run.seed, run.calls, "After the solution, ")
    if attempt.error:
        yield Finding("unsolvable", f"solve loses on {share}, having stopped as above.", run.seed, run.calls)
        return
    why = f" It needs more than MAX_STEPS = {runner.program.max_steps} calls." if attempt.out_of_steps else ""
    why += _dead_end(runner, run) if run.calls else " It makes no call."
    yield with_replay("unsolvable", f"solve loses on {share}.{why} At the end, {failure}", run.seed, run.calls)


def _dead_end(runner: ProbeRunner, run: Run) -> str:
    """Names the call after which a tool, which worked until then, only refuses."""
    states = runner.states(run.seed, run.actions)
    noise = always_changed(states)
    effects = [[p for p in changed(states[n], states[n + 1]) if p not in noise] for n in range(len(run.calls))]
    for verb in runner.within(_SEARCH_WORK, dict.fromkeys(map(_verb, run.calls))):
        own = [n for n, call in enumerate(run.calls) if _verb(call) == verb]
        stuck = [n for n in own if not any(effects[later] for later in own if later >= n)]
        if not stuck:
            continue
        refused = run.calls[stuck[0]]
        for cause in runner.within(_SEARCH_WORK, [n for n in reversed(range(stuck[0])) if effects[n]]):
            with runner.playing(run.seed, run.actions[:cause]) as play:
                answered = play.call(refused.action).text
                worked = set(changed(states[cause], play.world.contents())) - noise
            if worked and answered != refused.text:
                before, after = states[cause], states[cause + 1]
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
