import pytest
from own.workshop import Workshop, careless, coder, mended, never_retries, never_tests

import envrig
from envrig import Action, Observation, tool
from envrig.system.imports import load_object


def fresh_rate(env, agent, harness, rollouts):
    return envrig.evaluate(env=env, agent=agent, harness=harness, rollouts=rollouts, seed=1000).success_rate


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "weakness"),
    [("no_retry", "no_retry"), ("skips_check", "skipped_prerequisite"), ("drops_second", "stops_early")],
)
def test_the_desk_is_rigged_for_each_planted_weakness_and_mending_it_pays(desk, clerk, name, weakness):
    (harness,) = envrig.rig(env=desk, agent=clerk(name), limit=1, max_rollouts=50).harnesses
    assert harness.weakness.name == weakness
    assert envrig.check(harness, env=desk).ok
    rate = fresh_rate(desk, clerk(name), harness, 150)
    assert 0.3 <= rate <= 0.7
    assert fresh_rate(desk, clerk("mended"), harness, 50) >= rate + 0.3


def test_the_desk_keeps_the_interface(desk):
    envrig.check_env(desk)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("agent", "focus", "weakness"),
    [
        (never_tests, None, "unchecked_finish"),
        (never_retries, None, "no_retry"),
        (careless, "submits without running tests", "unchecked_finish"),
        (coder(tests=False, tries=1), "no_retry", "no_retry"),
    ],
)
def test_probing_finds_a_weakness_that_the_bare_task_hardly_shows(agent, focus, weakness):
    (harness,) = envrig.rig(env=Workshop, agent=agent, limit=1, focus=focus, max_rollouts=80).harnesses
    assert harness.measured.before.rate >= 0.8
    assert harness.weakness.name == weakness
    rate = fresh_rate(Workshop, agent, harness, 100)
    assert 0.3 <= rate <= 0.7
    assert fresh_rate(Workshop, mended, harness, 30) >= rate + 0.3


@pytest.mark.slow
def test_an_agent_with_nothing_to_find_is_given_no_harness():
    result = envrig.rig(env=Workshop, agent=mended, limit=1)
    assert [task.outcome for task in result.tasks] == ["gave_up"]


def test_a_check_that_nobody_has_played_gets_its_arguments_from_other_calls():
    class Reviewed(Workshop):
        @tool
        def review(self, path: str, content: str):
            return "ok" if self.files.get(path) == content else Observation("Stale.", refused=True)

    win = [Action("write_file", {"path": "app.cfg", "content": "port = 7004"}), Action("submit")]
    guard = {"contract": {"kit": "require_before", "params": {"action": "^submit", "first": "^review"}}}
    checked = envrig.check(envrig.Harness(env="Reviewed", task="port", components=[guard], witness=win), env=Reviewed)
    assert Action("review", win[0].args) in checked.witness


@pytest.mark.slow
def test_a_rare_lapse_is_drawn_out_by_a_chain_even_with_no_other_task(desk, clerk):
    agent = load_object(clerk("Clerk").removeprefix("py:"))(forgets_the_rest=0.15)
    (harness,) = envrig.rig(env=desk, agent=agent, limit=1, max_rollouts=100).harnesses
    assert harness.components[0].chain
    assert harness.weakness.name == "stops_early"
