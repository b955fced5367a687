import json
from dataclasses import replace
from pathlib import Path

import pytest
from corridor import Corridor, careless
from docs_examples import commands
from scripted import Scripted, call

import envrig
from envrig import Action, Harness, InputError, Tool, export_episodes
from envrig.cli import main

HIDING = Harness(
    env="Corridor",
    task="3-a",
    components=[
        {"stage": {"actions": ["open blue 0"]}},
        {"contract": {"kit": "fail_first_try", "params": {"pattern": "green", "message": "It sticks."}}},
        {"contract": {"kit": "redact", "params": {"pattern": "Room"}}},
    ],
)


class Secretive(Corridor):
    secret_solution = True


class Brittle(Corridor):
    def step(self, action):
        if self.rooms == 3:
            raise OSError("The floor gave way.")
        return super().step(action)


class Changing(Corridor):
    def reset(self, task, seed):
        self.tools = (replace(Corridor.tools[0], description=f"Walk in {task}."), Tool("shout"))
        return super().reset(task, seed)

    def step(self, action):
        return envrig.Observation("Echo.")


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def rows(run="run", **options):
    result = export_episodes(run, out="out.jsonl", overwrite=True, **options)
    return [json.loads(line) for line in Path(result.out).read_text(encoding="utf-8").split("\n")[:-1]]


@pytest.mark.slow
def test_the_manuals_example_runs_and_its_export_is_diagnosed_like_the_run():
    for command in commands("docs/guides/connect.md#Export episodes"):
        assert main(command) == 0
    run, exported = envrig.diagnose("runs/house"), envrig.diagnose("runs/house/atif")
    assert (exported.episodes, exported.won, exported.lost) == (8, run.won, run.lost)
    assert [found.weakness for found in exported.findings] == [found.weakness for found in run.findings] != []
    wins = envrig.diagnose("wins.jsonl")
    assert 0 < wins.episodes == wins.won == run.won < 8


def test_a_trajectory_holds_the_agents_side_of_the_harness_and_the_verdict():
    envrig.evaluate(env=Corridor, harness=HIDING, agent="reference", out="run")
    (trajectory,) = rows(format="atif")
    first, blocked, *rest = trajectory["steps"]
    assert first["message"].startswith("Goal: Reach the end.")
    assert (blocked["extra"], blocked["observation"]["results"][0]["content"]) == ({"blocked": True}, "It sticks.")
    assert [step["tool_calls"][0]["arguments"]["text"] for step in rest] == ["open green 1", "open red 2"]
    assert "Room" not in json.dumps(trajectory)
    assert trajectory["extra"].items() >= {"success": True, "reward": 1.0, "task": "3-a", "stop": "done"}.items()


@pytest.mark.slow
@pytest.mark.parametrize("form", ["tools", "text", "choice"])
def test_a_chat_is_the_conversation_that_the_model_had(form):
    moves = ["open green 1", "open green 1", "open red 2"]
    say = {"tools": lambda m: call("do", {"text": m}), "text": "<action>{}</action>".format, "choice": json.dumps}[form]
    with Scripted(list(map(say, moves))) as server:
        envrig.evaluate(env=Corridor, harness=HIDING, agent=server.spec, action_format=form, out="run")
    (chat,) = rows()

    def gist(message):
        calls = [one["function"] for one in message.get("tool_calls", ())]
        arguments = [json.loads(c["arguments"]) if isinstance(c["arguments"], str) else c["arguments"] for c in calls]
        return message["role"], message.get("content") or "", arguments

    assert list(map(gist, chat["messages"][:-2])) == list(map(gist, server.requests[-1]["messages"]))
    assert (chat.get("tools"), chat["success"]) == (server.requests[-1].get("tools"), True)
    (trajectory,) = rows(format="atif")
    assert trajectory["final_metrics"]["total_prompt_tokens"] > 0
    assert server.url not in json.dumps(trajectory)


def test_errors_are_never_exported_and_losses_not_with_wins():
    result = envrig.evaluate(env=Brittle, task=["2-a", "3-a"], agent=careless, rollouts=8, out="run")
    won = round(result.success_rate * 8)
    exported = export_episodes("run", wins=True)
    assert (exported.episodes, exported.left_out) == (won, {"error": 8, "lost": 8 - won})
    assert len(list(Path("run/atif").iterdir())) == won > 0


