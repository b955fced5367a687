"""The scripted agents must behave under a harness as their docstring says, or figures measured with them mislead."""

import asyncio
from pathlib import Path

import pytest

from envrig import Chain, Contract, Stage
from envrig.core.session import play_episode
from envrig.core.types import as_data
from envrig.envs.bfcl import Bfcl
from envrig.system.imports import load_object

pytest.importorskip("bfcl_eval", reason="needs: pip install --no-deps bfcl-eval")
pytest.importorskip("mpmath")
pytestmark = pytest.mark.slow
FILE = Path(__file__).parents[3] / "benchmarks/bfcl_agents.py"


def rate(name, harnessed=lambda env, task, reference: env):
    agent, won = load_object(f"{FILE}:{name}"), []
    # The ground truth of 188 holds a failed call, which `require_before` would wait for in vain.
    for seed, task in enumerate(task for task in Bfcl().tasks("train")[:60] if not task.endswith("_188")):
        (env := Bfcl()).reset(task, 0)
        episode = asyncio.run(play_episode(harnessed(env, task, env.solution()), task, 0, agent, seed))
        assert episode.error is None
        won.append(episode.won)
    return sum(won) / len(won)


def kit(name, **params):
    return lambda env, task, reference: Contract(env, kit=name, params=params)


def half_way(env, task, reference):
    return Stage(env, reference[: len(reference) // 2], as_turns=True)


def allowed(env, task, reference):
    calls = [as_data(action) for action in reference if action.tool != "reply"]
    return Contract(env, kit="allow_only", params={"calls": calls, "writes": True})


def held(env, task, reference):
    turn, made = 1, []
    for action in reference:
        if action.tool == "reply":
            turn += 1
            continue
        made.append(action.tool)
        params = {"first": f"^{action.tool}\\(", "times": made.count(action.tool), "turn": turn}
        env = Contract(env, kit="require_before", params=params)
    return env


@pytest.mark.parametrize(
    "harnessed",
    [
        kit("fail_first_try", tries=2),
        kit("hint", text="Mind.", until="^never"),
        kit("hint", text="Mind.", before=""),
        half_way,
        allowed,
        held,
        lambda env, task, reference: Chain(env, [(half_way(Bfcl(), task, reference), task, 0), (env, task, 0)]),
    ],
)
def test_the_mended_agent_wins_under_any_fair_harness(harnessed):
    assert rate("mended", harnessed) == 1


@pytest.mark.parametrize(
    ("name", "harnessed"),
    [
        ("wrong_arguments_frequent", allowed),
        ("unwanted_action_frequent", allowed),
        ("missing_action_frequent", held),
        ("missing_action_frequent", kit("hint", text="Mind.", until="^never")),
    ],
)
def test_help_aimed_at_the_lapse_raises_the_rate(name, harnessed):
    assert rate(name, harnessed) > rate(name) + 0.25


def test_the_agent_that_does_not_retry_loses_only_to_transient_failures():
    assert rate("no_retry_frequent") == 1
    assert rate("no_retry_frequent", kit("fail_first_try")) < 0.3
