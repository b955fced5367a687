import json
import re
from dataclasses import replace
from itertools import groupby

import pytest
from scripted import Scripted, error
from train.skills.lockers import MOVES, Lockers, reader, record, skills, writer

import envrig
from envrig.cli import main
from envrig.design.brief import Draft
from envrig.design.components import kit
from envrig.train.skills.folder import read_bank, write_bank
from envrig.train.skills.skill import Skill

SMALL = {"env": Lockers, "agent": reader, "seeds": 1, "steps": 300, "checkpoints": 1}


def evolved(script=writer, **options):
    with Scripted(script) as server:
        return envrig.evolve(**{**SMALL, "inducer": server.spec, **options}), server.requests


def watching(sessions):
    async def agent(session):
        sessions.append(session)
        await reader(session)

    return agent


def training_steps(sessions):
    return sum(len(session.privileged.steps) for session in sessions if "train" in session.privileged.task)


@pytest.fixture(scope="module")
def experiment(tmp_path_factory):
    return evolved(seeds=2, checkpoints=2, out=tmp_path_factory.mktemp("run"))


@pytest.mark.slow
def test_both_arms_learn_from_their_own_episodes_within_equal_budgets(experiment):
    result, _ = experiment
    rates = {arm: splits["test"].success_rate for arm, splits in result.arms.items()}
    assert result.method == "skills"
    assert rates["none"] < 0.3 < 0.5 < min(rates["original"], rates["rigged"])
    for arm in ("original", "rigged"):
        assert 300 - Lockers.max_steps < result.spent[arm].agent_steps <= 300
    assert result.spent["original"].search_steps == 0 < result.spent["rigged"].search_steps


def test_the_saved_bank_is_the_one_that_was_examined(experiment):
    result, _ = experiment
    again = envrig.evaluate(env=Lockers, agent=reader, split="test", skills=result.learned["original"][0])
    assert (again.success_rate, again.warnings) == (1, ())


def test_the_inducer_sees_only_what_the_agent_saw_of_training_tasks(experiment):
    _, requests = experiment
    assert len({request["messages"][0]["content"] for request in requests}) == 1
    line = r"|An episode that was (won|lost)( with a score of 0.50)?\."
    line += r'|Goal: ".*"|First: "Locker \w+-train.*"|"\w+" -> ".*"|New goal: ".*"'
    line += r'|(\(given\) )?"\w+" -> (".*"|(".*" )?\(harness: ".*"\))'
    assert not [text for request in requests for text in record(request).split("\n") if not re.fullmatch(line, text)]


@pytest.mark.slow
def test_every_step_while_rigging_is_counted_and_later_batches_meet_the_current_skills(tmp_path):
    write_bank(tmp_path, [Skill("Start", "Always.", "Stay calm.")])
    sessions = []
    result, _ = evolved(agent=watching(sessions), skills=tmp_path, concurrency=1, components=["stage"], checkpoints=4)
    training = [session for session in sessions if "train" in session.privileged.task]
    staged = [session for session in training if session.privileged.staged]
    assert sum(len(session.privileged.staged) for session in staged) == result.spent["rigged"].replay_steps > 0
    spent = [result.spent[arm].agent_steps for arm in ("original", "rigged")]
    # An episode that is the same in both arms is played once, and counts in each.
    assert max(spent) < training_steps(sessions) <= sum(spent)
    assert (len(training[0].skills), len(training[-1].skills) > 1) == (1, True)


def test_held_out_episodes_have_the_same_seeds_in_every_arm():
    sessions, calls = [], iter(range(1000))
    evolved(lambda _: skills((f"Idea {next(calls)}", "x", "y")), agent=watching(sessions), seeds=2, steps=60)
    seeds = [session.seed for session in sessions if session.privileged.task == "brass-test-0"]
    # Two arms that end with the same skills share their held-out episodes.
    assert [len(list(same)) >= 2 for _, same in groupby(seeds)] == [True, True]


@pytest.mark.slow
def test_a_stopped_run_resumes_to_the_same_result_and_pays_for_nothing_twice(tmp_path):
    whole, calls = evolved(checkpoints=2, concurrency=1)
    paid, limit = 0, 0
    while True:
        with Scripted(writer) as server:
            try:
                limit += 1000
                result = envrig.evolve(
                    **{**SMALL, "checkpoints": 2}, inducer=server.spec, out=tmp_path, max_tokens=limit
                )
                break
            except envrig.RunStopped:
                continue
            finally:
                paid += len(server.requests)
    assert limit > 2000
    (warning,) = result.warnings
    assert "reported no tokens" in warning
    assert (replace(result, learned={}, run=None, warnings=()), paid) == (whole, len(calls))


def test_an_outage_of_the_inducer_stops_the_run():
    with pytest.raises(envrig.RunStopped, match="HTTP 503"):
        evolved(lambda _: error(503), model_options={"max_retries": 0})


def test_an_inducer_that_talks_nonsense_is_warned_of_and_changes_nothing():
    result, _ = evolved(lambda _: "no idea", steps=50)
    assert "no usable skills" in result.warnings[0]
    assert result.arms["original"] == result.arms["none"]


