import pytest
from logged import call, endings, only, read, say, steps, write
from scripted import Scripted

import envrig
from envrig import InputError, Verdict
from envrig.core.args import naming_flags
from envrig.interop.logs import read_logs

CHAT = [say("user", "Renew L1."), call("a", "renew", loan="L1"), say("tool", "Renewed.", tool_call_id="a")]


@pytest.mark.parametrize(
    ("facts", "verdict"),
    [
        ({"is_correct": True}, Verdict(True, 1)),
        ({"info": {"Correct": "false"}}, Verdict(False, 0)),
        ({"outcome": "PASS"}, Verdict(True, 1)),
        ({"correct": "Paris"}, None),
        ({"solved": 3}, None),
        ({"success": False, "is_correct": True}, Verdict(False, 0)),
        *(({"success": True, "error": none}, Verdict(True, 1)) for none in ("None", "null", "NaN", " ", False, {})),
        ({"success": False, "error": {"message": "HTTP 503"}}, None),
    ],
)
def test_outcomes_are_read_under_their_other_names(tmp_path, facts, verdict):
    assert only(read(tmp_path, {"messages": CHAT} | facts)).verdict == verdict


@pytest.mark.parametrize(
    ("field", "fields"),
    [
        ("judge.ok", {"judge": {"ok": True}}),
        ("Judge.OK", {"judge": '{"ok": "pass"}'}),
        ("grades.1.value", {"grades": [{"value": 0}, {"value": 1}]}),
        ("eval.task.done", {"eval.task": {"done": 1.0}}),
    ],
)
def test_a_named_field_decides_over_the_usual_ones(tmp_path, field, fields):
    assert only(read(tmp_path, {"messages": CHAT, "success": False, "reward": 7} | fields, outcome=field)).won


def test_a_named_field_may_follow_loose_messages(tmp_path):
    assert only(read(tmp_path, *CHAT, {"judge": {"ok": True}}, outcome="judge.ok")).won


def test_messages_under_an_unknown_key_keep_the_task_and_outcome_beside_them(tmp_path):
    assert endings(read(tmp_path, {"dialogue": CHAT, "task": "t", "is_correct": True})) == [
        ("t", "agent_stopped", True)
    ]


def test_the_fields_of_an_outer_object_count_only_where_they_are_named(tmp_path):
    wrapped = {"success": True, "judge": {"ok": False}, "data": {"messages": CHAT}}
    assert only(read(tmp_path, wrapped)).verdict is None
    assert only(read(tmp_path, wrapped, outcome="judge.ok")).verdict == Verdict(False, 0)


def test_skills_take_a_named_outcome(tmp_path):
    path = write(tmp_path / "log.jsonl", {"messages": CHAT, "judged": True})
    with Scripted(['{"skills": []}']) as server:
        options = {"model": server.spec, "out": tmp_path / "bank"}
        with pytest.raises(InputError, match="outcome='FIELD'"):
            envrig.induce_skills(path, **options)
        assert envrig.induce_skills(path, outcome="judged", **options).tasks == 1


def test_a_log_without_outcomes_names_the_flag_and_the_fields_that_vary(tmp_path):
    with naming_flags():
        log = read(tmp_path, *({"messages": CHAT, "judge": {"ok": ok}, "stream": True} for ok in (True, False)))
    (warning,) = log.warnings
    assert "has no outcome" in warning
    assert warning.endswith("give --outcome FIELD. Fields that could hold it: judge.ok.")


@pytest.mark.parametrize(("field", "cause"), [("judge.okay", "no episode .* has a value"), ("judge", "one value")])
def test_a_field_that_holds_no_outcome_is_refused_with_those_that_could(tmp_path, field, cause):
    with pytest.raises(InputError, match=rf"{cause}.*could hold it: judge\.ok, turns\.$"):
        read(tmp_path, {"messages": CHAT, "turns": 3, "judge": {"ok": True, "why": "fine"}}, outcome=field)


def test_episodes_that_count_for_nothing_are_reported(tmp_path):
    rows = [{"messages": CHAT} | more for more in ({"reward": 0.8}, {}, {"reward": 0, "error": "HTTP 503"})]
    unknown, errors, no_win = read(tmp_path, *rows).warnings
    assert unknown.startswith("1 of 3 episodes")
    assert errors.endswith("HTTP 503")
    assert "the best score is 0.8" in no_win


def test_unknown_items_are_skipped_and_counted(tmp_path):
    nameless = say("assistant", None, tool_calls=[{"id": "b"}])
    odd = [say("robot", "Beep."), {"type": "hologram"}, nameless, say("tool", "Lost.", tool_call_id="b")]
    atif = {"schema_version": "ATIF-v1.6", "steps": [{"source": "robot"}], "extra": {"task": "t", "reward": 0}}
    log = read(tmp_path, {"messages": [*CHAT, *odd], "task": "t", "success": True}, {"mesages": "x"}, atif)
    assert steps(log.episodes["log.jsonl:1"]) == ['renew(loan="L1") -> Renewed.']
    assert log.skipped == {
        "message with the role 'robot'": 1,
        "item of the type 'hologram'": 1,
        "tool call with no name": 1,
        "line that is no conversation": 1,
        "step with the source 'robot'": 1,
    }
    assert "log.jsonl:2 is no conversation" in log.warnings[0]
    assert "item of the type 'hologram' (1)" in log.warnings[1]


def test_a_conversation_of_unknown_items_is_no_episode(tmp_path):
    with pytest.raises(InputError, match=r"holds no conversation.*Skipped: item that is no message \(1\)"):
        read(tmp_path, {"trajectory": [{"move": "e4"}], "success": False})


def test_a_task_is_named_by_its_id_and_never_by_a_whole_object(tmp_path):
    task = {"instruction": "Renew L1. " * 200}
    rows = [{"task_id": 7.0, "info": {"task": task}}, {"task": task | {"id": "t1"}}, {"task": task}]
    first, second, third = (row[0] for row in endings(read(tmp_path, *({"messages": CHAT} | row for row in rows))))
    assert (first, second, len(third)) == ("7", "t1", 9)


def test_all_of_the_users_words_are_kept_or_counted(tmp_path):
    talk = [say("assistant", "Hello."), *CHAT, say("user", "Hurry."), say("assistant", "Done.")]
    log = read(tmp_path, [*talk, say("user", "Thanks."), say("user", "Bye.")])
    assert only(log).goal == "Renew L1."
    assert steps(only(log))[-1] == 'reply(text="Done.") -> Thanks.\nBye.'
    assert log.skipped == {"user message after a tool's result": 1}


def test_a_result_that_lists_typed_records_is_kept(tmp_path):
    rows = [{"type": "book", "id": "L1"}]
    assert only(read(tmp_path, [*CHAT[:2], say("tool", rows)])).steps[0].shown.text == '[{"type": "book", "id": "L1"}]'


def test_a_swe_bench_report_gives_the_outcomes_of_the_folder(tmp_path):
    write(tmp_path / "runs.jsonl", *({"messages": CHAT, "instance_id": name} for name in "abcd"))
    report = {"resolved_ids": ["a"], "unresolved_ids": ["b"], "empty_patch_ids": ["c"], "error_ids": ["d"]}
    write(tmp_path / "report.json", report)
    assert [won for _, _, won in endings(read_logs(tmp_path))] == [True, False, False, None]
