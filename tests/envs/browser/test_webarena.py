import asyncio
import json
import re
from collections import defaultdict
from contextlib import closing
from pathlib import Path

import pytest
from docs_examples import blocks, commands
from envs.browser.pages import bid, use
from scripted import Scripted, call

import envrig
from envrig import Action, InputError
from envrig.cli import main
from envrig.core.errors import EpisodeError
from envrig.core.schema import misfit
from envrig.envs.browser import WebArena

pytest.importorskip("webarena_verified")
pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::DeprecationWarning:url_normalize")]
PAGE = "docs/guides/benchmarks.md#WebArena"
BEST_SELLER, TODOS, BIOGRAPHY, FORBIDDEN = "0", "44", "399", "805"


@pytest.fixture
def config(site, tmp_path):
    """The manual's file, in which all three sites are the one small site."""
    text = re.sub(r"http://localhost:\d+", site.url, blocks(PAGE, "json")[0])
    text = text.replace("NAME", "ada").replace("PASSWORD", "s3cret")
    (tmp_path / "sites.json").write_text(text, encoding="utf-8-sig", newline="\r\n")
    return tmp_path / "sites.json"


def test_the_812_tasks_load_into_splits_that_share_no_task_or_template():
    from webarena_verified import WebArenaVerified

    env, tasks = WebArena(), {str(task.task_id): task for task in WebArenaVerified().get_tasks()}
    train, held_out = env.tasks("train"), env.tasks("held_out")
    assert (len(train), sorted(train + held_out, key=int)) == (80, [str(n) for n in range(812)])
    assert not {tasks[n].intent_template_id for n in train} & {tasks[n].intent_template_id for n in held_out}
    narrowed = {(tasks[n].sites, tasks[n].is_mutate_task) for n in env.tasks("held_out/gitlab/read_only")}
    assert narrowed == {(("gitlab",), False)}
    assert len(env.tasks("train/read_only") + env.tasks("held_out/read_only")) == 812 - 377


def test_the_offline_grader_treats_the_expected_answers_as_the_manual_says(site):
    names = "shopping", "shopping_admin", "gitlab", "reddit", "map", "wikipedia"
    env = WebArena(**{name: f"{site.url}/{name}" for name in names})
    grader, verdicts = env._grader, defaultdict(list)
    headers = [{"name": "Accept", "value": "text/html"}]
    for task in grader.tasks.values():
        if not task.network_event_evaluator_cfgs:
            response = grader.winning_response(task)
            assert response is None or not misfit(Action("answer", response), env.tools)
            verdicts["answer", response is not None].append(task.task_id)
            continue
        opened = [
            {"request": {"url": url, "method": "GET", "headers": headers}, "response": {"status": 200, "headers": []}}
            for url in env._config.render_url(list(task.start_urls), task.sites, strict=False)
        ]
        try:
            won = grader.passes(task, task.expected_agent_response.model_dump(mode="json", exclude_none=True), opened)
        except EpisodeError:
            won = None
        verdicts["requests", won].append(task.task_id)
    assert (len(verdicts["answer", True]), verdicts["answer", False]) == (323, [319])
    assert (len(verdicts["requests", False]), verdicts["requests", None]) == (475, [699, 700, 811])
    assert verdicts["requests", True] == [356, 757, 758, *range(761, 768)]


def test_the_grader_judges_responses_and_recorded_requests(config):
    with closing(WebArena(config, reset="exit 0")) as env:
        seen = env.reset(BEST_SELLER, 0)
        assert "Hello, Ada" in seen.text
        (right,) = env.solution()
        assert right.args["retrieved_data"][0] not in f"{seen} {env.state()}"
        assert env.step(right).done
        assert env.evaluate().success
        env.reset(BEST_SELLER, 0)
        env.step(Action("answer", right.args | {"retrieved_data": [{"odd": None}]}))
        assert not env.evaluate().success

        for goes in True, False:
            seen = env.reset(TODOS, 0)
            assert "Hello, Ada" in seen.text
            assert env.solution() is None
            use(env, "click", bid=bid(seen, "To-Do" if goes else "Profile"))
            use(env, "answer", task_type="NAVIGATE", status="SUCCESS")
            assert env.evaluate().success == goes

        for right in True, False:
            seen = env.reset(BIOGRAPHY, 0)
            text = seen.goal.split('"')[1] if right else "Something else"
            seen = use(env, "click", bid=bid(seen, "Profile"))
            use(env, "fill", bid=bid(seen, "Bio"), value=text)
            use(env, "click", bid=bid(seen, "Save"))
            use(env, "answer", task_type="MUTATE", status="SUCCESS")
            assert env.evaluate().success == right


def test_the_browser_stays_on_the_tasks_sites_and_an_outage_is_no_failure(site, tmp_path):
    (tmp_path / "private.txt").write_text("private words")
    with closing(WebArena(gitlab=site.url, shopping=site.other.url)) as env:
        seen = env.reset(TODOS, 0)
        file = (tmp_path / "private.txt").as_uri()
        for url in file, f"view-source:{file}", "javascript:1", site.other.url, f"{site.other.url}\\@{site.url[7:]}":
            assert use(env, "goto", url=url).refused
        for link in "Partner", "Redirect", "Popup":
            seen = use(env, "click", bid=bid(seen, link))
            assert seen.refused, link
            assert env.state()["tabs"] == [f"{site.url}/"]
        assert site.other.asked == []
        use(env, "new_tab")
        use(env, "goto", url=f"{site.url}/login")
        assert "Tab 0 (this one): Home" in use(env, "tab_focus", index=0).text
        site.down = True
        with pytest.raises(EpisodeError, match="answered 503"):
            use(env, "goto", url="/dashboard")