@pytest.mark.slow
def test_the_check_keeps_what_helps_and_its_steps_are_in_the_budget(tmp_path):
    def mixed(body):
        metal = re.search(r"Open the (\w+)", record(body))[1]
        first, last = ("oil", "pull") if metal == "brass" else ("tap", "turn")
        helpful = f"{metal} at 0: {first}; {metal} at 1: {'turn' if metal == 'brass' else 'oil'}; {metal} at 2: {last}"
        return skills(("Harmful", "d", f"{metal} at 0: {last}"), ("Idle", "d", "Hum."), (f"Good {metal}", "d", helpful))

    def titles(result):
        return {skill.title.split()[0] for skill in read_bank(tmp_path / result.learned["original"][0])}

    sessions = []
    checked, _ = evolved(mixed, agent=watching(sessions), check_skills=3, out=tmp_path / "checked")
    unchecked, _ = evolved(mixed, out=tmp_path / "unchecked")
    assert (titles(checked), titles(unchecked)) == ({"Good"}, {"Good", "Harmful", "Idle"})
    spent = [checked.spent[arm].agent_steps for arm in ("original", "rigged")]
    assert training_steps(sessions) <= sum(spent)
    assert max(spent) <= 300


@pytest.mark.slow
def test_without_solutions_the_environments_own_is_never_asked_for():
    sessions, asked = [], []

    class Watched(Lockers):
        def solution(self):
            asked.extend(sessions[:1])  # the reset test comes before any episode
            return super().solution()

    for solutions in (False, True):
        sessions.clear()
        result, _ = evolved(env=Watched, agent=watching(sessions), solutions=solutions, components="contract")
        assert (bool(asked), result.spent["rigged"].search_steps > 0) == (solutions, True)


@pytest.mark.slow
def test_without_rerigging_a_task_is_rigged_once():
    def search_steps(**options):
        return evolved(lambda _: skills(), limit=1, **options)[0].spent["rigged"].search_steps

    assert 0 < search_steps(rerig=False, steps=200) == search_steps(rerig=False, steps=400) < search_steps(steps=400)


def test_a_model_is_its_own_inducer_on_the_command_line(tmp_path, capsys):
    def model(body):
        if "You study" in body["messages"][0]["content"]:
            return skills(("Look", "Always.", "Look around."))
        return "<action>look</action>"

    with Scripted(model) as server:
        sizes = "--seeds 1 --steps 12 --checkpoints 1 --max-steps 2 --limit 2 --held-out-sample 1"
        command = f"evolve --agent {server.spec} --action-format text --designer search {sizes} --json".split()
        assert main([*command, "--dry-run"]) == 0
        assert ([role["role"] for role in json.loads(capsys.readouterr().out)["roles"]], server.requests) == (
            ["agent", "inducer"],
            [],
        )
        assert main([*command, "--out", str(tmp_path)]) == 0
    result = json.loads(capsys.readouterr().out)
    assert [row["role"] for row in result["spending"]] == ["agent", "inducer"]
    assert any("Look around." in request["messages"][0]["content"] for request in server.requests)


@pytest.mark.slow
def test_a_model_as_designer_is_counted_apart():
    class Threaded(Lockers):
        runs_in = "thread"

    with Scripted(lambda _: "no draft", name="designer") as designer:
        result, _ = evolved(lambda _: skills(), env=Threaded, designer=designer.spec, steps=120, checkpoints=3)
    calls = {row.role: row.calls for row in result.spending}
    assert calls["designer"] == len(designer.requests) > 0
    assert result.arms["rigged"] == result.arms["none"]


def test_a_hint_reaches_the_agent_and_the_inducer_is_told_that_the_harness_wrote_it():
    class Hinting:
        async def write(self, brief):
            return Draft((kit("hint", text="Psst: oil it.", share={"easy": 1, "hard": 0}),), "")

    async def agent(session):
        hinted.append("Psst" in session.observation.text)
        for move in ("oil", "turn", "pull") if hinted[-1] else ["tap"] * 8:
            await session.step(move)

    hinted = []
    _, requests = evolved(lambda _: skills(), agent=agent, designer=Hinting, limit=1, steps=120)
    assert any(hinted)
    assert any("was won" in record(request) for request in requests)
    mentions = [line for request in requests for line in record(request).split("\n") if "Psst" in line]
    assert set(mentions) == {'First: "Locker brass-train-0." (harness: "Psst: oil it.")'}


async def silent(session):
    pass


async def broken(session):
    await session.step(MOVES[0])
    raise ValueError("my bug")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"inducer": None}, "Give inducer='MODEL'"),
        ({"steps": 7}, "at least 8"),
        ({"steps": 30, "check_skills": 1}, "at least 40"),
        ({"learning_rate": 1}, "for the learner"),
        ({"agent": "learner"}, "inducer= is for a model"),
        ({"agent": "random"}, "cannot learn"),
        ({"agent": silent}, "took no step"),
    ],
)
def test_an_experiment_that_could_not_work_is_refused(options, message):
    with pytest.raises(envrig.InputError, match=message):
        evolved([], **options)


def test_an_agent_that_always_breaks_stops_the_run():
    with pytest.raises(envrig.RunStopped, match="my bug"):
        evolved([], agent=broken, limit=1, held_out_sample=1)


def test_skills_from_held_out_tasks_are_refused(tmp_path):
    write_bank(tmp_path, [Skill("a", "b", "c", tasks=("brass-test-1",))])
    with pytest.raises(envrig.InputError, match="brass-test-1"):
        evolved([], skills=tmp_path)
