"""All that rigging does in an environment without the agent. Its steps are the search steps."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from pydantic import TypeAdapter

from envrig.certify import Check, certify, shortened
from envrig.core.episode import Episode
from envrig.core.errors import EpisodeError, InputError, RunStopped
from envrig.core.rates import seed_of
from envrig.core.types import Action, as_action
from envrig.harness.spec import Harness
from envrig.runtime.runner import Runner, harness_id
from envrig.train.levels import Means
from envrig.train.metered import Metered
from envrig.train.study import Study


@dataclass(frozen=True, slots=True)
class _Priced:
    check: Check
    steps: int


_PRICED = TypeAdapter(_Priced)


class Workshop:
    """An environment that crashes here costs the harness its chance, and the agent nothing."""

    def __init__(self, study: Study, runner: Runner, steps: int) -> None:
        self._store = runner.store
        self._envs = Metered(runner.envs, study.solutions)
        self._envs.steps = steps
        first, kinds = study.train[0], study.components
        with self._envs.lease() as acquire:
            env = acquire(first.env, first.options)
            choices = bool(env.reset(first.task, first.seed).choices)
            self.replays = env.deterministic
            self.solves = study.solutions and env.deterministic and not env.secret_solution
            self.means = Means("stage" in kinds and env.deterministic, "contract" in kinds, choices, env.max_steps)

    @property
    def steps(self) -> int:
        return self._envs.steps

    def solution(self, bare: Harness) -> tuple[Action, ...]:
        """Empty if the environment knows none."""
        try:
            with self._envs.lease() as acquire:
                env = acquire(bare.env, bare.options)
                env.reset(bare.task, bare.seed)
                return tuple(map(as_action, env.solution() or ()))
        except (InputError, RunStopped):
            raise
        except Exception:
            return ()

    def shortened(self, bare: Harness, win: Sequence[Action]) -> tuple[Action, ...]:
        with suppress(EpisodeError):
            return tuple(shortened(bare, self._envs, win))
        return tuple(win)

    def proof(self, harness: Harness, hints: Sequence[Sequence[Action]], wins: Sequence[Episode] = ()) -> Check | None:
        """None is a refusal. Seeds share the work, and each is charged as if it were alone."""
        key = f"{harness_id(harness)}/{seed_of(hints, [win.actions for win in wins])}"
        if known := self._store.note("priced check", key):
            priced = _PRICED.validate_python(known)
            self._envs.steps += priced.steps
        else:
            before = self.steps
            try:
                priced = _Priced(certify(harness, self._envs, hints=hints, live_wins=wins), self.steps - before)
            except EpisodeError:
                return None
            self._store.put_note("priced check", key, _PRICED.dump_python(priced, mode="json"))
        return priced.check if priced.check.ok else None
