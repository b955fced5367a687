"""Checks what every replay relies on: a task starts afresh, and the same actions lead to the same place."""

from envrig.core.env import Env
from envrig.runtime.conformance.trace import (
    Problem,
    Trace,
    difference,
    random_policy,
    record,
    scripted,
    solution_of,
    start,
)

_STEPS = 8
LEAK_ADVICE = (
    "reset() must rebuild everything that step() changes, such as lists shared between episodes, files and tables."
)
RANDOMNESS_ADVICE = (
    "Take all randomness from random.Random(seed), or declare `deterministic = False` if play cannot be repeated."
)


def reset_problem(env: Env, task: str, seed: int) -> str | None:
    """Why replays of this task could not be trusted, or None. It costs a few resets and steps, and the solution."""
    try:
        check_resets(env, task, seed, _STEPS)
    except Problem as problem:
        return f"Task {task}: {problem}"
    return None


def check_resets(env: Env, task: str, seed: int, steps: int) -> list[Trace]:
    """Raise a Problem, or return the traces of the untouched start, random play and the solution if there is one."""
    opening = fresh_start(env, task, seed, "")
    played = record(env, start(env, task, seed), random_policy(env, seed), steps)
    require_same(env, opening, played, "Two resets with the same seed differ", RANDOMNESS_ADVICE)
    require_same(
        env, opening, fresh_start(env, task, seed, " after an episode"), "A reset after an episode differs", LEAK_ADVICE
    )
    if env.deterministic:
        again = record(env, start(env, task, seed), scripted(played.actions))
        require_same(env, played, again, "The same actions, played twice, differ", f"{LEAK_ADVICE} {RANDOMNESS_ADVICE}")
    seen = start(env, task, seed)
    if (solution := solution_of(env)) is None:
        return [opening, played]
    solved = record(env, seen, scripted(solution))
    require_same(
        env, opening, fresh_start(env, task, seed, " after a win"), "A reset after the solution differs", LEAK_ADVICE
    )
    return [opening, played, solved]


def fresh_start(env: Env, task: str, seed: int, when: str) -> Trace:
    seen = start(env, task, seed)
    if not isinstance(seen.goal, str) or not seen.goal.strip():
        raise Problem(f"reset(){when} gave no goal. Return Observation(text, goal=...).")
    trace = record(env, seen, scripted(()))
    if seen.done:
        raise Problem(f"reset(){when} is already `done`. {LEAK_ADVICE if when else 'Leave `done` to step().'}")
    if trace.verdict and trace.verdict.success:
        advice = LEAK_ADVICE if when else "A task that doing nothing wins measures nothing: fix it or leave it out."
        raise Problem(f"evaluate() succeeds straight after reset(){when}. {advice}")
    return trace


def require_same(env: Env, one: Trace, other: Trace, what: str, advice: str) -> None:
    if env.deterministic and (found := difference(one, other)):
        raise Problem(f"{what}. The first difference is {found}. {advice}")
