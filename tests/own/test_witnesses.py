import itertools
import json

import pytest
from own.workshop import Workshop, coder, never_retries
from scripted import Scripted, text

import envrig
from envrig import Action, InputError, Observation, Stage
from envrig.api.demonstrations import read_demonstrations
from envrig.cli import main
from envrig.core.errors import StageError
from envrig.core.types import as_data
from envrig.system.imports import load_object

TASK = "refund-cancel-together"
WIN = [Action("write_file", {"path": "app.cfg", "content": "port = 7004"}), Action("submit")]


@pytest.fixture
def hopeless(desk, clerk):
    """Rigs for a clerk that always drops the second request, and so never wins."""
    agent = load_object(clerk("Clerk").removeprefix("py:"))(forgets_the_rest=1.0)
    return lambda **options: envrig.rig(env=desk, agent=agent, task=TASK, **options)


@pytest.fixture
def win(desk, clerk):
    steps = []

    async def recorder(session):
        await load_object(clerk("mended").removeprefix("py:"))(session)
        steps.extend(session.privileged.steps)

    assert envrig.evaluate(env=desk, agent=recorder, task=TASK).success_rate == 1
    return steps


def as_messages(steps):
    yield {"role": "user", "content": "Hello."}
    for number, step in enumerate(steps):
        if step.action.tool == "reply":
            yield {"role": "assistant", "content": step.action.args["text"]}
            yield {"role": "user", "content": step.shown.text}
        else:
            function = {"name": step.action.tool, "arguments": json.dumps(step.action.args)}
            yield {"role": "assistant", "tool_calls": [{"id": str(number), "function": function}]}
            yield {"role": "tool", "tool_call_id": str(number), "content": step.shown.text}


def test_with_no_win_and_no_witness_the_reason_says_what_would_help(hopeless):
    (task,) = hopeless().tasks
    assert task.outcome == "gave_up"
    assert all(words in task.reason for words in ("never won", "prover=", "demos=", "success_at="))


@pytest.mark.slow
def test_a_prover_rescues_such_a_task(hopeless, desk, clerk):
    (harness,) = hopeless(prover=clerk("mended")).harnesses
    assert harness.weakness.name == "stops_early"
    assert envrig.play(harness.witness, harness=harness, env=desk).won


@pytest.mark.parametrize("form", ["actions", "messages"])
@pytest.mark.slow
def test_a_demonstration_rescues_such_a_task(hopeless, desk, win, form, tmp_path):
    body = [as_data(step.action) for step in win] if form == "actions" else list(as_messages(win))
    (tmp_path / "demos.jsonl").write_text(json.dumps({"task": TASK, form: body}))
    (harness,) = hopeless(demos=tmp_path / "demos.jsonl").harnesses
    assert envrig.play(harness.witness, harness=harness, env=desk).won


@pytest.mark.slow
def test_a_demonstration_that_loses_proves_nothing_and_the_reason_says_so(hopeless, win, tmp_path):
    (tmp_path / "demos.json").write_text(json.dumps({"task": TASK, "actions": [as_data(s.action) for s in win]}))
    (task,) = hopeless(demos=tmp_path / "demos.json", task_seed=1).tasks
    assert task.outcome == "gave_up"
    assert "demonstration did not win: " in task.reason
    assert "task_seed=" in task.reason


def test_demonstrations_read_the_same_however_they_are_saved(tmp_path):
    rows = [{"task": "port", "actions": list(map(as_data, WIN))}, {"Task_ID": 7, "Actions": ["look"]}]
    forms = {
        "lines.jsonl": "\ufeff" + "\r\n\r\n".join(map(json.dumps, rows)),
        "list.json": json.dumps(rows, indent=2),
    }
    for name, content in forms.items():
        (tmp_path / name).write_bytes(content.encode())
    for path in (*map(tmp_path.joinpath, forms), tmp_path):
        assert read_demonstrations(path) == {"port": [WIN], "7": [[Action("do", {"text": "look"})]]}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"task": "port", "actions": []}', "holds no actions"),
        ('[{"tool": "submit"}]', "does not say for which task"),
        ('{"task": "port", "actions": ["a"]}\n{"actions": ["a"]}', "demos.json:2 has no task"),
        ('[{"task": "port", "actions": "submit"}]', "item 1 has no list of actions"),
        ('{"task": "port", "actions": [3]}', "demos.json:1: an action is"),
        ('{"task": "other", "actions": ["a"]}', "it has 'other', and they are like 'port'"),
        ("{", "not JSON"),
    ],
)
def test_a_wrong_demonstration_file_is_refused_with_the_place(content, message, tmp_path):
    (tmp_path / "demos.json").write_text(content)
    with pytest.raises(InputError, match=message):
        envrig.rig(env=Workshop, agent=never_retries, demos=tmp_path / "demos.json")


