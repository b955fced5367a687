"""A gate for CI: `pytest test_gate.py` fails if the clerk has become worse than the one that was last released.

CANDIDATE and RELEASED name the two agents. With a paid model, keep the released agent's run instead of playing it
again: `evaluate` resumes a finished run in `out` without playing anything.
"""

import os
from pathlib import Path

import pytest

import envrig

HERE = Path(__file__).parent


def play(clerk, out):
    agent = f"py:{HERE / 'clerks.py'}:{clerk}"
    return envrig.evaluate(env=f"py:{HERE / 'desk.py'}:Desk", agent=agent, rollouts=12, pass_k=4, out=out)


@pytest.fixture(scope="module")
def candidate(tmp_path_factory):
    return play(os.environ.get("CANDIDATE", "mended"), tmp_path_factory.mktemp("candidate"))


def test_the_clerk_is_reliable(candidate):
    assert candidate.errors == 0, candidate.error_messages
    assert candidate.pass_k >= 0.75


def test_the_clerk_is_no_worse_than_the_released_one(candidate, tmp_path):
    released = play(os.environ.get("RELEASED", "mended"), tmp_path)
    comparison = envrig.compare(released.run, candidate.run)
    assert not comparison.fails_gate, comparison.summary
    # One broken task among many leaves the overall verdict unclear.
    assert [task.task for task in comparison.tasks if task.verdict == "worse"] == []
