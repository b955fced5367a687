"""The pool of a run's environment instances."""

import asyncio
import json
import threading
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from typing import Any, Self

from envrig.core.args import arg
from envrig.core.env import Acquire, Env
from envrig.core.errors import InputError
from envrig.core.playthrough import describe
from envrig.core.types import Tokens
from envrig.envs.registry import BUILT_IN, declaring_class
from envrig.harness.original import Original
from envrig.runtime.hosting import Hosted, InProcess, InThread
from envrig.runtime.lookup import Source

DEFAULT_TIMEOUT = 600.0
_OPTION_SETS_KEPT = 64
"""How many distinct sets of options keep idle instances. In a tournament every environment has its own."""


class EnvPool:
    """Makes instances, and reuses them after their episodes. The first source is the run's main environment."""

    def __init__(
        self,
        sources: Sequence[Source],
        *,
        max_steps: int | None = None,
        success_at: float | None = None,
        timeout: float = DEFAULT_TIMEOUT,
    ) -> None:
        self.sources = list(sources)
        self.max_steps = max_steps
        self.success_at = success_at
        self.timeout = timeout
        self.on_tokens: Callable[[list[Tokens]], None] | None = None
        """Called with the model calls that environments make, in episodes and replays alike."""
        self.resets = 0
        """Resets so far, counted as each lease ends. A `Runner` adds those that its workers report."""
        self._idle: defaultdict[str, list[Original]] = defaultdict(list)
        self._runs_in: dict[str, str] = {}
        self._lock = threading.Lock()

    @property
    def main(self) -> Source:
        return self.sources[0]

    @property
    def inline(self) -> bool:
        """Whether every environment made so far runs inline."""
        return bool(self._runs_in) and all(place == "inline" for place in self._runs_in.values())

    def source(self, name: str) -> Source:
        """Return the source that a harness file's `env` refers to."""
        for source in self.sources:
            if name.lower() == source.name.lower() or (name == "py" and source.is_own):
                return source
        if (built_in := declaring_class(name.lower())) and built_in.self_contained:
            return Source.of(name)
        given = ", ".join(source.name for source in self.sources)
        form = f"{name}:WHERE" if name.lower() in BUILT_IN else f"py:FILE:{name}"
        raise InputError(
            f"No {arg('env')} gives the environment {name!r} (given: {given}). Add one, as in {arg('env', form)}."
        )

    @contextmanager
    def lease(self) -> Iterator[Acquire]:
        """Lease instances for one episode or replay. Asking twice for the same one gives the same instance."""
        leased: dict[tuple[str, int], Original] = {}

        def acquire(name: str, options: Mapping[str, Any] | None = None, instance: int = 0) -> Env:
            given = source = self.source(name)
            if options:
                _refuse_untrusted(options, given, given.factory()[0] if _is_guarded(given) else None)
                source = replace(given, options={**options, **given.options})
            key = source.name + (json.dumps(source.options, sort_keys=True, default=repr) if source.options else "")
            if (key, instance) not in leased:
                with self._lock:
                    idle = self._idle[key].pop() if self._idle[key] else None
                leased[key, instance] = idle or Original(self._host(key, source), self.max_steps, self.success_at)
            if options and _is_guarded(given):  # a function declares nothing before it has made an instance
                _refuse_untrusted(options, given, leased[key, instance])
            return leased[key, instance]

        try:
            yield acquire
        except (KeyboardInterrupt, asyncio.CancelledError):
            while leased:  # they may be in the middle of a call
                leased.popitem()[1].close()
            raise
        finally:
            for (key, _), env in leased.items():
                self._release(key, env)

    def add_resets(self, count: int) -> None:
        with self._lock:
            self.resets += count

    def take_resets(self) -> int:
        """Return the count of resets, and start it again from 0."""
        with self._lock:
            count, self.resets = self.resets, 0
        return count

    def close(self) -> None:
        with self._lock:
            idle = [env for envs in self._idle.values() for env in envs]
            self._idle.clear()
        with ExitStack() as closing:  # closes every one, even if some raise
            for env in idle:
                closing.callback(env.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        try:
            self.close()
        except Exception as error:  # the episodes are over, and their results stand
            warnings.warn(f"An environment's close() failed:\n{describe(error)}", stacklevel=1)

    def _release(self, key: str, env: Original) -> None:
        self.add_resets(env.resets - env.resets_counted)
        env.resets_counted = env.resets
        env._end_lease()
        if (tokens := env._take_tokens()) and self.on_tokens:
            self.on_tokens(tokens)
        if isinstance(env._env, Hosted) and env._env.lost:
            env.close()
            return
        with self._lock:
            self._idle[key] = [*self._idle.pop(key, ()), env]
            unused = self._idle.pop(next(iter(self._idle))) if len(self._idle) > _OPTION_SETS_KEPT else []
        for stale in unused:
            with suppress(Exception):  # the episode that is ending had nothing to do with it
                stale.close()

    def _host(self, key: str, source: Source) -> Env:
        if key not in self._runs_in:
            factory, _ = source.factory()
            if isinstance(factory, type) and issubclass(factory, Env):
                self._runs_in[key] = factory.runs_in
            else:  # a function tells where its environment runs only by making one
                trial = InThread(source.make, self.timeout)
                self._runs_in[key] = trial.runs_in
                if trial.runs_in == "thread":
                    return trial
                trial.close()
        if self._runs_in[key] == "inline":
            return source.make()
        return (InProcess if self._runs_in[key] == "process" else InThread)(source.make, self.timeout)


def _is_guarded(source: Source) -> bool:
    """Whether harness files are barred from setting its `local_options`."""
    return not source.is_own and source.name in BUILT_IN


def _refuse_untrusted(options: Mapping[str, Any], source: Source, declaring: object) -> None:
    """Reject a harness file's options that could say where a key is sent or which program runs."""
    local = set(getattr(declaring, "local_options", ())) - set(getattr(declaring, "safe_options", ()))
    for key, value in options.items():
        if key not in source.options and ((address := "://" in str(value)) or key in local):
            what = " to an address" if address else ", a setting of this machine"
            raise InputError(
                f"The harness sets {source.name}'s option {key!r:.60}{what}, which only you may do. "
                "If you trust it, give it yourself with -o."
            )
