import asyncio
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from elsewhere import is_running
from engines import eventually

import envrig
from envrig import Action, InputError
from envrig.cli import main
from envrig.core.errors import EpisodeError

pytestmark = pytest.mark.slow  # importing the MCP client alone takes over a second
pytest.importorskip("mcp")

PEEK, FINISH = Action("peek", {"path": "list"}), Action("finish")
CHECK = 'check: test "$(cat list)" = milk,eggs'


def put(text, path="/episode/list"):
    return Action("notes_put", {"path": path, "text": text})


def misbehave(how):
    return Action("misbehave", {"how": how})


def started(env):
    env.reset("eggs", 0)
    return env


def test_the_tools_come_from_every_page_with_their_roles_and_names_that_models_accept(write, opened):
    env = opened(write())
    roles = {"peek": "read", "notes_put": "write", "count_calls": None, "misbehave": "write", "finish": "finish"}
    assert {tool.name: tool.role for tool in env.tools} == roles
    assert env.tools[0].description.startswith("Notes in /episode.")
    assert env.instructions == "Keep notes short."


def test_a_file_of_version_1_plays(fixtures, opened):
    env = opened(fixtures / "command.yaml")
    assert (env.splits, env.tasks("test"), env.max_steps, env.instructions) == (
        ("train", "test"),
        ["tea"],
        5,
        "Be brief.",
    )
    assert [(tool.name, tool.role) for tool in env.tools[:-1]] == [("peek", "check"), ("notes_put", "write")]
    assert started(env).step(misbehave("crash")).refused, "a tool that the file leaves out is never called"
    assert envrig.evaluate(env=f"mcp:{fixtures}/command.yaml", agent="reference", rollouts=2).success_rate == 1
    envrig.check_env(f"mcp:{fixtures}/command.yaml")


def test_instances_share_no_state_and_show_the_same_paths(write, opened):
    one, other = started(opened(write())), started(opened("mcp.yaml"))
    assert one.step(put(",eggs")).text == other.step(put(",tea")).text == "Wrote /episode/list."
    assert (one.step(PEEK).text, other.step(PEEK).text) == ("milk,eggs", "milk,tea")
    assert (one.evaluate().success, other.evaluate().success) == (True, False)
    assert Path("start/list").read_text() == "milk"


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_check_env_finds_state_that_is_kept_outside_the_folder(write):
    file = write("", ("${NOTES_SERVER} .", "${NOTES_SERVER} ${ENVRIG_FILE_DIR}/start"), ("/episode/list", "list"))
    with pytest.raises(InputError, match=r"evaluate\(\) succeeds straight after reset\(\) after a win"):
        envrig.check_env(f"mcp:{file}")


@pytest.mark.parametrize(("keep", "calls"), [("false", "3"), ("true", "5")])
def test_a_reset_restores_the_folder_and_unless_it_is_kept_restarts_the_server(write, opened, keep, calls):
    env = started(opened(write(f"keep_server: {keep}\n")))
    env.step(put(",eggs"))
    env.step(put("x", "extra"))
    started(env)
    assert env.step(PEEK).text == "milk"
    assert env.step(Action("peek", {"path": "extra"})).refused
    assert env.step(Action("count_calls")).text == calls


def test_the_solution_is_the_rest_of_the_reference_until_a_write_departs_from_it(write, opened):
    env = started(opened(write()))
    env.step(put("x", "../refused"))
    env.step(Action("peek", {"path": "/episode/list"}))
    assert env.solution() == [PEEK, put(",eggs"), FINISH]
    env.step(put(",eggs"))
    assert env.solution() == [FINISH]
    env.step(put(",eggs"))
    assert env.solution() is None


def test_a_rejected_call_is_a_refusal_and_a_picture_is_named(write, opened):
    env = started(opened(write()))
    assert env.step(misbehave("protocol error")) == envrig.Observation("Not that way.", refused=True)
    assert env.step(put("\ud800")).refused
    assert env.step(misbehave("picture")).text == "[image/png, not shown]"


