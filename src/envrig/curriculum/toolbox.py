"""Each task's tools, with their roles. Tools may depend on the task, so reading them can take a reset."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from envrig.core.episode import Episode
from envrig.core.threads import run_in_thread
from envrig.core.types import Action, Tool
from envrig.diagnosis import EnvProfile
from envrig.diagnosis.actions import Role
from envrig.diagnosis.words import FINISHING, words_of
from envrig.harness.spec import Harness, Leg
from envrig.runtime.pool import EnvPool


class _Declared(NamedTuple):
    tools: tuple[Tool, ...]
    profile: EnvProfile


class Toolbox:
    def __init__(self, envs: EnvPool, given: EnvProfile) -> None:
        """`given` holds the user's roles, rules and detectors."""
        self._envs, self._given = envs, given
        self._declared: dict[tuple[str, str], _Declared] = {}

    async def load(self, bare: Harness) -> int:
        """Read a task's declarations, and say how many resets that took."""
        if (bare.env, bare.task) in self._declared:
            return 0
        self._declared[bare.env, bare.task] = await run_in_thread(self._envs.inline, self._read, bare)
        return 1

    def profile(self, bare: Harness, legs: Sequence[Leg] = ()) -> EnvProfile:
        """With the tools of those legs that have been loaded."""
        profile = self._declared[bare.env, bare.task].profile
        for leg in legs:
            if declared := self._declared.get((leg.env or bare.env, leg.task)):
                profile = profile.with_tools(declared.tools)
        return profile

    def tools(self, bare: Harness, episodes: Iterable[Episode]) -> tuple[Tool, ...]:
        """The task's tools, each with a role. A write is taken to finish if its name and its use both say so."""
        tools, profile = self._declared[bare.env, bare.task]
        played = [[action.tool for action in episode.worked] for episode in episodes]
        endings = {names[-1] for names in played if names}
        endings -= {name for names in played for name in names[:-1] if name != names[-1]}

        def role(name: str) -> str:
            found = profile.normalizer(Action(name)).role
            ends = name not in profile.roles and name in endings and not FINISHING.isdisjoint(words_of(name))
            return Role.FINISH.value if found is Role.WRITE and ends else found.value

        return tuple(replace(tool, role=role(tool.name)) for tool in tools)  # type: ignore[arg-type]

    def _read(self, bare: Harness) -> _Declared:
        with self._envs.lease() as acquire:
            env = acquire(bare.env, bare.options)
            env.reset(bare.task, bare.seed)
            return _Declared(tuple(env.tools), EnvProfile.of(env).merged(self._given))