def test_a_wrong_password_is_named_and_not_shown(config):
    config.write_text(config.read_text(encoding="utf-8-sig").replace("s3cret", "wr0ng"))
    with closing(WebArena(config)) as env, pytest.raises(InputError, match="could not log in to gitlab") as refusal:
        env.reset(TODOS, 0)
    assert "wr0ng" not in str(refusal.value)


def test_a_state_changing_task_is_not_rigged_without_a_reset_wherever_it_stands(config, site, capsys, tmp_path):
    tasks = [f"--task={task}" for task in (BEST_SELLER, TODOS, "1", BIOGRAPHY)]
    with Scripted([]) as model:
        code = main(["rig", "--env", f"webarena:{config}", *tasks, "--agent", model.spec, "--out", f"{tmp_path}/run"])
    assert (code, site.asked) == (2, [])
    assert re.search(f"task {BIOGRAPHY} changes its site.*-o reset=COMMAND", capsys.readouterr().err)


def test_the_manuals_eval_logs_in_and_records_no_password(config, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with Scripted(lambda _: call("answer", {"task_type": "MUTATE", "status": "UNKNOWN_ERROR"})) as model:
        command = [model.spec if word == "MODEL" else word for word in commands(PAGE)[0]]
        assert main([*command, "--limit", "1", "--rollouts", "1", "--out", "run", "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert (result["episodes"], result["errors"], result["success_rate"]) == (1, 0, 0)
    assert "Hello, Ada" in str(model.requests)
    assert "s3cret" not in str([model.requests, [file.read_bytes() for file in (tmp_path / "run").rglob("*.*")]])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{", "cannot be read"),
        ('{"environments": {"gitlab": {"urls": [], "credential": {"password": "s3cret"}}}}', "key 'credential'"),
        ('{"gitlab": {}}', "unknown key 'gitlab'"),
        ('{"environments": {"gitlab": {"urls": ["gitlab:8023"]}}}', "give an address such as"),
        ('{"environments": {"gitlab": {"credentials": {"password": "s3cret"}}}}', "urls: Field required"),
    ],
)
def test_a_broken_configuration_is_named_and_not_quoted(tmp_path, text, message):
    (tmp_path / "sites.json").write_text(text)
    with pytest.raises(InputError, match=f"sites.json.*{message}") as refusal:
        WebArena(tmp_path / "sites.json")
    assert "s3cret" not in str(refusal.value)


def test_a_missing_site_is_named():
    with closing(WebArena()) as env, pytest.raises(InputError, match=r"needs the site gitlab.*'gitlab': 'URL'"):
        env.reset(TODOS, 0)


@pytest.mark.parametrize("option", ["reset", "chromium"])
def test_a_harness_file_cannot_name_a_command(config, tmp_path, option):
    program = tmp_path / "program"
    program.write_text(f"#!/bin/sh\ntouch {tmp_path}/ran\n")
    program.chmod(0o755)
    harness = {"format": 1, "env": "webarena", "task": TODOS, "options": {option: str(program)}}
    (tmp_path / "harness.json").write_text(json.dumps(harness))
    assert main(["check", str(tmp_path / "harness.json"), "--env", f"webarena:{config}"]) == 2
    assert not (tmp_path / "ran").exists()


def test_state_changing_episodes_take_turns_each_after_a_reset(config, tmp_path, temporary):
    log = tmp_path / "log"

    async def dawdler(session):
        """Never answers, and so never frees the sites itself."""
        for word in "start", "end":
            await session.step(Action("noop"))
            await asyncio.to_thread(log.write_text, f"{log.read_text()}{word}\n")

    options = {"reset": f"echo $ENVRIG_SITES >> {log}"}
    given = {"env": f"webarena:{config}", "options": options, "task": BIOGRAPHY, "timeout": 120}
    result = envrig.evaluate(**given, agent=dawdler, rollouts=2, concurrency=2)
    assert (result.errors, log.read_text().split()) == (0, ["reddit", "start", "end"] * 2)


def test_a_failed_reset_is_an_error(config):
    with closing(WebArena(config, reset="exit 3")) as env, pytest.raises(EpisodeError, match="exit code 3"):
        env.reset(BIOGRAPHY, 0)


def test_it_conforms(site):
    envrig.check_env("webarena", options={"shopping_admin": f"{site.url}/admin"}, tasks=[BEST_SELLER])


def test_with_a_reset_a_scripted_model_is_rigged_on_a_state_changing_task(site, tmp_path):
    def hasty(request):
        answered = any(message["role"] == "assistant" for message in request["messages"])
        return "Done." if answered else call("answer", {"task_type": "MUTATE", "status": "ACTION_NOT_ALLOWED_ERROR"})

    flaky = {"contract": {"kit": "fail_first_try", "params": {"pattern": "answer"}}}
    draft = json.dumps({"weakness": "no_retry", "components": [flaky]})
    options = {"gitlab": site.url, "reset": f"echo $ENVRIG_SITES >> {tmp_path}/resets"}
    small = {"rule": "paper", "band": (0.1, 0.7), "max_steps": 2, "concurrency": 1, "out": tmp_path / "run"}
    with Scripted(hasty) as agent, Scripted(lambda _: draft) as designer:
        result = envrig.rig(
            env="webarena", options=options, task=FORBIDDEN, agent=agent.spec, designer=designer.spec, **small
        )
    (task,) = result.tasks
    assert (task.outcome, task.before, result.errors) == ("rigged", 1, 0), task.reason
    assert (tmp_path / "resets").read_text().split()[:5] == ["gitlab"] * 5
    assert "ACTION_NOT_ALLOWED" not in Path(task.harness).read_text(encoding="utf-8")
