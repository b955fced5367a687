"""A cache of a deterministic environment's answers, which spares the certifier most of its resets.

The answers form a tree for each task, with a branch for each action. A probe walks down the tree, and the real
instance is brought to the same point only when the probe asks for something that the tree does not hold.
"""

import copy
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias, TypeVar

from envrig.certify.parts import LegTask
from envrig.certify.resets import CountedEnv, ResetBudget
from envrig.core.env import DECLARATIONS, Acquire, Env, Wrapper
from envrig.core.episode import Effect, Episode
from envrig.core.schema import misfit
from envrig.core.types import NEXT_LEG, Action, Choice, Observation, Verdict

T = TypeVar("T")
_Task: TypeAlias = tuple[str, int]
_Key: TypeAlias = tuple[str, str]


@dataclass(slots=True)
class _Node:
    """The environment after a reset and some steps."""

    answer: Observation
    declared: Mapping[str, Any]
    """Its `tools`, `max_steps` and so on."""
    imported: bool = False
    """Whether it came from an episode's record, which holds no declarations: `declared` is then its parent's."""
    results: dict[str, Any] = field(default_factory=dict)
    """What `state`, `evaluate` and `solution` have returned here."""
    children: dict[_Key, "_Node"] = field(default_factory=dict)


AnswerCache: TypeAlias = dict[str, dict[_Task, _Node]]
"""The roots of the trees, by environment and task."""


def copy_of(cache: AnswerCache) -> AnswerCache:
    """A cache that can grow independently. It is copied in a loop, as a long episode makes a deep tree."""
    copied = {name: dict(roots) for name, roots in cache.items()}
    pending: list[dict[Any, _Node]] = list(copied.values())
    while pending:
        nodes = pending.pop()
        for key, node in nodes.items():
            nodes[key] = replace(node, results=dict(node.results), children=dict(node.children))
            pending.append(nodes[key].children)
    return copied


class ProbeEnvs:
    """The instances of one lease, with their resets counted and, if there is a `cache`, their answers cached."""

    def __init__(self, acquire: Acquire, budget: ResetBudget, cache: AnswerCache | None) -> None:
        self.acquire = acquire
        self.budget = budget
        self.cache = cache
        self._counted: dict[Env, CountedEnv] = {}
        self._cached: dict[Env, _CachedEnv] = {}

    def uncached(self, name: str, options: Mapping[str, Any] | None = None, instance: int = 0) -> CountedEnv:
        """An `Acquire` whose every call reaches the real instance."""
        env = self.acquire(name, options, instance)
        if env not in self._counted:
            self._counted[env] = CountedEnv(env, self.budget)
        return self._counted[env]

    def cached(self, name: str, options: Mapping[str, Any] | None = None, instance: int = 0) -> Env:
        """An `Acquire` that answers from the cache where it can."""
        env = self.uncached(name, options, instance)
        return env if self.cache is None else self._with_cache(self.cache, name, options, instance)

    def import_episode(self, legs: Sequence[LegTask], episode: Episode) -> None:
        """Add what the original environments answered in an episode that played `legs` in that order."""
        if self.cache is None or episode.verdict is None:
            return
        verdict: Verdict | None = episode.verdict
        if len(legs) > 1 and verdict != Verdict(True, 1.0):  # only a perfect mean tells each leg's verdict
            verdict = None
        for leg, effects in zip(legs, _effects_by_leg(episode), strict=False):
            env = self._with_cache(self.cache, leg.env, leg.options)
            if not env.import_steps((leg.task, leg.seed), effects, verdict):
                return

    def _with_cache(
        self, cache: AnswerCache, name: str, options: Mapping[str, Any] | None, instance: int = 0
    ) -> "_CachedEnv":
        env = self.uncached(name, options, instance)
        if env not in self._cached:
            key = f"{name.lower()} {json.dumps(options or {}, sort_keys=True)}"
            self._cached[env] = _CachedEnv(env, cache.setdefault(key, {}))
        return self._cached[env]


