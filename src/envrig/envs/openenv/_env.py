"""An OpenEnv server's episodes behind envrig's interface."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from envrig.core.args import env_arg
from envrig.core.env import Env
from envrig.core.errors import EpisodeError, InputError
from envrig.core.types import Action, Observation, Verdict
from envrig.envs.openenv._dialects import Own, dialect_of
from envrig.envs.openenv._link import Declined, Line, Link
from envrig.envs.rewards import SEEDS, Bar, Rewards, as_text, seed_for, seed_tasks

_GOAL_FIELDS = ("goal", "mission", "instruction", "question", "prompt")


class OpenEnv(Env):
    """Tasks are seeds, or the entries of `resets`, each of which holds the arguments of one reset."""

    splits: Sequence[str] = tuple(SEEDS)

    def __init__(
        self,
        where: str = "",
        /,
        *,
        goal: str | None = None,
        resets: Sequence[Mapping[str, Any]] | None = None,
        min_reward: float | None = None,
        min_return: float | None = None,
        deterministic: bool | None = None,
    ) -> None:
        listed = isinstance(resets, list | tuple) and resets and all(isinstance(one, Mapping) for one in resets)
        if resets is not None and not listed:
            raise InputError(
                f'{env_arg("resets")} takes a JSON list of objects, such as [{{"level": 1}}], not {resets!r:.80}.'
            )
        self._bar, self._goal = Bar(min_reward, min_return), goal
        self._line: Line | None = None
        self._link = Link.join(where)
        try:
            self._meet(resets)
        except BaseException:
            self._link.leave()
            raise
        if deterministic is not None:
            self.deterministic = bool(deterministic)

    def _meet(self, resets: Sequence[Mapping[str, Any]] | None) -> None:
        link = self._link
        self._dialect = dialect_of(link)
        metadata = link.page("metadata") or {}
        self._name = re.sub(r"[^\w.-]+", "-", str(metadata.get("name") or "openenv"))
        self.about, self.tools = str(metadata.get("description") or ""), self._dialect.tools
        self._resets = {f"{self._name}/{number}": dict(one) for number, one in enumerate(resets or ())}
        if isinstance(self._dialect, Own):
            self.max_steps, self.deterministic = self._dialect.max_steps, self._dialect.deterministic
            self._resets = self._resets or {task: {"task": task} for task in link.page("tasks")}
        if self._resets:
            self.splits = ("train",)

    def tasks(self, split: str) -> list[str]:
        if not self._resets:
            return seed_tasks(self._name, split)
        if split not in self.splits:
            raise InputError(f"{self._name} has no split {split!r}: its tasks are all in train.")
        return list(self._resets)

    def reset(self, task: str, seed: int) -> Observation:
        request = self._request(task, seed)
        self._rest()
        self._line, answer = self._link.begin("reset", request)
        self._rewards, self._score = Rewards(), 0.0
        seen = answer["observation"]
        if isinstance(self._dialect, Own):
            self.max_steps = answer["metadata"]["max_steps"]
        # An observation with no fields of its own, as MCP servers give, can speak only through its metadata.
        text = self._dialect.text(seen) or as_text(seen.get("metadata") or {})
        named = next((seen[name] for name in _GOAL_FIELDS if seen.get(name) and isinstance(seen[name], str)), None)
        return self._show(answer, text, str(self._goal or named or self.about or "Earn as much reward as you can."))

    def step(self, action: Action) -> Observation:
        if self._line is None:
            return Observation("The episode is over.", refused=True, done=True)
        try:
            answer = self._link.ask(self._line, "step", self._dialect.request(action))
        except Declined as error:
            if not self._dialect.blames_action(error.data):
                raise
            reasons = "; ".join(str(problem.get("msg")) for problem in error.data.get("errors") or ())
            return Observation(f"Invalid action: {reasons or error.data.get('message')}", self._choices, refused=True)
        seen, reward, done = answer["observation"], answer.get("reward"), bool(answer.get("done"))
        if not isinstance(reward, int | float | None):
            raise EpisodeError(f"{self._link.name} gave the reward {reward!r:.80}, which is no number.")
        said = {**(seen.get("metadata") or {}), **(answer.get("metadata") or {})} if done else {}
        declared = said.get("is_success")
        self._rewards = self._rewards.after(reward, done, declared if isinstance(declared, bool) else None)
        own = isinstance(self._dialect, Own)
        self._score = min(max(said["score"] if own else self._rewards.last, 0.0), 1.0) if done else 0.0
        return self._show(answer, self._dialect.text(seen), seen.get("goal") if own else None)

    def evaluate(self) -> Verdict:
        won = self._bar.cleared(self._rewards)
        if self._bar != Bar():
            return Verdict(bool(won), float(bool(won)))
        return Verdict(self._score >= 1 - 1e-9 if won is None else won, self._score)

    def close(self) -> None:
        self._rest()
        self._link.leave()

    def _end_lease(self) -> None:
        self._rest()  # an instance in the pool must not keep a session from the others

    def _rest(self) -> None:
        if self._line:
            self._link.give_back(self._line)
        self._line = None

    def _request(self, task: str, seed: int) -> dict[str, Any]:
        if not self._resets:
            return {"seed": seed_for(self._name, task, seed)}
        found = self._resets.get(task, self._resets.get(f"{self._name}/{task}"))
        if found is None:
            raise InputError(f"{self._name} has no task {task!r:.100}. One of its tasks is {next(iter(self._resets))}.")
        return {"seed": seed, **found}

    def _show(self, answer: Mapping[str, Any], text: str, goal: str | None) -> Observation:
        seen, done = answer["observation"], bool(answer.get("done"))
        self._dialect.notice(seen)
        self.tools, self._choices = self._dialect.tools, self._dialect.choices(seen)
        if done:
            self._rest()
        return Observation(text, self._choices, self._dialect.refused(seen), done, goal)