@pytest.mark.slow
def test_a_run_as_demonstrations_is_refused_with_an_export_that_works(hopeless, desk, clerk, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    envrig.evaluate(env=desk, agent=clerk("mended"), task=TASK, out="good")
    with pytest.raises(InputError, match="is a run") as refusal:
        hopeless(demos="good")
    assert main(str(refusal.value).split("`")[1].split()[1:]) == 0
    assert len(hopeless(demos="wins.jsonl").harnesses) == 1


@pytest.mark.slow
def test_a_pass_mark_travels_in_the_harness_to_its_witness_and_to_eval(desk, clerk):
    agent = load_object(clerk("Clerk").removeprefix("py:"))(gives_up=1.0, forgets_the_rest=1.0)
    (harness,) = envrig.rig(env=desk, agent=agent, task=TASK, success_at=0.5).harnesses
    assert (harness.success_at, harness.measured.before.rate) == (0.5, 1)
    assert envrig.play(harness.witness, harness=harness, env=desk).verdict == envrig.Verdict(True, 0.5)
    assert envrig.check(harness, env=desk).ok
    result = envrig.evaluate(env=desk, agent=agent, harness=harness, rollouts=20)
    assert 0 < result.success_rate < 1
    assert result.success_rate / 2 <= result.mean_score < 0.5


@pytest.mark.slow
def test_with_the_score_as_metric_the_band_is_about_the_mean_score(desk, clerk):
    options = {"env": desk, "agent": clerk("drops_second")}
    result = envrig.rig(**options, task=TASK, metric="score", band=(0.7, 0.9), max_rollouts=150)
    (harness,) = result.harnesses
    assert harness.measured.metric == "score"
    assert 0.5 <= harness.measured.before.rate < 0.7
    fresh = envrig.evaluate(**options, harness=harness, rollouts=40, seed=1)
    assert 0.7 <= fresh.mean_score <= 0.9
    assert fresh.success_rate < fresh.mean_score


class Clocked(Workshop):
    """Claims to be deterministic, but every answer shows a counter that is never reset."""

    calls = itertools.count()

    def step(self, action):
        answer = super().step(action)
        return Observation(f"{answer.text} (call {next(self.calls)})", refused=answer.refused, done=answer.done)


def test_a_wrong_claim_of_determinism_gets_the_first_difference_before_any_episode():
    async def unused(session):
        pytest.fail("an episode was played")

    with pytest.raises(InputError, match=r"(?s)first difference.*call \d+.*call \d+.*deterministic = False"):
        envrig.rig(env=Clocked, agent=unused)


def test_a_stage_in_a_world_that_varies_is_checked_on_every_reset_and_gets_further_tries():
    class Moody(Workshop):
        deterministic = False
        refusals = 0

        def step(self, action):
            self.refusals -= 1
            return Observation("Busy.", refused=True) if self.refusals >= 0 else super().step(action)

    stage = Stage(world := Moody(), WIN[:1])
    world.refusals = 2
    stage.reset("port", 0)
    assert world.files["app.cfg"] == "port = 7004"
    world.refusals = 100
    with pytest.raises(StageError, match="Busy"):
        stage.reset("port", 0)


def test_a_harness_that_was_never_won_live_gets_no_live_certificate():
    class Live(Clocked):
        deterministic = False

    (harness,) = envrig.rig(env=Live, agent=coder(tests=False, tries=1), task="port").harnesses
    assert harness.certificate.kind == "live"
    (fault,) = envrig.check(harness.model_copy(update={"certificate": None}), env=Live).faults
    assert fault.kind == "unsolved"


@pytest.mark.slow
def test_a_model_customer_makes_the_certificate_live_and_counts_in_the_cost(desk, clerk, tmp_path, capsys):
    calls = itertools.count()

    def customer(request):
        line = request["messages"][0]["content"].rpartition("as it is: ")[2]
        return text(f"{('Well.', 'Right.', 'I see.')[next(calls) % 3]} {line}", usage=(40, 8))

    with Scripted(customer) as server:
        env = ["--env", desk, "-o", "customer_model=customer", "-o", f"customer_url={server.url}"]
        assert main(["rig", *env, "--agent", clerk("no_retry"), "--task", TASK, "--out", str(tmp_path), "--json"]) == 0
        result, paid = json.loads(capsys.readouterr().out), len(server.requests)
        assert main(["check", str(tmp_path), *env]) == 0
    assert "weaker" in capsys.readouterr().out
    assert envrig.load_harness(result["tasks"][0]["harness"]).certificate.kind == "live"
    (row,) = result["spending"]
    assert (row["role"], row["calls"], row["input_tokens"]) == ("environment", paid, 40 * paid)


def test_a_harness_file_cannot_point_the_environment_at_a_server(desk):
    with Scripted([]) as server:
        options = {"customer_model": "customer", "customer_url": server.url}
        with pytest.raises(InputError, match="'customer_url' to an address"):
            envrig.check(envrig.Harness(env="Desk", task=TASK, options=options), env=desk)
    assert server.requests == []
