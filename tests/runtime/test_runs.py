import asyncio
import sqlite3
from contextlib import closing

import pytest
from corridor import Corridor, careless
from scripted import Scripted, call, error

import envrig
from envrig.core.rates import clustered, wilson
from envrig.runtime.codec import decode, encode
from envrig.runtime.store import Store


def falls(body):
    return call("do", {"text": "open red 0"}) | {"usage": {"prompt_tokens": 90, "completion_tokens": 10}}


def test_a_stored_episode_is_the_episode_that_was_played():
    components = [
        {"stage": {"actions": [{"tool": "combine", "args": {"i": 0, "j": 1, "op": "add"}}]}},
        {"contract": {"kit": "fail_first_try"}},
        {"contract": {"kit": "thin_choices"}},
    ]
    harness = envrig.Harness.model_validate({"env": "toy24", "task": "3-3-7-7", "components": components})
    reset = envrig.Action("reset")
    episode = envrig.play([reset, reset, "no such tool \ud800", envrig.Action("stop")], harness=harness)
    assert [step.blocked for step in episode.steps] == [True, False, False, True]
    assert decode(encode(episode)) == episode


def test_a_finished_run_plays_nothing_again(tmp_path):
    with Scripted(falls) as server:
        first = envrig.evaluate(env=Corridor, agent=server.spec, limit=3, rollouts=2, out=tmp_path)
    with Scripted([]) as moved:
        assert (
            envrig.evaluate(env=Corridor, agent=moved.spec, limit=3, rollouts=2, out=tmp_path, concurrency=1) == first
        )
    (spent,) = first.spending
    assert (spent.role, spent.calls, spent.input_tokens, spent.output_tokens, spent.cost) == ("agent", 6, 540, 60, None)


def test_other_settings_are_refused_with_the_difference(tmp_path):
    envrig.evaluate(env=Corridor, agent="random", limit=3, out=tmp_path)
    with pytest.raises(envrig.InputError, match=r"seed: was 0, now 1\n  tasks: was 3, now 4; 8-d differs"):
        envrig.evaluate(env=Corridor, agent="random", limit=4, seed=1, out=tmp_path)


def test_an_outage_stays_out_of_the_rates_and_is_retried_on_resume(tmp_path):
    options = {"env": Corridor, "limit": 4, "concurrency": 1, "out": tmp_path, "model_options": {"max_retries": 0}}
    with Scripted([falls({}), error(500), falls({}), error(502)]) as server:
        result = envrig.evaluate(agent=server.spec, **options)
    assert (result.episodes, result.errors, result.tasks[1].success_rate) == (2, 2, None)
    with Scripted(falls) as server:
        result = envrig.evaluate(agent=server.spec, **options)
    assert (result.episodes, result.errors, len(server.requests)) == (4, 0, 2)


def test_a_lasting_fault_stops_the_run_early():
    async def broken(session):
        raise ConnectionError("down")

    with pytest.raises(envrig.RunStopped, match="in a row") as stop:
        envrig.evaluate(env=Corridor, agent=broken, rollouts=100)
    assert stop.value.result.errors < 50


def test_a_token_limit_stops_the_run_close_to_it_and_a_higher_one_resumes(tmp_path):
    options = {"env": Corridor, "agent": None, "rollouts": 3, "out": tmp_path}
    with Scripted(falls) as server:
        with pytest.raises(envrig.RunStopped, match="max_tokens=950") as stop:
            envrig.evaluate(**options | {"agent": server.spec}, max_tokens=950)
        assert len(server.requests) == stop.value.result.episodes == 10
        assert envrig.evaluate(**options | {"agent": server.spec}, max_tokens=10_000).episodes == 36
        assert len(server.requests) == 36


def test_a_limit_that_an_agent_escapes_by_reporting_nothing_is_warned_of():
    async def reporting(session):
        session.report_tokens("mine", 1, 1)
        await careless(session)

    (warning,) = envrig.evaluate(env=Corridor, agent=careless, limit=2, max_tokens=100).warnings
    assert "report_tokens" in warning
    assert not envrig.evaluate(env=Corridor, agent=reporting, limit=2, max_tokens=100).warnings


def test_a_cost_limit_is_refused_where_no_price_is_known():
    with Scripted([]) as server, pytest.raises(envrig.InputError, match="no price is known"):
        envrig.evaluate(env=Corridor, agent=server.spec, max_cost=1)


