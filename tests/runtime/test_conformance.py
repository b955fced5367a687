import itertools
from dataclasses import replace
from typing import ClassVar

import pytest

from envrig.core.env import Env
from envrig.core.errors import InputError
from envrig.core.types import Action, Observation, Tool, Verdict
from envrig.runtime.conformance import check_env, reset_problem

ID = {"type": "object", "properties": {"id": {"type": "string"}}, "required": ["id"]}
CLOSE = Tool("close", "Close a ticket.", ID)
ticks = itertools.count()


class Tickets(Env):
    """Sound, with a free-form tool and none of the optional methods."""

    tools = (CLOSE,)
    max_steps = 20

    def tasks(self, split):
        return ["T1", "T2", "T3"]

    def reset(self, task, seed):
        self.task, self.open = task, self.all_open()
        return Observation(" ".join(self.open), goal=task)

    def all_open(self):
        return ["T1", "T2", "T3", "T4"]

    def step(self, action):
        if action.args["id"] not in self.open:
            return Observation("No such ticket.", refused=True)
        self.open.remove(action.args["id"])
        return Observation(f"Open: {' '.join(self.open)}")

    def evaluate(self):
        return Verdict(self.task not in self.open, float(self.task not in self.open))


def variant(**members):
    return type("Variant", (Tickets,), members)


def altered(method, change):
    """A variant whose `method` passes its sound answer through `change`."""
    return variant(**{method: lambda self, *args: change(getattr(Tickets, method)(self, *args))})


def leaky(**members):
    def all_open(self):
        return vars(self).setdefault("kept", ["T1", "T2", "T3", "T4"])

    return variant(all_open=all_open, **members)


def solution(self):
    return [Action("close", {"id": self.task})]


def explode(*_):
    raise KeyError("boom")


def problems(env, **keywords):
    with pytest.raises(InputError) as caught:
        check_env(env, **keywords)
    return str(caught.value)


NOISY = altered("step", lambda seen: replace(seen, text=f"{'x' * 500} at {next(ticks)}"))


def test_sound_environments_pass():
    complete = variant(
        solution=solution,
        state=lambda self: {"open": self.open},
        snapshot=lambda self: tuple(self.open),
        restore=lambda self, snapshot: setattr(self, "open", list(snapshot)),
    )
    for env in Tickets, complete, type("Live", (NOISY,), {"deterministic": False}):
        assert check_env(env) is None
        assert reset_problem(env(), "T1", 0) is None


def test_an_address_and_options_reach_an_environment_in_its_own_process(tmp_path):
    (tmp_path / "counter_env.py").write_text(
        "from envrig.core.env import Env\nfrom envrig.core.types import *\n"
        "class Counter(Env):\n"
        "    runs_in = 'process'\n"
        "    def __init__(self, score): self.score = score\n"
        "    def tasks(self, split): return ['a']\n"
        "    def reset(self, task, seed): return Observation('0', goal='Count.')\n"
        "    def step(self, action): return Observation('1', done=True)\n"
        "    def evaluate(self): return Verdict(False, self.score)\n"
    )
    assert "`score` is 7," in problems(f"py:{tmp_path}/counter_env.py:Counter", options={"score": 7})