def test_a_secret_solution_is_exported_only_on_request():
    envrig.evaluate(env=Secretive, task="2-a", agent="reference", out="run")
    with pytest.raises(InputError, match="secret_solutions=True"):
        export_episodes("run")
    assert not Path("run/atif").exists()
    assert export_episodes("run", secret_solutions=True).won == 1


def test_a_provers_episodes_are_not_passed_off_as_the_agents():
    class Unsolved(Corridor):
        def solution(self):
            return None

        def _doors(self):
            return None

        def step(self, action):
            self.at = self.rooms * (action.args["text"] == "xyzzy")
            return envrig.Observation("Done.", done=True)

    async def prover(session):
        await session.step("xyzzy")

    async def agent(session):
        await session.step("knock")

    envrig.rig(env=Unsolved, task="2-a", agent=agent, prover=prover, max_rollouts=8, rounds=1, out="run")
    assert "xyzzy" not in json.dumps(rows(task="2-a", purpose="baseline"))
    assert "prove" not in {row["purpose"] for row in rows()}
    assert {row["agent"]["name"] for row in rows(format="atif", purpose="prove")} == {"prove"}


def test_a_chain_across_environments_lists_the_tools_of_both():
    chained = Harness(
        env="Corridor", task="1-a", components=[{"chain": {"then": [{"env": "toy24", "task": "4-6-1-1"}]}}]
    )
    envrig.evaluate(env=Corridor, harness=chained, agent="reference", out="run")
    (chat,) = rows()
    assert [tool["function"]["name"] for tool in chat["tools"]] == ["do", "combine", "reset", "stop"]
    assert "New goal: Combine" in chat["messages"][3]["content"]


def test_tools_that_depend_on_the_task_come_from_the_environment():
    async def shouter(session):
        await session.step(Action("shout"))

    envrig.evaluate(env=Changing, task=["1-a", "2-a"], agent=shouter, out="run")
    assert export_episodes("run").without_tools == 2
    described = {row["task"]: row["tools"][0]["function"]["description"] for row in rows(env=Changing)}
    assert described == {"1-a": "Walk in 1-a.", "2-a": "Walk in 2-a."}


def test_a_call_of_an_unknown_tool_does_not_cost_an_episode_its_tools():
    async def clumsy(session):
        await session.step(Action("fly", {"to": "\ud83d 😀\u2028"}))
        await session.step("open blue 0")

    envrig.evaluate(env=Corridor, task="1-a", agent=clumsy, out="run")
    (trajectory,) = rows(format="atif")
    assert (trajectory["steps"][1]["extra"], len(trajectory["agent"]["tool_definitions"])) == ({"slip": "invalid"}, 1)
    assert trajectory["steps"][1]["tool_calls"][0]["arguments"] == {"to": "? 😀\u2028"}


def test_a_file_with_other_content_is_replaced_only_on_request():
    envrig.evaluate(env=Corridor, task="1-a", agent="reference", out="run")
    Path("mine.jsonl").write_text("precious")
    with pytest.raises(InputError, match="overwrite=True"):
        export_episodes("run", out="mine.jsonl")
    assert Path("mine.jsonl").read_text() == "precious"
    assert export_episodes("run", out="mine.jsonl", overwrite=True) == export_episodes("run", out="mine.jsonl")


def test_what_an_earlier_export_left_in_the_folder_is_pointed_out(capsys):
    envrig.evaluate(env="toy24", task=["1-2-3-4", "4-6-1-1"], agent="reference", out="run")
    assert export_episodes("run").other_files == 0
    assert main(["export", "run", "--task", "1-2-3-4"]) == 0
    assert "also holds 1 older" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (["nowhere"], "no run"),
        (["run", "--task", "9-z"], "no episode to export. 1 are of other tasks"),
        (["run", "--out", "all.json"], "one file an episode"),
    ],
)
def test_wrong_use_exits_with_2_and_says_why(capsys, args, words):
    envrig.evaluate(env=Corridor, task="1-a", agent="reference", out="run")
    assert main(["export", *args]) == 2
    assert words in " ".join(capsys.readouterr().err.split())
