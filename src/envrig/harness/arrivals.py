"""A Stage that is played once for each instance, and restored from a snapshot after that.

That holds for an innermost Stage in a deterministic environment. If `restore()` raises or `state()` then differs, the
instance goes back to replaying. State that neither `state()` nor the snapshot holds goes unnoticed.
"""

import copy
from collections.abc import Iterable
from typing import Any, NamedTuple

from envrig.core.env import Env
from envrig.core.errors import EnvLost
from envrig.core.types import Choice, Observation
from envrig.harness.original import Original
from envrig.harness.stage import Stage

_KEPT = 8
"""Snapshots kept for each instance. Rollouts of one harness follow each other, so a few are enough."""


class _Arrival(NamedTuple):
    snapshot: object
    shown: Observation
    state: dict[str, Any]
    resets: int
    """The value of `Original.resets` when the snapshot was taken."""


class RememberedStage(Stage):
    """A cached Stage. It must be the lowest component, since a contract beneath it would draw anew in each episode."""

    def __init__(self, env: Env, actions: Iterable[Choice], original: Original, *, as_turns: bool = False) -> None:
        super().__init__(env, actions, as_turns=as_turns)
        self._original = original

    def reset(self, task: str, seed: int) -> Observation:
        original = self._original
        if original.arrivals is None or not original.deterministic or not self._actions:
            return super().reset(task, seed)
        # Not the actions themselves, among which 1, 1.0 and true are equal.
        key = (task, seed, repr(self._actions), self._as_turns)
        arrival: _Arrival | None = original.arrivals.pop(key, None)
        if arrival is None or not self._return_to(arrival, task, seed):
            shown = super().reset(task, seed)
            if (arrival := self._taken(shown)) is None:
                return shown
        if (kept := original.arrivals) is not None:
            kept[key] = arrival
            if len(kept) > _KEPT:
                del kept[next(iter(kept))]
        return arrival.shown

    def _taken(self, shown: Observation) -> _Arrival | None:
        original = self._original
        try:
            if original.arrivals is not None and (snapshot := original.snapshot()) is not None:
                return _Arrival(snapshot, shown, copy.deepcopy(original.state()), original.resets)
        except EnvLost:
            raise
        except Exception:  # replaying the actions still works
            original.arrivals = None
        return None

    def _return_to(self, arrival: _Arrival, task: str, seed: int) -> bool:
        original = self._original
        # A reset may invalidate a snapshot (a savepoint, say), and without a state() that would go unnoticed.
        if not arrival.state and (original.loaded is None or original.resets != arrival.resets):
            return False
        if original.loaded != (task, seed):  # a snapshot need not hold what `reset` loads
            original.reset(task, seed)
        try:
            original.restore(arrival.snapshot)
            if original.state() == arrival.state:
                return True
        except EnvLost:
            raise
        except Exception:  # replaying the actions still works
            pass
        original.arrivals = None
        return False