class _CachedEnv(Wrapper):
    def __init__(self, env: CountedEnv, roots: dict[_Task, _Node]) -> None:
        super().__init__(env)
        self._instance = _Instance(env)
        self._roots = roots
        self._task: _Task = ("", 0)
        self._actions: list[Action] = []
        self._nodes: list[_Node] = []
        """From the root to where the probe stands."""
        self._in_sync = False
        """Whether the real instance stands there too."""

    def reset(self, task: str, seed: int) -> Observation:
        self._task, self._actions, self._nodes, self._in_sync = (task, seed), [], [], False
        if self._task not in self._roots:
            self._roots[self._task] = _Node(self._instance.reset(self._task), self._declarations())
        self._in_sync = self._instance.steps_shared(self._task, ()) == 0
        return self._enter(self._roots[self._task])

    def step(self, action: Action) -> Observation:
        children, key = self._nodes[-1].children, _key(action)
        if key in children and not (children[key].imported and self._in_sync):
            self._in_sync = False
        else:
            self._sync()
            if problem := misfit(action, self._env.tools):  # an imported node's tools were out of date
                return Observation(problem, refused=True)
            node = children.setdefault(key, _Node(self._instance.step(action), {}))
            node.declared, node.imported = self._declarations(), False
        self._actions.append(action)
        return self._enter(children[key])

    def state(self) -> dict[str, Any]:
        return self._result("state", lambda: copy.deepcopy(self._env.state()))

    def solution(self) -> Sequence[Choice] | None:
        return self._result("solution", lambda: copy.copy(self._env.solution()))

    def evaluate(self) -> Verdict:
        def evaluate() -> Verdict:
            # A verifier may change what it judges, as one that runs tests does, so play does not go on from here.
            self._instance.forget_position()
            self._in_sync = False
            return self._env.evaluate()

        return self._result("evaluate", evaluate)

    def snapshot(self) -> None:
        """None: replaying through the cache is as cheap."""

    def import_steps(self, task: _Task, effects: Sequence[Effect], verdict: Verdict | None) -> bool:
        """Add a branch under a task that has been reset. False if the steps cannot have followed that opening."""
        node = self._roots[task]
        for action, answer in effects:
            if node.answer.done or misfit(action, node.declared["tools"]):
                return False
            node = node.children.setdefault(_key(action), _Node(answer, node.declared, imported=True))
        if verdict:
            node.results.setdefault("evaluate", verdict)
        return True

    def _enter(self, node: _Node) -> Observation:
        self._nodes.append(node)
        vars(self).update(node.declared)
        return node.answer

    def _declarations(self) -> dict[str, Any]:
        return {name: getattr(self._env, name) for name in DECLARATIONS}

    def _result(self, method: str, call: Callable[[], T]) -> T:
        results = self._nodes[-1].results
        if method not in results:
            self._sync()
            results[method] = call()
        result: T = results[method]
        return result

    def _sync(self) -> None:
        """Bring the real instance to where the probe stands."""
        while not self._in_sync:
            done = self._instance.steps_shared(self._task, self._actions)
            restored = done is None and self._instance.restore(self._task)
            if done is None and not restored:
                self._instance.reset(self._task)
            for action, node in zip(self._actions[done or 0 :], self._nodes[(done or 0) + 1 :], strict=True):
                if self._instance.step(action).text != node.answer.text and restored:
                    self._instance.stop_using_snapshots()
                    break
                node.declared, node.imported = self._declarations(), False
            else:
                self._in_sync = True
        vars(self).update(self._nodes[-1].declared)


class _Instance:
    """A real instance, with the steps it has taken since its last reset and a snapshot from just after that reset."""

    def __init__(self, env: CountedEnv) -> None:
        self._env = env
        self._loaded: tuple[_Task, int] | None = None
        """The task, and the instance's count of resets: an uncached probe may have reset it since."""
        self._steps: list[_Key] | None = None
        self._snapshot: tuple[object, dict[str, Any]] | None = None
        self._uses_snapshots = True

    def steps_shared(self, task: _Task, actions: Sequence[Action]) -> int | None:
        """How many of the actions it has played, or None if it has played anything else."""
        if self._steps is None or self._loaded != (task, self._env.resets):
            return None
        return len(self._steps) if self._steps == list(map(_key, actions[: len(self._steps)])) else None

    def reset(self, task: _Task) -> Observation:
        opening = self._env.reset(*task)
        self._loaded, self._steps, self._snapshot = (task, self._env.resets), [], None
        try:
            if self._uses_snapshots and (snapshot := self._env.snapshot()) is not None:
                self._snapshot = snapshot, copy.deepcopy(self._env.state())
        except Exception:  # resetting still works
            self._uses_snapshots = False
        return opening

    def restore(self, task: _Task) -> bool:
        """Return to the task's start without a reset, if that is possible."""
        if self._snapshot is None or self._loaded != (task, self._env.resets):
            return False
        snapshot, state = self._snapshot
        try:
            self._env.restore(snapshot)
            if self._env.state() == state:
                self._steps = []
                return True
        except Exception:  # resetting still works
            pass
        self.stop_using_snapshots()
        return False

    def step(self, action: Action) -> Observation:
        steps, self._steps = self._steps, None  # unknown, if the step raises
        answer = self._env.step(action)
        self._steps = None if steps is None else [*steps, _key(action)]
        return answer

    def forget_position(self) -> None:
        self._steps = None

    def stop_using_snapshots(self) -> None:
        self._snapshot, self._uses_snapshots, self._steps = None, False, None


def _key(action: Action) -> _Key:
    """Unlike actions themselves, their text tells 1 from 1.0 and true."""
    return action.tool, str(action)


def _effects_by_leg(episode: Episode) -> list[list[Effect]]:
    legs: list[list[Effect]] = [[]]
    turns = [(step.action, step.effects) for step in episode.steps if step.slip is None]
    for action, effects in [(None, episode.staged), *turns]:
        if action == NEXT_LEG:
            legs.append([])
        for effect in effects:
            legs[-1].append(effect)
            if effect.observation.done:
                legs.append([])
    return legs
