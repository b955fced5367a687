"""Reading Harbor's task folders and rewards. No container is started."""

import sys

import pytest

import envrig
from envrig import InputError, Verdict
from envrig.envs.harbor import Harbor, _messages
from envrig.envs.harbor._tasks import digest_of
from envrig.envs.harbor._verdicts import verdict_of

pytest.importorskip("harbor.models")


def test_a_folder_is_one_task_or_holds_tasks_up_to_two_levels_down(make_task, tmp_path):
    one, _, _ = make_task("one"), make_task("group/two"), make_task("one/fixture")
    assert Harbor(one).tasks("all") == ["one"]
    env = Harbor(tmp_path / "tasks")
    assert env.tasks("all") == sorted(env.tasks("train") + env.tasks("test")) == ["group/two", "one"]


@pytest.mark.parametrize(
    ("parts", "reason"),
    [
        ({"files": {"environment/docker-compose.yaml": "services: {}"}}, r"compose \(environment/docker-compose.yaml"),
        ({"settings": '[[environment.mcp_servers]]\nname = "a"\ntransport = "stdio"\ncommand = "a"'}, "MCP servers"),
        ({"settings": '[verifier]\nenvironment_mode = "separate"'}, "a separate container"),
        ({"settings": '[agent]\nnetwork_mode = "no-network"'}, "another network"),
        ({"settings": '[[steps]]\nname = "a"', "files": {"steps/a/instruction.md": "Go."}}, "several steps"),
        ({"files": {"environment/Dockerfile": None}}, "neither environment/Dockerfile nor a docker_image"),
        ({"files": {"instruction.md": None}}, "instruction.md"),
        ({"files": {"tests/test.sh": None}}, "test.sh"),
        ({"settings": '[environment]\ncpus = "many"'}, "task.toml, environment.cpus"),
        ({"settings": "[environment"}, r"task.toml.*line 2"),
        ({"files": {"task.toml": "\ufeff"}}, "task.toml: .* byte order mark"),
        ({"settings": '[verifier.env]\nKEY = "${NO_SUCH_KEY}"'}, "NO_SUCH_KEY, which is not set"),
        ({"files": {"tests/test.sh": "#!/bin/bash\r\ntrue\r\n"}}, "tests/test.sh has Windows line endings"),
    ],
)
def test_a_task_that_cannot_be_run_is_refused_by_name_and_the_others_stay(make_task, tmp_path, caplog, parts, reason):
    make_task("good"), make_task("bad", **parts)
    env = Harbor(tmp_path / "tasks")
    assert env.tasks("all") == ["good"]
    assert "\n  bad: " in caplog.text
    with pytest.raises(InputError, match=f"The task bad .* cannot be run: .*{reason}"):
        env.reset("bad", 0)


def test_a_task_gets_the_users_variable_only_if_it_is_passed(make_task, monkeypatch):
    monkeypatch.setenv("JUDGE_KEY", "made-up")
    task = make_task(settings='[verifier.env]\nKEY = "${JUDGE_KEY:-none}"')
    with pytest.raises(InputError, match="reads your variable JUDGE_KEY"):
        Harbor(task)
    assert Harbor(task, pass_env="OTHER, JUDGE_KEY").tasks("all") == ["answer"]


def test_a_harness_file_cannot_name_the_folder_whose_dockerfile_is_built(tmp_path):
    harness = envrig.Harness(env="harbor", task="answer", options={"where": str(tmp_path)})
    with pytest.raises(InputError, match="option 'where', a setting of this machine"):
        envrig.check(harness, env="harbor")


def test_a_byte_order_mark_and_windows_line_endings_leave_the_goal_as_it_is(make_task):
    task = make_task(files={"instruction.md": "\ufeffOne.\r\nTwo.\r\n", "task.toml": 'version = "1.0"\r\n'})
    assert Harbor(task, check_tasks=False).reset("answer", 0).goal == "One.\nTwo."


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"engine": "chroot"}, "choose from auto, .*podman"),
        ({"network": "no"}, "give true or false"),
        ({"command_seconds": 0}, "give a whole number"),
        ({"engine_options": "a=b"}, "give a JSON object"),
    ],
)
def test_a_bad_option_is_named(make_task, options, message):
    with pytest.raises(InputError, match=f"{next(iter(options))}.*{message}"):
        Harbor(make_task(), **options)


def test_a_wrong_folder_or_a_missing_extra_is_explained(tmp_path, monkeypatch):
    for where, message in (tmp_path, "holds no Harbor task"), (tmp_path / "no", "is not a folder"), (None, "DIR"):
        with pytest.raises(InputError, match=message):
            Harbor(where)
    monkeypatch.setitem(sys.modules, "harbor.models.environment_type", None)
    with pytest.raises(InputError, match=r"envrig\[harbor\]"):
        Harbor(tmp_path)


def test_a_changed_test_changes_the_digest_by_which_runs_resume(make_task):
    before = digest_of(str(make_task()))
    assert digest_of(str(make_task(files={"README.md": "Notes."}))) == before
    assert digest_of(str(make_task(tests="true"))) != before


@pytest.mark.parametrize(
    ("rewards", "name", "expected"),
    [
        ({"reward": 1, "speed": 0}, None, Verdict(True, 1)),
        ({"reward": 0.5}, None, Verdict(False, 0.5)),
        ({"right": 1, "speed": 0}, None, Verdict(False, 0.5)),
        ({"right": 1, "seconds": 7}, "right", Verdict(True, 1)),
        ({"right": 1, "seconds": 7}, None, "a score runs from 0 to 1"),
        ({"right": 1}, "wrong", "no reward 'wrong'"),
        ({}, None, "an empty reward.json"),
    ],
)
def test_rewards_become_a_verdict_or_an_error(rewards, name, expected):
    verdict = verdict_of(_messages.TestRun(rewards, "", ""), name)
    assert verdict == expected if isinstance(expected, Verdict) else expected in verdict