def test_a_cost_limit_counts_the_money_that_an_agent_reports():
    async def pays(session):
        session.report_tokens("gpt-4o-mini", 1_000_000, 0)

    with pytest.raises(envrig.RunStopped, match="max_cost=") as stop:
        envrig.evaluate(env=Corridor, agent=pays, max_cost=0.5)
    (spent,) = stop.value.result.spending
    assert spent.cost - spent.cost / spent.calls < 0.5 <= spent.cost


@pytest.mark.slow
def test_a_rig_run_stopped_by_its_budget_resumes_to_the_unbroken_result(tmp_path):
    played = []

    async def counted(session):
        played.append(session.seed)
        session.report_tokens("mine", 9, 1)
        await careless(session)

    options = {"env": Corridor, "agent": counted, "limit": 6}
    unbroken = envrig.rig(**options)
    played.clear()
    for limit in (200, 900, 1300):
        with pytest.raises(envrig.RunStopped):
            envrig.rig(**options, out=tmp_path, max_tokens=limit)
    resumed = envrig.rig(**options, out=tmp_path)
    assert (resumed.harnesses, resumed.spending) == (unbroken.harnesses, unbroken.spending)
    assert len(played) == len(set(played)) == unbroken.episodes


def test_keys_and_addresses_reach_no_file(tmp_path, monkeypatch):
    monkeypatch.setenv("ENVRIG_API_KEY", "sk-hush-1")

    class Remote(Corridor):
        def __init__(self, api_key, url, size):
            pass

    options = {"api_key": "sk-hush-2", "url": "https://me:sk-hush-3@example.invalid", "size": 7}
    with Scripted(lambda body: error(500, "bad key sk-hush-1")) as server:
        faulty = {"agent": server.spec, "model_options": {"max_retries": 0}}
        assert envrig.evaluate(env=Remote, options=options, limit=1, out=tmp_path / "a", **faulty).errors == 1
    (harness,) = envrig.rig(env=Remote, options=options, agent=careless, limit=1, out=tmp_path / "b").harnesses
    assert harness.options == {"size": 7}
    assert not [path for path in tmp_path.rglob("*.*") if b"sk-hush" in path.read_bytes()]


def test_an_environment_that_fails_to_close_loses_no_result():
    class Sticky(Corridor):
        def close(self):
            raise OSError("busy")

    with pytest.warns(UserWarning, match="busy"):
        assert envrig.evaluate(env=Sticky, agent="reference", limit=2).success_rate == 1


def test_a_run_in_use_is_refused(tmp_path):
    with closing(Store.begin(tmp_path, {})), pytest.raises(envrig.RunStopped, match="in use"):
        envrig.evaluate(env=Corridor, agent="idle", out=tmp_path)


def test_a_run_of_a_later_format_or_a_foreign_file_is_refused_untouched(tmp_path):
    envrig.evaluate(env=Corridor, agent="idle", out=tmp_path)
    with closing(sqlite3.connect(tmp_path / "run.sqlite")) as db:
        db.execute("PRAGMA user_version = 99")
    with pytest.raises(envrig.InputError, match="Upgrade envrig"):
        envrig.evaluate(env=Corridor, agent="idle", out=tmp_path)
    (tmp_path / "run.sqlite").write_text("my notes")
    with pytest.raises(envrig.InputError, match=r"run\.sqlite"):
        envrig.evaluate(env=Corridor, agent="idle", out=tmp_path)
    assert (tmp_path / "run.sqlite").read_text() == "my notes"


def test_episodes_run_side_by_side_up_to_the_concurrency():
    at_once, most = set(), []

    async def waits(session):
        at_once.add(session)
        await asyncio.sleep(0.01)
        most.append(len(at_once))
        at_once.remove(session)

    envrig.evaluate(env=Corridor, agent=waits, concurrency=5)
    assert max(most) == 5


def test_an_interval_over_tasks_does_not_count_alike_episodes_as_independent():
    assert wilson(50, 100) == pytest.approx((0.4038, 0.5962), abs=1e-4)
    assert clustered([(5, 10)] * 10) == pytest.approx(wilson(50, 100))
    assert clustered([(10, 10), (0, 10)] * 5) == pytest.approx(wilson(5, 10))


def test_a_question_that_two_tasks_ask_at_once_is_paid_for_once():
    with Scripted(lambda body: "No draft.") as server:
        envrig.rig(env=Corridor, agent="reference", designer=server.spec, task=["2-a", "2-b"], rounds=1)
    assert len(server.requests) == 1