def test_an_agents_text_reaches_no_shell_and_the_server_gets_no_key(write, opened, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-secret")
    env = started(opened(write("env: {PORT: 8080}\n")))
    text = f'"; touch {Path.cwd()}/ran; $(touch {Path.cwd()}/ran) ${{PYTHON}}'
    env.step(put(text))
    assert env.step(PEEK).text == f"milk{text}"
    assert not env.evaluate().success
    with pytest.raises(InputError, match="has no task"):
        env.reset(text, 0)
    assert not Path("ran").exists()
    variables = json.loads(env.step(misbehave("variables")).text)
    assert (variables["PORT"], variables.get("OPENAI_API_KEY")) == ("8080", None)


def test_a_crash_is_an_error_without_secrets_and_the_next_episode_has_a_new_server(write, opened, monkeypatch):
    monkeypatch.setenv("MY_TOKEN", "open-sesame")
    env = started(opened(write("keep_server: true\nenv: {TOKEN: '${MY_TOKEN}'}\n")))
    with pytest.raises(EpisodeError, match=r"(?s)failed in a call of misbehave.*out of ink: \$\{MY_TOKEN\}"):
        env.step(misbehave("crash"))
    assert started(env).step(PEEK).text == "milk"


def test_a_server_that_hangs_is_an_error_and_is_killed_with_its_children(write, opened):
    env = started(opened(write(f"timeout: 3\nenv: {{PIDS: {Path.cwd()}/pids}}\n")))
    with pytest.raises(EpisodeError, match="no answer within the `timeout` of 3 s"):
        env.step(misbehave("hang"))
    eventually(lambda: not any(map(is_running, Path("pids").read_text().split()[:3])))


@pytest.mark.parametrize(
    ("check", "message"),
    [("no-such-program", "exited with 127"), ("kill -9 $$", "exited with 137"), ("sleep 60", "ran past the `timeout`")],
)
def test_a_check_that_cannot_run_is_an_error_and_no_loss(write, opened, check, message):
    env = started(opened(write("timeout: 3\n", (CHECK, f"check: {check}"))))
    with pytest.raises(EpisodeError, match=f"mcp.yaml, line 6: `check` {message}"):
        env.evaluate()


def test_a_reference_that_loses_and_a_task_that_needs_nothing_are_flagged(write, opened):
    env = started(opened(write("", (CHECK, "check: test $(cat list) = milk || { echo wrong list; exit 128; }"))))
    with pytest.warns(UserWarning, match="line 4: doing nothing wins task eggs"):
        assert env.evaluate().success
    env.step(put(",eggs"))
    with pytest.warns(UserWarning, match=r"(?s)lost after its reference calls.*wrong list"):
        assert not env.evaluate().success


@pytest.mark.parametrize(
    ("more", "replacements", "message"),
    [
        ("", [("${PYTHON}", "no-such-server")], r"(?s)line 1: The server did not start.*no-such-server: No such file"),
        ("", [("${NOTES_SERVER}", "mcp.yaml")], r"write \$\{ENVRIG_FILE_DIR\}/ before a file of your own"),
        ("setup: cat gone\n", [], r"(?s)line 10: `setup` exited with 1.*gone"),
        ("tools: [peak]\n", [], "line 10: there is no tool 'peak'. Did you mean `peek`?"),
        ("tools: [peek]\n", [], "line 9: there is no tool 'notes_put'"),
        ("", [("{path: list}", "{file: list}")], "line 8: Wrong arguments for peek"),
    ],
)
def test_a_file_that_does_not_fit_its_server_is_refused(write, opened, more, replacements, message):
    with pytest.raises(InputError, match=message):
        opened(write(more, *replacements))


def test_no_server_or_folder_outlives_a_run_that_is_killed(write):
    write(f"env: {{PIDS: {Path.cwd()}/pids}}\n", ("peek, args: {path: list}", "misbehave, args: {how: hang}"))
    arguments = ["eval", "--env", "mcp:mcp.yaml", "--agent", "reference", "--rollouts", "1"]
    with subprocess.Popen([sys.executable, "-m", "envrig", *arguments]) as run:
        eventually(lambda: run.poll() is not None or (Path("pids").exists() and Path("pids").read_text()))
        *pids, folder = Path("pids").read_text().split()
        assert all(map(is_running, pids))
        run.kill()
    eventually(lambda: not any(map(is_running, pids)))
    assert not Path(folder).parent.exists()


def test_episodes_at_an_address_take_turns_even_across_runs(listening, fixtures):
    async def slow(session):
        await session.step(put("eggs", "list"))
        await asyncio.sleep(0.3)

    async def two_runs():
        given = {"env": f"mcp:{fixtures}/url.yaml", "agent": slow, "rollouts": 3, "concurrency": 3}
        return await asyncio.gather(*(asyncio.to_thread(envrig.evaluate, **given) for _ in range(2)))

    assert [(result.success_rate, result.errors) for result in asyncio.run(two_runs())] == [(1, 0), (1, 0)]


def test_an_address_is_rigged_and_refuses_a_leg_that_interrupts(listening, fixtures):
    async def hasty(session):
        await session.step(put("eggs", "list"))

    env = f"mcp:{fixtures}/url.yaml"
    (task,) = envrig.rig(env=env, agent=hasty, max_rollouts=30).tasks
    assert (task.outcome, task.weakness) == ("rigged", "no_retry")
    chain = {"chain": {"then": [{"task": "eggs", "interrupt": {"step": 1}}]}}
    (fault,) = envrig.check(envrig.Harness(env="mcp", task="eggs", components=[chain]), env=env).faults
    assert "one episode at a time" in fault.message


def test_an_outage_at_an_address_is_an_error_and_no_refusal(listening, fixtures, opened, monkeypatch):
    env = started(opened(fixtures / "url.yaml"))
    with pytest.raises(EpisodeError, match="HTTP status 503"):
        env.step(put("outage", "list"))
    started(env)
    listening.kill()
    listening.wait()
    with pytest.raises(EpisodeError, match="failed in a call of peek"):
        env.step(PEEK)
    with pytest.raises(EpisodeError, match="line 2: The server could not be reached"):
        started(env)


def test_init_writes_a_file_whose_episodes_leave_the_users_data_alone(opened, capsys):
    Path("other.db").write_text("rows")
    command = f"{sys.executable} -S {os.environ['NOTES_SERVER']} start --db=other.db"
    assert main(["init", "--mcp", command]) == 0
    printed = capsys.readouterr().out
    assert ("cannot be undone" in printed, "still names your own" in printed) == (True, False)
    text = Path("mcp.yaml").read_text()
    assert "- count_calls  # read (guessed)" in text
    with pytest.raises(InputError, match="`goal` is missing"):
        opened("mcp.yaml")
    Path("mcp.yaml").write_text(text.replace("goal:", "goal: Add.").replace("check:", "check: grep -q eggs list"))
    env = opened("mcp.yaml")
    assert [tool.name for tool in env.tools] == ["peek", "notes_put", "count_calls", "finish"]
    env.reset("first", 0)
    env.step(put(",eggs"))
    assert env.step(Action("peek", {"path": "other.db"})).text == "rows"
    assert env.evaluate().success
    assert Path("start/list").read_text() == "milk"
    assert main(["init", "--mcp", command]) == 2


def test_init_warns_of_a_folder_that_it_cannot_copy(capsys):
    assert main(["init", "--mcp", f"{sys.executable} -S {os.environ['NOTES_SERVER']} . start"]) == 0
    assert "${ENVRIG_FILE_DIR} ${ENVRIG_EPISODE_DIR}" in Path("mcp.yaml").read_text()
    assert "still names your own" in capsys.readouterr().out


def test_init_writes_nothing_if_the_server_does_not_start(capsys):
    assert main(["init", "new", "--mcp", "no-such-server"]) == 2
    assert "no-such-server: No such file" in capsys.readouterr().err
    assert not Path("new").exists()
