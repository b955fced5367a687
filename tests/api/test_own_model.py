"""A user's object that implements `Model`, wherever a model is named."""

import asyncio
import json
import re
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from corridor import DOORS, Corridor
from docs_examples import blocks

import envrig
from envrig import Call, Reply, Tokens
from envrig.cli import main

ONE_TASK = {"env": Corridor, "task": "2-a"}


class SignReader:
    name = "reader"

    def __init__(self):
        self.asked, self.closed = [], False

    async def complete(self, messages, *, tools=(), **_):
        self.asked.append(messages)
        if not tools:
            return Reply("No idea.")
        room, sign = re.findall(r"Room (\d+). Sign (\d+)", messages[-1]["content"])[-1]
        call = Call(f"call{room}", "do", {"text": f"open {DOORS[int(sign)]} {room}"})
        return Reply("", (call,), tokens=Tokens(self.name, 10, 2))

    async def close(self):
        self.closed = True


def test_an_object_plays_with_tool_calls_is_counted_and_stays_open():
    model = SignReader()
    result = envrig.evaluate(agent=model, **ONE_TASK)
    (spent,) = result.spending
    assert (result.success_rate, spent.model, spent.calls, spent.input_tokens) == (1, "reader", 2, 20)
    assert model.asked[1][-2]["tool_calls"][0]["id"] == model.asked[1][-1]["tool_call_id"] == "call0"
    assert not model.closed


def test_an_object_designs_proves_induces_and_diagnoses(tmp_path):
    designer, prover, inducer, reader = (SignReader() for _ in range(4))

    class NoSolution(Corridor):
        def solution(self):
            return None

        def reset(self, task, seed):  # with no choices, no search finds a witness
            return replace(super().reset(task, seed), choices=None)

    rigged = envrig.rig(env=NoSolution, task="2-a", agent="idle", designer=designer, prover=prover, rounds=1)
    assert {(row.role, row.model) for row in rigged.spending} == {("designer", "reader"), ("prover", "reader")}
    envrig.evaluate(agent="random", rollouts=4, out=tmp_path / "run", **ONE_TASK)
    assert envrig.induce_skills(tmp_path / "run", model=inducer, out=tmp_path / "skills").unanswered == ("2-a",)
    assert envrig.diagnose(tmp_path / "run", model=reader).spending[0].model == "reader"


def test_an_object_authors_and_enters_a_tournament():
    assert envrig.author(model=SignReader(), rounds=0).model == "reader"
    assert list(envrig.duel(model=SignReader(), count=1, rounds=0).solvers) == ["reader"]


def test_the_manuals_model_plays_from_python_and_from_a_file(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    (example,) = blocks("docs/extending/parts.md#A model", "python")
    Path("hasty.py").write_text(example)
    line = ["eval", "--agent", "py:hasty.py:Hasty", "--action-format", "choice", "--limit", "1", "--json"]
    assert main([*line, "--dry-run"]) == 0
    out, err = capsys.readouterr()
    assert (json.loads(out)["roles"][0]["model"], "model='hasty'" in err) == ("hasty", True)
    assert main(line) == 0
    assert json.loads(capsys.readouterr().out)["spending"][0]["model"] == "hasty"


@pytest.mark.parametrize(("seconds", "words"), [(0, "ZeroDivisionError"), (60, "gave no answer in 0.05 s")])
def test_a_crash_or_a_hang_is_an_error_and_no_loss(seconds, words):
    class Broken(SignReader):
        async def complete(self, messages, **_):
            await asyncio.sleep(seconds)
            return 1 / 0

    result = envrig.evaluate(agent=Broken, timeout=0.05, **ONE_TASK)
    assert (result.episodes, result.errors, words in result.error_messages[0]) == (0, 1, True)


class Nameless:
    async def complete(self, messages, **_): ...


class Blocking(SignReader):
    def complete(self, messages, **_): ...


class NeedsPath(SignReader):
    def __init__(self, path): ...


class ReturnsText(SignReader):
    async def complete(self, messages, **_):
        return "go"


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (Nameless(), "agent=Nameless has no `name`"),
        (Blocking, "Write `async def complete`"),
        (NeedsPath, r"calling NeedsPath\(\) failed"),
        (ReturnsText, "Return envrig.Reply"),
    ],
)
def test_what_is_not_a_model_is_refused(model, words):
    with pytest.raises(envrig.InputError, match=words):
        envrig.evaluate(agent=model, **ONE_TASK)
