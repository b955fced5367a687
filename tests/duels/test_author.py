import json
import time
from pathlib import Path

import pytest
from duels.players import GOLD, JAMMED, NOT_PYTHON, asked, fenced, model
from scripted import Scripted, error, text

import envrig
from envrig import InputError, RunStopped
from envrig.cli import main
from envrig.duels.replies import file_in, judgement_in
from envrig.envs.authored import Program

pytestmark = pytest.mark.usefixtures("own_cache")
TOO_LONG = error(400, "This model's maximum context length is 8 tokens.", code="context_length_exceeded")


def last_request(server):
    return server.requests[-1]["messages"][-1]["content"]


@pytest.mark.slow
def test_a_refused_file_is_repaired_from_the_audits_faults(tmp_path):
    with Scripted([fenced(NOT_PYTHON), fenced(JAMMED), fenced(GOLD)]) as server:
        result = envrig.author(model=server.spec, topic="a castle {{ 7 * 7 }}", out=tmp_path)
    first, second, third = (body["messages"] for body in server.requests)
    assert "Topic: a castle {{ 7 * 7 }}" in first[-1]["content"]
    assert "invalid: The file is not Python" in second[-1]["content"]
    assert JAMMED.strip() in third[-2]["content"]
    assert "unsolvable:" in third[-1]["content"]
    assert third[-1]["content"].count("200 open") == 1  # the replay, once
    assert first == second[:2] == third[:2]
    assert (result.ok, result.valid_first_try, result.valid_after_repair) == (True, 0, 1)
    assert (result.first_try_faults, result.faults_after_repair) == ({"invalid": 1}, {})
    assert Path(result.environments[0].file).read_text() == GOLD


@pytest.mark.slow
def test_the_folder_is_an_environment(tmp_path):
    with Scripted([fenced(GOLD), fenced(JAMMED)]) as server:
        envrig.author(model=server.spec, count=2, rounds=0, concurrency=1, out=tmp_path)
    assert (tmp_path / "invalid/env-2.py").read_text() == JAMMED
    played = envrig.evaluate(env=f"authored:{tmp_path}", agent="reference", limit=2)
    assert (played.success_rate, [task.task for task in played.tasks]) == (1, ["env-1/0", "env-1/1"])


def test_repairs_stop_after_the_rounds_and_the_command_says_why(tmp_path, capsys):
    with Scripted(model(NOT_PYTHON)) as server:
        code = main(["duel", "author", "--model", server.spec, "--rounds", "3", "--out", str(tmp_path)])
    assert (code, asked(server)) == (1, {("scripted", "write"): 1, ("scripted", "repair"): 3})
    assert "refused after 3 repairs\n  invalid: The file is not Python" in capsys.readouterr().out
    assert not list(tmp_path.glob("*.py"))


def test_written_code_stays_in_the_sandbox(tmp_path):
    writes = f"open({str(tmp_path / 'written')!r}, 'w').write('x')\n{GOLD}"
    with Scripted(model(writes)) as server:
        result = envrig.author(model=server.spec, rounds=0)
    assert result.faults_after_repair == {"invalid": 1}
    assert not (tmp_path / "written").exists()


def test_an_audit_that_crashes_loses_no_other_file_and_each_is_written_at_once(tmp_path, monkeypatch):
    seen, load = [], Program.of

    def crashing(source, *more):
        if "audit crashes here" in source:
            raise ZeroDivisionError
        return load(source, *more)

    def script(body):
        if "number 2" not in body["messages"][1]["content"]:
            return fenced(GOLD)
        deadline = time.monotonic() + 60
        while not (tmp_path / "env-1.py").exists() and time.monotonic() < deadline:
            time.sleep(0.01)
        seen.append((tmp_path / "env-1.py").exists())
        return fenced(f"{GOLD}# the audit crashes here\n")

    monkeypatch.setattr(Program, "of", crashing)
    with Scripted(script) as server:
        result = envrig.author(model=server.spec, count=2, out=tmp_path)
    assert (seen, result.valid_first_try, result.errors, result.first_try_faults) == ([True], 1, 1, {})
    assert result.error_messages[0].startswith("env-2 was not audited.")


@pytest.mark.slow
@pytest.mark.parametrize(("rewritten", "valid"), [(GOLD, 1), (f"import heapq\n{GOLD}", 0)], ids=["mended", "never"])
def test_what_monty_lacks_is_in_the_prompt_and_never_counts_against_the_author(monkeypatch, rewritten, valid):
    monkeypatch.setenv("ENVRIG_AUTHORED_ENGINE", "monty")
    with Scripted([fenced(f"import heapq\n{GOLD}"), fenced(rewritten), fenced(rewritten)]) as server:
        result = envrig.author(model=server.spec, rounds=0)
    assert "Monty lacks: del" in server.requests[0]["messages"][0]["content"]
    assert "does not count against you" in last_request(server)
    assert (result.valid_first_try, result.first_try_faults, result.environments[0].repairs) == (valid, {}, 0)


def test_a_reply_that_was_paid_for_under_another_system_prompt_is_kept(tmp_path, monkeypatch):
    options = {"model_options": {"max_retries": 0}, "out": tmp_path}
    with Scripted([fenced(NOT_PYTHON), error(500), fenced(GOLD)]) as server:
        envrig.author(model=server.spec, **options)
        monkeypatch.setattr("envrig.duels.prompting.author_guide", lambda _: "A newer guide.")
        result = envrig.author(model=server.spec, **options)
    assert (len(server.requests), result.environments[0].repairs) == (3, 1)


