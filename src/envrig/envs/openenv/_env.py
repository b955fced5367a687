"""Adapts an OpenEnv server to the `Env` interface."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from envrig.core.args import env_arg
from envrig.core.env import Env
from envrig.core.errors import EpisodeError, InputError
from envrig.core.types import Action, Observation, Verdict
from envrig.envs.openenv._client import Client, Connection, ServerError
from envrig.envs.openenv._dialects import EnvrigDialect, dialect_of
from envrig.envs.rewards import SEEDS, Rewards, SuccessRule, as_text, seed_for, seed_tasks

_GOAL_FIELDS = ("goal", "mission", "instruction", "question", "prompt")


class OpenEnv(Env):
    """Tasks are seeds, or the entries of `resets`, each of which holds the arguments of one reset."""

    splits: Sequence[str] = tuple(SEEDS)
    _instances_take_turns = True  # most servers allow one session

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
        self._success_rule, self._goal = SuccessRule(min_reward, min_return), goal
        self._connection: Connection | None = None
        self._client = Client.attach(where)
        try:
            self._read_metadata(resets)
        except BaseException:
            self._client.detach()
            raise
        if deterministic is not None:
            self.deterministic = bool(deterministic)

    def _read_metadata(self, resets: Sequence[Mapping[str, Any]] | None) -> None:
        client = self._client
        self._dialect = dialect_of(client)
        metadata = client.page("metadata") or {}
        self._name = re.sub(r"[^\w.-]+", "-", str(metadata.get("name") or "openenv"))
        self.about, self.tools = str(metadata.get("description") or ""), self._dialect.tools
        self._resets = {f"{self._name}/{number}": dict(one) for number, one in enumerate(resets or ())}
        if isinstance(self._dialect, EnvrigDialect):
            self.max_steps, self.deterministic = self._dialect.max_steps, self._dialect.deterministic
            self._resets = self._resets or {task: {"task": task} for task in client.page("tasks")}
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
        self._release()
        self._connection, answer = self._client.begin("reset", request)
        self._rewards, self._score = Rewards(), 0.0
        seen = answer["observation"]
        if isinstance(self._dialect, EnvrigDialect):
            self.max_steps = answer["metadata"]["max_steps"]
        # An observation with no fields of its own, as MCP servers give, has its text in the metadata.
        text = self._dialect.text(seen) or as_text(seen.get("metadata") or {})
        named = next((seen[name] for name in _GOAL_FIELDS if seen.get(name) and isinstance(seen[name], str)), None)
        return self._show(answer, text, str(self._goal or named or self.about or "Earn as much reward as you can."))

    def step(self, action: Action) -> Observation:
        if self._connection is None:
            return Observation("The episode is over.", refused=True, done=True)
        try:
            answer = self._client.ask(self._connection, "step", self._dialect.request(action))
        except ServerError as error:
            if not self._dialect.blames_action(error.data):
                raise
            reasons = "; ".join(str(problem.get("msg")) for problem in error.data.get("errors") or ())
            return Observation(f"Invalid action: {reasons or error.data.get('message')}", self._choices, refused=True)
        seen, reward, done = answer["observation"], answer.get("reward"), bool(answer.get("done"))
        if not isinstance(reward, int | float | None):
            raise EpisodeError(f"{self._client.name} gave the reward {reward!r:.80}, which is no number.")
        said = {**(seen.get("metadata") or {}), **(answer.get("metadata") or {})} if done else {}
        declared = said.get("is_success")
        self._rewards = self._rewards.after(reward, done, declared if isinstance(declared, bool) else None)
        own = isinstance(self._dialect, EnvrigDialect)
        self._score = min(max(said["score"] if own else self._rewards.last, 0.0), 1.0) if done else 0.0
        return self._show(answer, self._dialect.text(seen), seen.get("goal") if own else None)

    def evaluate(self) -> Verdict:
        won = self._success_rule.succeeded(self._rewards)
        if self._success_rule != SuccessRule():
            return Verdict(bool(won), float(bool(won)))
        return Verdict(self._score >= 1 - 1e-9 if won is None else won, self._score)

    def close(self) -> None:
        self._release()
        self._client.detach()

    def _end_lease(self) -> None:
        self._release()  # an idle instance must not hold a session that others could use

    def _release(self) -> None:
        if self._connection:
            self._client.release(self._connection)
        self._connection = None

    def _request(self, task: str, seed: int) -> dict[str, Any]:
        if not self._resets:
            return {"seed": seed_for(self._name, task, seed)}
        found = self._resets.get(task, self._resets.get(f"{self._name}/{task}"))
        if found is None:
            raise InputError(f"{self._name} has no task {task!r:.100}. One of its tasks is {next(iter(self._resets))}.")
        return {"seed": seed, **found}

    def _show(self, answer: Mapping[str, Any], text: str, goal: str | None) -> Observation:
        seen, done = answer["observation"], bool(answer.get("done"))
        self._dialect.update_tools(seen)
        self.tools, self._choices = self._dialect.tools, self._dialect.choices(seen)
        if done:
            self._release()
        return Observation(text, self._choices, self._dialect.refused(seen), done, goal)
