import json
import shutil
from pathlib import Path

import pytest
from corridor import Corridor, careless
from served import play, serving

import envrig
from envrig import Harness
from envrig.cli import main

CORRIDOR = {"env": Corridor, "agent": careless}


@pytest.fixture(scope="module")
def played(tmp_path_factory):
    out = tmp_path_factory.mktemp("run")
    return out, envrig.evaluate(**CORRIDOR, task=["2-a", "3-b"], rollouts=15, out=out)


def test_a_run_ends_with_a_report_of_its_own_figures(played, data_of):
    out, result = played
    overall = data_of(out)["overall"]
    assert 0 < result.success_rate < 1
    assert (overall["rate"], overall["rollouts"]) == (pytest.approx(result.success_rate), 30)
    assert overall["interval"] == pytest.approx(result.interval, abs=1e-3)


def test_a_small_viewer_still_holds_wins_and_losses_of_each_task_and_says_what_is_missing(played, data_of):
    out, _ = played
    envrig.write_report(out, episodes=14)
    data = data_of(out)
    assert len({(episode["task"], episode["result"]) for episode in data["episodes"]}) == 4
    assert "14 of 30 episodes" in data["left_out"][0]


def test_the_command_prints_the_path_and_refuses_what_is_no_run(played, tmp_path, capsys):
    out, _ = played
    assert main(["report", str(out), "--json"]) == 0
    assert json.loads(capsys.readouterr().out) == {"report": str(out / "report.html")}
    assert main(["report", str(out), "--task", "9-z"]) == 2
    assert "no episode of --task 9-z" in capsys.readouterr().err
    assert main(["report", str(tmp_path)]) == 2
    assert "this is no run" in capsys.readouterr().err


def test_a_run_in_progress_is_reported_as_far_as_it_has_come(tmp_path, data_of):
    seen = []

    async def reporting(session):
        envrig.write_report(tmp_path)
        seen.append(data_of(tmp_path)["progress"])
        await careless(session)

    envrig.evaluate(env=Corridor, agent=reporting, task="2-a", rollouts=3, concurrency=1, out=tmp_path)
    assert seen == [[done, 3, "episodes"] for done in range(3)]


def test_errors_are_listed_and_stay_out_of_the_rate(tmp_path, data_of):
    class Flooded(Corridor):
        def step(self, action):
            if self.rooms == 3:
                raise OSError("the cellar is flooded")
            return super().step(action)

    envrig.evaluate(env=Flooded, agent="reference", task=["2-a", "3-b"], rollouts=2, out=tmp_path)
    data = data_of(tmp_path)
    assert (data["overall"]["rate"], data["overall"]["rollouts"]) == (1, 2)
    assert [("flooded" in message, times) for message, times in data["cost"]["errors"]] == [(True, 2)]


@pytest.mark.parametrize("secret", [False, True])
def test_a_secret_solution_stays_out_of_the_page(secret, tmp_path):
    class Vault(Corridor):
        secret_solution = secret

        def solution(self):
            return ["the combination"] * 3

    envrig.evaluate(env=Vault, agent="reference", task="2-a", out=tmp_path)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert ("the combination" in page, "are not shown" in page) == (not secret, secret)


@pytest.mark.slow
@pytest.mark.parametrize("secret", [False, True])
def test_the_diagnosis_does_not_quote_a_secret_solution_that_the_prover_found(secret, tmp_path):
    class Vault(Corridor):
        secret_solution = secret

        def _doors(self):
            return []

        def step(self, action):
            self.at = self.rooms * (action.args["text"] == "dial combination")
            return envrig.Observation("Click.", done=True)

        def solution(self):
            return None

    async def guesser(session):
        await session.step("dial anything")

    async def prover(session):
        await session.step("dial combination")

    envrig.rig(env=Vault, agent=guesser, prover=prover, task="2-a", max_rollouts=20, rounds=1, out=tmp_path)
    assert ("dial combination" in (tmp_path / "report.html").read_text(encoding="utf-8")) is not secret


@pytest.mark.slow
def test_an_episode_that_two_arms_both_played_is_evidence_once(tmp_path, data_of):
    options = {"seeds": 1, "steps": 200, "checkpoints": 1, "sample": 2, "held_out_sample": 2, "out": tmp_path}
    envrig.evolve(arms=["rigged"], **options)
    alone = data_of(tmp_path)["diagnosis"]["episodes"]
    envrig.evolve(arms=["rigged", "untargeted"], **options)
    data = data_of(tmp_path)
    assert 0 < alone <= data["diagnosis"]["episodes"] < len(data["episodes"])


def test_the_task_asked_for_comes_before_those_that_weaknesses_cite(played, data_of):
    out, _ = played
    for task in "2-a", "3-b":
        envrig.write_report(out, task=task, episodes=4)
        assert {episode["task"] for episode in data_of(out)["episodes"]} == {task}


def test_a_harness_is_compared_with_the_bare_task_of_its_own_seed(tmp_path, data_of):
    stage = [{"stage": {"actions": ["open blue 0"]}}]
    staged = [Harness(env="Corridor", task="2-a", seed=seed, components=stage) for seed in (0, 1)]
    envrig.evaluate(**CORRIDOR, harness=[Harness(env="Corridor", task="2-a"), *staged], out=tmp_path)
    assert sorted(row["before"] is None for row in data_of(tmp_path)["tasks"] if "after" in row) == [False, True]


def test_moving_on_to_a_staged_leg_is_no_rewritten_action(tmp_path, data_of):
    leg = {"task": "2-b", "components": [{"stage": {"actions": ["open blue 0"]}}]}
    harness = Harness(env="Corridor", task="2-a", components=[{"chain": {"then": [leg]}}])
    with serving(env=Corridor, harness=harness, out=tmp_path) as url:
        play(url, [{"tool": "envrig_finish"}, "open green 1"])
    (episode,) = data_of(tmp_path)["episodes"]  # a server, too, ends by writing its report
    assert [step[5] for step in episode["steps"]] == [["next_task", "followed"], []]


def test_a_report_that_cannot_be_written_costs_no_result(tmp_path):
    (tmp_path / "report.html").mkdir()
    assert envrig.evaluate(**CORRIDOR, task="2-a", out=tmp_path).episodes == 1


@pytest.mark.parametrize(("run", "rate"), [("v1/rig", "after"), ("v1/evolve", "rigged"), ("v2/evolve", "none")])
def test_runs_of_earlier_releases_get_a_report(run, rate, tmp_path, data_of):
    out = Path(shutil.copytree(Path(__file__).parents[1] / "formats" / run, tmp_path / "run"))
    envrig.write_report(out)
    assert data_of(out)["tasks"][0][rate]["rollouts"] > 0
