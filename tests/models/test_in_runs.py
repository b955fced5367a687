"""What a model's refusals, limits, options and prices become in whole runs."""

import json

import pytest
from corridor import Corridor
from duels.players import GOLD, asked_for, fenced, model
from scripted import Scripted, call, error, text

import envrig
from envrig import InputError, RunStopped
from envrig.cli import main
from envrig.diagnosis.analysis import Analysis

SHORT = {"env": Corridor, "max_steps": 2, "concurrency": 1}
FORWARD = call("do", {"text": "forward"}, usage=(1000, 100))
REFUSAL, FILTER = text(None, refusal="No."), error(400, code="content_filter")
CUT_OFF = text(None, reasoning_content="hm", finish="length", usage=(9, 50))


def test_eval_counts_refusals_filters_and_cut_offs_under_their_own_names_also_when_resumed(tmp_path, capsys):
    with Scripted([REFUSAL, FILTER, CUT_OFF, CUT_OFF]) as server:
        command = ["eval", "--agent", server.spec, "--limit", "3", "--max-steps", "2", "--out", str(tmp_path)]
        assert main([*command, "--concurrency", "1", "--model-option", "max_tokens=50"]) == 0
        shown = capsys.readouterr()
        assert main([*command, "--model-option", "max_tokens=50", "--model-option", "stream=false", "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert (result["stops"], result["cut_offs"]) == ({"content_filter": 1, "max_steps": 1, "refusal": 1}, 2)
    for words in ("1 episode stopped as refusal", "1 episode stopped as content_filter", "2 replies were cut off"):
        assert words in shown.out
    assert "cap of 50 tokens" in shown.err


@pytest.mark.slow
@pytest.mark.parametrize("reply", [REFUSAL, FILTER, CUT_OFF], ids=["refusal", "filter", "cut-off"])
@pytest.mark.parametrize("first_steps", [0, 1])
def test_none_of_them_is_diagnosed_as_a_weakness(reply, first_steps, tmp_path):
    def script(body):
        return call("do", {"text": "open blue 0"}) if len(body["messages"]) <= 2 * first_steps else reply

    with Scripted(script) as server:
        result = envrig.evaluate(agent=server.spec, env=Corridor, limit=4, out=tmp_path, keep_episodes=True)
    assert not envrig.diagnose(tmp_path).findings
    causes = Analysis({episode.task: episode for episode in result.played}).causes
    assert [cause.weakness for cause in causes] == ["unexplained"] * 4


def test_rig_counts_refusals():
    with Scripted(lambda _: REFUSAL) as server:
        result = envrig.rig(agent=server.spec, designer="search", limit=1, max_rollouts=8, **SHORT)
    assert result.stops == {"refusal": result.episodes}
    assert result.tasks[0].weakness is None


def test_a_tool_call_that_the_server_cannot_parse_costs_a_step_and_the_episode_goes_on():
    with Scripted([error(500, "error parsing tool call: raw='{]'"), FORWARD]) as server:
        result = envrig.evaluate(agent=server.spec, limit=1, **SHORT)
    assert (result.errors, result.mean_steps) == (0, 2)
    assert "error parsing tool call" in server.requests[1]["messages"][-1]["content"]


@pytest.mark.parametrize(("script", "warned"), [(["Hello.", "Hello."], True), ([FORWARD, "Done.", "Done."], False)])
def test_a_model_that_never_calls_a_tool_may_not_have_been_shown_any(script, warned):
    with Scripted(script) as server:
        result = envrig.evaluate(agent=server.spec, env=Corridor, limit=1)
    assert any("chat template" in warning for warning in result.warnings) == warned


def test_a_price_lets_max_cost_limit_an_unlisted_model_and_covers_what_was_spent_before(tmp_path):
    with Scripted(lambda _: FORWARD) as server:
        options = {"agent": server.spec, "limit": 4, "out": tmp_path, **SHORT}
        with pytest.raises(InputError, match=r"no price is known for scripted@server.*price"):
            envrig.evaluate(**options, max_cost=1)
        with pytest.raises(RunStopped):
            envrig.evaluate(**options, max_tokens=2200)
        with pytest.raises(RunStopped, match="Reached max_cost") as stopped:
            envrig.evaluate(**options, max_cost=0.012, price={"scripted": (2, 10)})
    (row,) = stopped.value.result.spending
    assert row.calls < 8
    assert row.cost == pytest.approx(row.calls * 0.003)


def test_a_misspelt_scope_is_refused_before_any_call():
    with Scripted([]) as server, pytest.raises(InputError, match="agnet:top_p"):
        envrig.evaluate(agent=server.spec, model_options={"agnet:top_p": 1}, **SHORT)


@pytest.mark.slow
@pytest.mark.usefixtures("own_cache")
def test_in_a_duel_options_reach_one_model_or_role():
    options = {"one:reasoning_effort": "none", "author:max_tokens": 900, "solver:max_tokens": 50}
    with Scripted(model()) as server:
        envrig.duel(model=[f"{n}@{server.url}" for n in ("one", "two")], count=1, seeds=1, model_options=options)
    assert {(b["model"], b.get("reasoning_effort")) for b in server.requests} == {("one", "none"), ("two", None)}
    caps = {(asked_for(body), body.get("max_tokens")) for body in server.requests}
    assert caps == {("write", 900), ("countermove", 900), ("play", 50), ("judge", None)}


@pytest.mark.parametrize(
    ("reply", "kind", "words"),
    [(CUT_OFF, "cut_off", "50 tokens"), (REFUSAL, "refusal", "refused"), (FILTER, "content_filter", "filter")],
)
def test_an_author_that_is_cut_off_or_refuses_is_not_booked_as_invalid(reply, kind, words, tmp_path):
    with Scripted([reply]) as server:
        result = envrig.author(model=server.spec, rounds=0, model_options={"max_tokens": 50}, out=tmp_path)
    assert result.first_try_faults == {kind: 1}
    assert words in result.environments[0].faults[0].message


@pytest.mark.slow
@pytest.mark.usefixtures("own_cache")
def test_a_duel_counts_each_solvers_refusals():
    with Scripted(lambda body: REFUSAL if asked_for(body) == "play" else fenced(GOLD)) as server:
        result = envrig.duel(model=server.spec, count=1, seeds=1)
    assert result.stops == {"scripted@server": {"refusal": 2}}
    assert any("2 episodes stopped as refusal" in warning for warning in result.warnings)
