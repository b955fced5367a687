import json

import pytest

from envrig.core.episode import InvalidTurn
from envrig.core.errors import InputError
from envrig.core.types import Verdict
from envrig.diagnosis import diagnose
from envrig.interop.logs import read_logs


def say(role, content, **more):
    return {"role": role, "content": content, **more}


def calling(*calls):
    entries = [{"id": i, "type": "function", "function": {"name": n, "arguments": a}} for i, n, a in calls]
    return say("assistant", None, tool_calls=entries)


CHAT = [
    say("system", "You work at a desk."),
    say("user", [{"type": "text", "text": "Refund O1."}, {"type": "image_url", "image_url": {"url": "x"}}]),
    calling(("a", "get_order", '{"id": "O1"}'), ("b", "refund", '{"id": "O1"}')),
    say("tool", "Error: gateway timed out, try again", tool_call_id="b"),
    say("tool", '{"id": "O1", "error": null}', tool_call_id="a"),
    say("assistant", "Sorry, that did not work."),
    say("user", "Oh well."),
]


@pytest.fixture
def read(tmp_path):
    def write_and_read(*lines, before="", between="\n"):
        text = between.join(line if isinstance(line, str) else json.dumps(line) for line in lines)
        (tmp_path / "log.jsonl").write_bytes((before + text).encode())
        return list(read_logs(tmp_path / "log.jsonl").episodes.values())

    return write_and_read


def test_calls_are_paired_with_their_results_and_replies_with_the_user(read):
    (episode,) = read({"messages": CHAT, "success": False, "task": "t1"})
    assert (episode.task, episode.goal, episode.verdict) == ("t1", "Refund O1.", Verdict(False, 0))
    assert [(str(step.action), step.shown.text[:8], step.refused) for step in episode.steps] == [
        ('get_order(id="O1")', '{"id": "', False),
        ('refund(id="O1")', "Error: g", True),
        ('reply(text="Sorry, that did not work.")', "Oh well.", False),
    ]
    (top, *_) = diagnose({"e": episode})
    assert (top.weakness, top.losses, top.evidence[0].step) == ("no_retry", 0, 2)


def test_every_layout_gives_the_same_episodes(read):
    clean = read({"messages": CHAT}, {"messages": CHAT})
    shouted = [{key.upper(): value for key, value in (m | {"role": m["role"].title()}).items()} for m in CHAT]
    assert len(clean) == 2
    assert read(CHAT, CHAT) == clean
    assert read(*CHAT, *CHAT) == clean
    assert read(*(m | {"session_id": session} for m in CHAT for session in (1, 2))) == clean
    assert read(json.dumps([{"messages": CHAT}] * 2, indent=2)) == clean
    assert read({"Messages": shouted}, shouted, before="\ufeff\r\n", between="\r\n\r\n") == clean


@pytest.mark.parametrize(
    ("facts", "verdict"),
    [
        ({}, None),
        ({"success": None}, None),
        ({"success": "False"}, Verdict(False, 0)),
        ({"reward": 1}, Verdict(True, 1)),
        ({"reward": -1}, Verdict(False, 0)),
        ({"metadata": {"score": "0.5"}}, Verdict(False, 0.5)),
        ({"success": True, "score": 85}, Verdict(True, 1)),
        ({"success": False, "error": "rate limited"}, None),
    ],
)
def test_the_outcome_is_read_where_there_is_one(read, facts, verdict):
    assert read({"messages": CHAT} | facts)[0].verdict == verdict


def test_an_unknown_outcome_is_no_loss(read):
    assert [(f.weakness, f.losses) for f in diagnose({"e": read(CHAT)[0]})] == [("no_retry", 0)]


def test_text_actions_and_their_stock_refusal_are_recognised(read):
    turns = [
        ("Thought: it may be there.\nAction: go north", "Observation: A hall."),
        ("<action>go up</action>", "No dice."),
        ("> take lamp", "You have the lamp."),
        ("think: now the key", "OK."),
        ("take key", "No dice."),
        ("take rug", "No dice."),
        ("drop lamp", "Done."),
        ("go south", "Done."),
        ("take mat", "Done."),
    ]
    messages = [say("user", "Escape."), *(m for a, o in turns for m in (say("assistant", a), say("user", o)))]
    (episode,) = read(messages)
    assert episode.steps[0].shown.text == "A hall."
    assert [str(step.action) for step in episode.steps if step.refused] == ["go up", "take key", "take rug"]
    assert len(episode.steps) == 8


def test_unreadable_arguments_are_an_invalid_call(read):
    assert read([say("user", "Hi"), calling(("a", "refund", "{oops"))])[0].steps[0].slip is InvalidTurn.INVALID


def test_anthropic_content_parts_are_read(read):
    use = {"type": "tool_use", "id": "a", "name": "refund", "input": {"id": "O1"}}
    result = {"type": "tool_result", "tool_use_id": "a", "content": "No funds.", "is_error": True}
    (step,) = read([say("user", "Hi"), say("assistant", [use]), say("user", [result])])[0].steps
    assert (str(step.action), step.shown.text, step.refused) == ('refund(id="O1")', "No funds.", True)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"messages": [{"role": "us', "log.jsonl:2: what starts here is not JSON"),
        ("[" * 100_000, "log.jsonl:2: what starts here is nested past the limit"),
        ({"messages": CHAT, "score": 85}, "log.jsonl:2: the score is 85"),
        ({"messages": CHAT, "success": "maybe"}, "log.jsonl:2: \"success\" is 'maybe'"),
    ],
    ids=range(4),
)
def test_a_bad_line_is_named(read, line, message):
    with pytest.raises(InputError, match=message):
        read(CHAT, line)


def test_a_folder_is_searched_and_an_empty_one_refused(tmp_path):
    (tmp_path / "config.json").write_text('{"model": "m"}')
    with pytest.raises(InputError, match="holds no conversation"):
        read_logs(tmp_path)
    with pytest.raises(InputError, match="no such file"):
        read_logs(tmp_path / "missing")
    (tmp_path / "day").mkdir()
    (tmp_path / "day/A.JSONL").write_text(json.dumps(CHAT))
    assert list(read_logs(tmp_path).episodes) == ["day/A.JSONL:1"]


def test_a_real_agent_loses_by_taking_the_wrong_thing(shared):
    episodes = read_logs(shared / "data/alfworld-trajectories").episodes
    assert (len(episodes), sum(episode.won for episode in episodes.values())) == (134, 107)
    steps = [step for episode in episodes.values() for step in episode.steps]
    assert all(step.refused == (step.shown.text == "Nothing happens.") for step in steps)
    findings = diagnose(episodes)
    assert [(f.weakness, f.losses) for f in findings[:3]] == [
        ("parting_point", 12),
        ("stops_early", 9),
        ("wandering", 0),
    ]
    for cited in findings[0].evidence:
        episode = episodes[cited.episode]
        verb, thing, *_ = str(episode.steps[cited.step - 1].action).split()
        assert (verb, thing in episode.goal.split()) == ("take", False)