def test_resuming_pays_for_nothing_twice_and_keeps_the_users_edits(tmp_path):
    with Scripted(model()) as server:
        envrig.author(model=server.spec, out=tmp_path)
        (tmp_path / "env-1.py").write_text("edited")
        result = envrig.author(model=server.spec, count=2, out=tmp_path)
        with pytest.raises(InputError, match="topic: was null"):
            envrig.author(model=server.spec, topic="other", out=tmp_path)
    assert (len(server.requests), result.valid_after_repair) == (2, 2)
    assert (tmp_path / "env-1.py").read_text() == "edited"


def test_an_outage_is_no_fault_of_the_author(tmp_path):
    options = {"model_options": {"max_retries": 0}, "out": tmp_path}
    with Scripted([fenced(NOT_PYTHON), error(500), fenced(GOLD)]) as server:
        down = envrig.author(model=server.spec, **options)
        up = envrig.author(model=server.spec, **options)
    assert (down.ok, down.errors, down.environments, down.first_try_faults) == (False, 1, (), {})
    assert (up.ok, up.errors, up.environments[0].repairs) == (True, 0, 1)


def test_a_token_limit_stops_the_writing_and_keeps_what_is_written(tmp_path):
    with Scripted(model()) as server, pytest.raises(RunStopped) as stop:
        envrig.author(model=server.spec, count=3, max_tokens=10, out=tmp_path)
    assert len(server.requests) == stop.value.result.valid_after_repair == 1
    assert (tmp_path / "env-1.py").exists()


@pytest.mark.parametrize(
    ("reply", "fault"),
    [
        ("I would rather not.", "holds no file"),
        (text(f"```python\n{GOLD[:300]}", finish="length"), "cut off"),
        (fenced(GOLD), 'KIND is "service"'),
    ],
)
def test_a_reply_that_misses_the_brief_is_told_so(reply, fault):
    with Scripted([reply, TOO_LONG]) as server:
        result = envrig.author(model=server.spec, kind="SQL")
    assert fault in last_request(server)
    assert (result.ok, result.errors, result.environments[0].repairs) == (False, 0, 0)


@pytest.mark.slow
def test_the_prompts_example_earns_nothing():
    def copy(body):
        return body["messages"][0]["content"].partition("An example")[2]

    with Scripted(copy) as server:
        assert envrig.author(model=server.spec, rounds=0).faults_after_repair == {"copied": 1}


def test_kinds_and_topics_take_turns(capsys, tmp_path):
    with Scripted(model(NOT_PYTHON)) as server:
        main(["duel", "author", "--model", server.spec, "--count=3", "--rounds=0", f"--out={tmp_path}", "--json"])
    assert len(json.loads(capsys.readouterr().out)["environments"]) == 3
    for kind in ("sql", "cli", "service"):
        (messages,) = (b["messages"] for b in server.requests if f'KIND = "{kind}"' in b["messages"][1]["content"])
        assert f'```python\nKIND = "{kind}"' in messages[0]["content"]
    assert len({body["messages"][1]["content"].splitlines()[1] for body in server.requests}) == 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kind": "web"}, "kind='web': it should be"),
        ({"count": 0}, "count=0"),
        ({"topic": "x" * 5000}, "5,000 characters"),
    ],
)
def test_bad_options_are_refused_before_any_call(options, message):
    with Scripted([]) as server, pytest.raises(InputError, match=message):
        envrig.author(model=server.spec, **options)


def test_a_folder_with_other_files_of_the_same_name_is_refused(tmp_path):
    (tmp_path / "env-1.py").write_text("mine")
    with Scripted([]) as server, pytest.raises(InputError, match=r"already holds env-1\.py"):
        envrig.author(model=server.spec, out=tmp_path)


@pytest.mark.parametrize(
    "reply",
    [
        GOLD,
        fenced(GOLD).replace("\n", "\r\n"),
        f"Sure! ```py\n{GOLD}```",
        f"~~~\n{GOLD}~~~\n",
        f"Here you are.\n\n{GOLD}\nThis environment tests doors.",
        f"It was:\n{fenced(JAMMED)}\nNow:\n{fenced(GOLD)}\nRun it:\n```sh\npython x.py\n```",
        f"{fenced(GOLD)}\n```python\n{JAMMED}",
        "1. The file:\n   ```python\n" + "".join(f"   {line}\n" for line in GOLD.splitlines()) + "   ```",
    ],
)
def test_the_file_is_found_however_it_is_wrapped(reply):
    assert file_in(reply) == (GOLD, False)


@pytest.mark.parametrize(
    ("reply", "meaning"),
    [
        ('```json\n{"success": true}\n```', "won"),
        ("**Success**: False", "lost"),
        ("No. The door stayed shut.", "lost"),
        ("No test failed.", "unreadable"),
        ('{"success": true} or {"success": false}', "unreadable"),
        ("", "unreadable"),
    ],
)
def test_a_judgement_is_read_only_where_it_is_plain(reply, meaning):
    assert judgement_in(reply) == meaning
