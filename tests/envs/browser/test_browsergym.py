import json
import re
import threading
from contextlib import closing

import pytest
from docs_examples import ROOT, commands
from envs.browser.pages import bid, use
from scripted import Scripted, call

import envrig
from envrig import InputError
from envrig.cli import main
from envrig.envs.browser import BrowserGym

pytest.importorskip("browsergym.miniwob")
pytestmark = pytest.mark.slow
EVAL, CHECK, RIG = commands("docs/guides/benchmarks.md#BrowserGym")


def clicker(request):
    """Clicks the button that the goal names, once."""
    if any(message["role"] == "assistant" for message in request["messages"]):
        return "I am done."
    shown = request["messages"][-1]["content"]
    name = re.search(r'Click on the "(.*?)" button', shown)[1]
    return call("click", {"bid": re.search(rf"\[(\d+)\] button '{name}'", shown)[1]})


def printed(capsys, command, model="", *more):
    assert main([*(model if word == "MODEL" else word for word in command), *more, "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def test_it_conforms():
    envrig.check_env("browsergym:miniwob.click-button", tasks=["miniwob.click-button/0"])


def test_the_example_is_certified(capsys, monkeypatch):
    monkeypatch.chdir(ROOT)
    assert printed(capsys, CHECK)["ok"]


def test_episodes_run_side_by_side_and_leave_nothing_behind(temporary, capsys, tmp_path):
    together = threading.Barrier(3, timeout=300)

    def patient(request):
        """Answers only once three pages are open."""
        together.wait()
        return clicker(request)

    with Scripted(patient) as model:
        result = printed(capsys, EVAL, model.spec, "--out", str(tmp_path))
    assert (result["episodes"], result["errors"], result["success_rate"]) == (3, 0, 1)
    assert len({request["messages"][-1]["content"] for request in model.requests}) == 3


def test_a_scripted_model_is_rigged(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    flaky = {"contract": {"kit": "fail_first_try", "params": {"pattern": "click"}}}
    draft = json.dumps({"weakness": "no_retry", "components": [flaky]})
    small = "--rule paper --max-steps 2 --concurrency 1 --band 0.1 0.7"
    with Scripted(clicker) as agent, Scripted(lambda _: draft) as designer:
        (task,) = printed(capsys, RIG, agent.spec, "--designer", designer.spec, *small.split())["tasks"]
    assert (task["outcome"], task["before"]) == ("rigged", 1), task


def test_arguments_stay_data_and_an_animation_is_waited_for():
    with closing(BrowserGym("miniwob")) as env:
        seen = env.reset("miniwob.login-user/0", 0)
        code = "\"); raise SystemExit('ran') #"
        assert code[:10] in use(env, "fill", bid=seen.choices[0].args["bid"], value=code).text
        for wrong in "", "999", "1'); x('", "a1":
            assert use(env, "click", bid=wrong).refused
        assert use(env, "select_option", bid=bid(seen, "Login"), options="none").refused
        assert use(env, "click", bid=bid(seen, "Login")).done
        assert not env.evaluate().success

        opened = env.step(env.reset("miniwob.click-collapsible/0", 0).choices[0])
        assert "tabpanel" in opened.text
        assert use(env, "noop").text == opened.text
        assert use(env, "click", bid=re.search(r"\[(\d+)\] button", opened.text)[1]).done
        assert env.evaluate().success


def test_any_registered_task_plays_and_stays_on_the_site_that_it_opened(site):
    with closing(BrowserGym("openended", task_kwargs={"start_url": site.url, "goal": "Look around."})) as env:
        seen = env.reset("0", 0)
        assert (seen.goal, env.deterministic) == ("Look around.", False)
        assert use(env, "goto", url=site.other.url).refused
        seen = use(env, "click", bid=bid(seen, "Partner"))
        assert seen.refused
        assert site.other.asked == []
        assert use(env, "click", bid=bid(seen, "Redirect")).refused
        assert env.state()["tabs"] == [f"{site.url}/"]
        assert use(env, "report_infeasible", reason="No.").done


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"id": ""}, "needs a task's id"),
        ({"id": "miniwob.clik-button"}, "Did you mean miniwob.click-button"),
        ({"id": "nowhere.1"}, "pip install"),
        ({"id": "miniwob", "chromium": "no-such-browser"}, "apt install chromium"),
    ],
)
def test_what_is_missing_is_named(options, message):
    with pytest.raises(InputError, match=message):
        BrowserGym(**options)
