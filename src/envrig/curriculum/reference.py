"""Finds a task's reference: a short win, which Stages are cut from and diagnoses are compared with."""

from contextlib import suppress
from functools import partial

from pydantic import TypeAdapter

from envrig.certify import find_witness, shortened
from envrig.core.errors import EpisodeError, InputError, RunStopped
from envrig.core.threads import run_in_thread
from envrig.core.types import Action, as_action
from envrig.curriculum.certifier import TaskCertifier
from envrig.curriculum.task import Task
from envrig.design.brief import Aim
from envrig.harness.spec import FileAction, Harness
from envrig.runtime.pool import EnvPool

_ACTIONS: TypeAdapter[tuple[Action, ...]] = TypeAdapter(tuple[FileAction, ...])
_RESETS = 4
"""For finding a reference and shortening it, where resets cost."""


async def find_reference(certifier: TaskCertifier, aim: Aim) -> tuple[Action, ...] | None:
    """From `solution()` unless that is secret; else from the agent's wins, a demonstration, a search or the prover."""
    task = certifier.task
    if not task.config.rule.settles:
        return await _without_search(certifier, aim)
    store, inline = task.config.runner.store, task.config.envs.inline
    key = f"{task.bare.harness.env} {task.bare.harness.task}"
    task.rollouts.resets += _RESETS  # charged whether or not they are made, so that a resumed run goes the same way
    if known := store.note("reference", key):
        return _ACTIONS.validate_python(known)
    actions = await run_in_thread(inline, _known_win, certifier)
    if actions is None and await certifier.find_wins(task.bare):
        actions = await run_in_thread(inline, _known_win, certifier)
    if actions is None and task.offers_choices and not task.traits.inline:
        # The task would be given up, so a search may have half the resets of the rollouts that are left.
        actions = await run_in_thread(inline, _known_win, certifier, task.rollouts.left // 2)
    if actions:
        store.put_note("reference", key, _ACTIONS.dump_python(tuple(actions), mode="json"))
    return tuple(actions) if actions else None


async def knows_a_win(task: Task) -> bool:
    """In training, whether the task has a reference. The environment, demonstrations and prover are asked once."""
    state, envs = task.state, task.config.envs
    if not state.asked_for_solution:
        state.asked_for_solution = True
        if solution := await run_in_thread(envs.inline, solution_of, task.bare.harness, envs):
            state.reference, state.shortened, task.shared.has_solutions = solution, True, True
        elif not state.reference and (wins := await TaskCertifier(task).find_wins(task.bare)):
            state.reference = wins[0].worked
    return bool(state.reference)


async def _without_search(certifier: TaskCertifier, aim: Aim) -> tuple[Action, ...] | None:
    """Training does not search for wins: that would cost more steps than the agent takes."""
    task, state = certifier.task, certifier.task.state
    if await knows_a_win(task) and aim is Aim.EASIER and not state.shortened:
        state.shortened, envs = True, task.config.envs
        with suppress(EpisodeError):
            state.reference = tuple(
                await run_in_thread(envs.inline, shortened, task.bare.harness, envs, state.reference)
            )
    certifier.hints += [state.reference] if state.reference else []
    return state.reference or None


def solution_of(bare: Harness, envs: EnvPool) -> tuple[Action, ...]:
    """The environment's solution from the task's start. It is empty if that is secret or cannot be replayed."""
    try:
        with envs.lease() as acquire:
            env = acquire(bare.env, bare.options)
            if env.secret_solution or not env.deterministic:
                return ()
            env.reset(bare.task, bare.seed)
            return tuple(map(as_action, env.solution() or ()))
    except (InputError, RunStopped):
        raise
    except Exception:  # the task can still be trained on, and its episodes will show the fault
        return ()


def _known_win(certifier: TaskCertifier, searching: int = 0) -> list[Action] | None:
    task = certifier.task
    envs, bare, traits = task.config.envs, task.bare.harness, task.traits
    recorded = [*task.rollouts.episodes(task.bare).values(), *certifier.proofs]
    resets, played = (None, []) if traits.inline else (_RESETS // 2, recorded)
    shorten = partial(shortened, bare, envs, played=played, resets=resets)
    if traits.deterministic and not traits.secret:
        witness = find_witness(bare, envs, recorded, certifier.hints, played=played, resets=searching or resets)
        return witness and shorten(witness)
    wins = [list(episode.worked) for episode in recorded if episode.won]
    if not wins:
        return None
    return shorten(min(wins, key=len)) if traits.deterministic else min(wins, key=len)