@pytest.mark.parametrize(
    ("env", "expected"),
    [
        (variant(max_steps=0), "`max_steps` is 0"),
        (variant(about=None), "`about` is None"),
        (variant(splits="train"), "`splits` is 'train'"),
        (variant(runs_in="cloud"), "`runs_in` is 'cloud'"),
        (variant(deterministic="no"), "`deterministic` is 'no'"),
        (variant(secret_solution=1), "`secret_solution` is 1"),
        (variant(local_options="url"), "`local_options` is 'url'"),
        (variant(tools=[{"name": "close"}]), "at least one Tool"),
        (variant(tools=[CLOSE, CLOSE]), "Two tools are named 'close'"),
        (variant(tools=[Tool("close it")]), "letters, digits"),
        (variant(tools=[Tool("close", ID)]), "the schema comes third"),
        (variant(tools=[Tool("close", "", {"id": "string"})]), "must be a JSON Schema"),
        (variant(tools=[Tool("close", "", {**ID, "properties": {"id": {"type": "str"}}})]), "at $.properties.id.type"),
        (variant(tools=[Tool("close", "", {**ID, "properties": {"id": str}})]), "not plain JSON"),
        (variant(reply_tool="say"), "not among the tools"),
        (variant(tools=[Tool("say")], reply_tool="say"), "one string argument"),
        (variant(tasks=lambda self, split: []), "at least one string"),
        (variant(tasks=lambda self, split: [1, 2]), "returned [1, 2]"),
        (variant(tasks=lambda self, split: ["T1", "T1"]), "'T1' more than once"),
        (variant(tasks=lambda self, split: ["T1", f"T{next(ticks) % 2 + 2}"]), "changes from call to call"),
        (variant(tasks=explode), "tasks('train') failed"),
        (variant(reset=explode), "KeyError: 'boom'"),
        (variant(step=explode), "step() failed on close(id="),
        (variant(close=explode), "close() failed"),
        (variant(state=explode), "state() failed"),
        (altered("reset", lambda seen: seen.text), "not an Observation"),
        (altered("reset", lambda seen: replace(seen, goal=None)), "gave no goal"),
        (altered("reset", lambda seen: replace(seen, done=True)), "already `done`"),
        (altered("reset", lambda seen: replace(seen, text=str(next(ticks)))), "Two resets with the same seed differ"),
        (altered("reset", lambda seen: replace(seen, choices=["close T1"])), "There is no tool 'do'"),
        (altered("reset", lambda seen: replace(seen, choices=[Action("close")])), "'id' is a required property"),
        (altered("reset", lambda seen: replace(seen, choices={"a"})), "`choices` is a set"),
        (altered("reset", lambda seen: replace(seen, choices=[3])), "neither an Action nor a string"),
        (altered("step", lambda seen: (seen, 0, False)), "not an Observation"),
        (altered("step", lambda seen: replace(seen, refused="why")), "`refused` is 'why'"),
        (altered("evaluate", lambda verdict: verdict.success), "not Verdict(success, score)"),
        (altered("evaluate", lambda verdict: Verdict(True, 1)), "succeeds straight after reset()"),
        (altered("evaluate", lambda verdict: Verdict(verdict.success, verdict.score * 100)), "`score` is 100.0"),
        (altered("evaluate", lambda verdict: Verdict(False, 1 / (2 + next(ticks)))), "in the verdict"),
        (leaky(), "after an episode"),
        (variant(state=lambda self: {"open": set(self.open)}), "plain JSON data"),
        (variant(state=lambda self: self.open, runs_in="inline"), "not a dict"),
        (variant(state=lambda self: {"log": [1, next(ticks)]}), "state.log[1] was"),
        (variant(solution=lambda self: "close T1"), "not a list of actions"),
        (variant(solution=lambda self: [3]), "not an action"),
        (variant(solution=lambda self: [Action("shut")]), "solution() does not fit the tools"),
        (variant(solution=lambda self: [Action("close", {"id": "T4"})]), "does not win from the start"),
        (variant(solution=lambda self: solution(self) * 21), "longer than max_steps"),
        (variant(snapshot=lambda self: 1), "not restore()"),
        (variant(snapshot=lambda self: 1, restore=lambda self, snapshot: None), "Play after restore() differs"),
        (
            variant(snapshot=lambda self: list(self.open), restore=lambda self, kept: setattr(self, "open", kept)),
            "a second restore()",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_broken_environment_is_told_what_is_wrong(env, expected):
    assert expected in problems(env)


def test_chance_is_shown_at_its_first_difference():
    for message in problems(NOISY), reset_problem(NOISY(), "T1", 0):
        assert "first difference is after step 1, close(id=" in message
        assert "xxx at " in message
        assert "`deterministic = False`" in message
        assert len(message) < 700


def test_a_solution_that_ignores_the_current_state_is_found():
    class Exact(Tickets):
        solution = solution

        def reset(self, task, seed):
            self.steps = 0
            return super().reset(task, seed)

        def step(self, action):
            self.steps += 1
            return super().step(action)

        def evaluate(self):
            return super().evaluate() if self.steps == 1 else Verdict(False, 0)

    assert "does not win after a few random actions" in problems(Exact)


def test_a_leak_from_one_task_into_another_is_found():
    class Remembers(Tickets):
        highest = ""

        def reset(self, task, seed):
            self.highest = max(self.highest, task)
            return replace(super().reset(task, seed), text=self.highest)

    assert "Task T1: Other tasks change it" in problems(Remembers)
    assert check_env(Remembers, tasks=["T1"]) is None


def test_instances_that_share_their_data_are_found():
    class Shares(Tickets):
        shared: ClassVar[list] = []

        def all_open(self):
            self.shared[:] = super().all_open()
            return self.shared

    assert "Play in one instance changes another" in problems(Shares)


def test_instances_that_differ_are_found():
    class Numbered(Tickets):
        def reset(self, task, seed):
            return replace(super().reset(task, seed), text=str(id(self)))

    assert "A second instance" in problems(Numbered)


def test_every_problem_is_listed_once():
    message = problems(variant(state=lambda self: {"at": object}, solution=lambda self: [], close=explode))
    assert "has 3 problems" in message
    assert message.count("plain JSON data") == 1


@pytest.mark.parametrize("tasks", ["T1", []])
def test_tasks_must_be_a_list_of_ids(tasks):
    assert "give a list of task ids" in problems(Tickets, tasks=tasks)


@pytest.mark.parametrize("deterministic", [True, False])
def test_the_reset_test_finds_what_an_episode_leaves_behind(deterministic):
    problem = reset_problem(leaky(deterministic=deterministic, solution=solution)(), "T1", 0)
    assert "reset() must rebuild everything" in problem


def test_the_reset_test_leaves_a_step_that_raises_to_the_episodes():
    assert reset_problem(variant(step=explode)(), "T1", 0) is None
    assert "reset() failed" in reset_problem(variant(reset=explode)(), "T1", 0)
