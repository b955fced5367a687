"""A short win of the bare task, which Stages are cut from and diagnoses are read against."""

from pydantic import TypeAdapter

from envrig.certify import find_witness, shortened
from envrig.core.threads import run_in_thread
from envrig.core.types import Action
from envrig.curriculum.trials import Trials
from envrig.harness.spec import FileAction

_ACTIONS: TypeAdapter[tuple[Action, ...]] = TypeAdapter(tuple[FileAction, ...])


async def reference_of(trials: Trials) -> tuple[Action, ...] | None:
    """From `solution()` unless that is secret; else from the agent's wins, a demonstration, a search or the prover."""
    store = trials.plan.runner.store
    key = f"{trials.bare.env} {trials.bare.task}"
    if known := store.note("reference", key):
        return _ACTIONS.validate_python(known)
    inline = trials.plan.runner.envs.inline
    actions = await run_in_thread(inline, _known_win, trials)
    if actions is None and await trials.win_live(trials.bare):
        actions = await run_in_thread(inline, _known_win, trials)
    if actions:
        store.put_note("reference", key, _ACTIONS.dump_python(tuple(actions), mode="json"))
    return tuple(actions) if actions else None


def _known_win(trials: Trials) -> list[Action] | None:
    envs, bare = trials.plan.runner.envs, trials.bare
    with envs.lease() as acquire:
        env = acquire(bare.env, bare.options)
        deterministic, secret = env.deterministic, env.secret_solution
    recorded = [*trials.episodes(bare).values(), *trials.proofs]
    if deterministic and not secret:
        witness = find_witness(bare, envs, recorded, trials.leads)
        return witness and shortened(bare, envs, witness)
    wins = [[step.action for step in e.steps if step.action and step.worked] for e in recorded if e.won]
    if not wins:
        return None
    return shortened(bare, envs, min(wins, key=len)) if deterministic else min(wins, key=len)
