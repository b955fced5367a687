import asyncio
import json
from pathlib import Path

import pytest
from bank import FIND, HELLO, PAY, Bank, played

import envrig
from envrig import Chain, Contract, Harness, Stage, load_harness, save_harness
from envrig.agents.learner.memory import Memory
from envrig.agents.llm import LlmAgent
from envrig.core.session import play_episode
from envrig.core.types import NEXT_LEG, Tokens
from envrig.design.components import head_start, stage
from envrig.envs.house import House
from envrig.harness.attribution import attributed_turns
from envrig.harness.file import harness_text
from envrig.interop.atif import trajectory
from envrig.interop.chats import chat
from envrig.interop.selection import Picked
from envrig.models.chat import Reply
from envrig.runtime.codec import decode, encode
from envrig.runtime.runner import harness_id

V2 = Path(__file__).parents[1] / "formats/v2"


def staged():
    return Stage(Bank(), [FIND, HELLO], as_turns=True)


class Listener:
    """A model that keeps its first prompt and finishes."""

    name = "listener"

    async def complete(self, messages, **_):
        self.messages = list(messages)
        return Reply("<finished/>", (), "", False, Tokens(self.name), {"role": "assistant", "content": "<finished/>"})


def prompt(env, form, task="pay"):
    asyncio.run(play_episode(env, task, 0, LlmAgent(model := Listener(), form)))
    return model.messages


def picked(episode):
    return Picked("id", episode, "agent", tuple(Bank.tools), "reply", {"harness": "h"})


def test_an_agent_gets_the_turns_from_the_session_and_in_the_first_text():
    async def agent(session):
        (find, found), (hello, _) = session.history.turns
        assert (find, hello, session.history.opening.text) == (FIND, HELLO, "Hello, I am Ada.")
        assert found.text in session.observation.text
        assert (session.instructions, session.steps_left) == ("Never pay twice.", 12)
        await session.step(envrig.Action("pay", {"account": json.loads(found.text)["account"]}))

    episode = asyncio.run(play_episode(staged(), "pay", 0, agent))
    assert episode.won, episode.error
    assert len(episode.steps) == 1
    again = decode(encode(episode))
    assert (again, again.instructions, again.max_steps) == (episode, "Never pay twice.", 12)


def test_a_stage_without_the_key_shows_the_opening_and_the_last_answer():
    episode = played(Stage(Bank(), [FIND, HELLO]))
    assert (episode.first.text, episode.history) == ("Hello, I am Ada.\n\nYes, please pay from A-17.", None)


def test_a_stage_that_is_not_shown_stays_hidden_around_one_that_is():
    for env in Stage(staged(), [PAY]), Stage(Stage(Bank(), [PAY]), [FIND], as_turns=True):
        text = played(env).first.text
        assert str(FIND) in text
        assert str(PAY) not in text


@pytest.mark.parametrize(
    "contract",
    [
        {"kit": "redact", "params": {"pattern": "Oakby"}},
        {"code": "def modify_transition(action, obs, ctx):\n  obs.text = obs.text.replace('Oakby', '')\n  return obs"},
    ],
)
def test_a_contract_outside_filters_the_turns(contract):
    assert "Oakby" in repr(played(staged()).history)
    episode = played(Contract(Chain(staged(), [(Bank(), "pay", 0)]), **contract))
    assert len(episode.history.turns) == 2
    assert "Oakby" not in repr((episode.history, episode.first))


@pytest.mark.parametrize("form", ["tools", "text"])
def test_the_model_is_shown_its_instructions_its_budget_and_its_earlier_turns(form):
    system, goal, call, result, said, heard = prompt(staged(), form)
    assert system["content"].startswith("Never pay twice.\n")
    assert "at most 12 steps" in system["content"]
    assert goal["content"] == "Goal: Pay 5 for the customer.\n\nHello, I am Ada."
    if form == "tools":
        assert call["tool_calls"][0]["function"] == {"name": "find", "arguments": '{"name": "Ada"}'}
        assert result["tool_call_id"] == call["tool_calls"][0]["id"]
    else:
        assert call["content"] == '<action>{"tool": "find", "args": {"name": "Ada"}}</action>'
    assert json.loads(result["content"])["account"] == "A-17"
    assert said == {"role": "assistant", "content": HELLO.args["text"]}
    assert heard == {"role": "user", "content": "Yes, please pay from A-17."}


def house_start():
    task = (house := House()).tasks("train")[0]
    house.reset(task, 0)
    return task, list(house.solution())[:2]


def test_earlier_turns_are_choices_in_the_choice_format():
    task, actions = house_start()
    messages = prompt(Stage(House(), actions, as_turns=True), "choice", task)
    assert [json.loads(m["content"]) for m in messages if m["role"] == "assistant"] == list(map(str, actions))


def test_the_learner_remembers_the_turns_as_if_it_had_played_them():
    task, actions = house_start()
    first = (house := House()).reset(task, 0)
    own = Memory(first.goal, first)
    for action in actions:
        own.did(action)
        own.see(house.step(envrig.core.types.as_action(action)))
    play = envrig.core.playthrough.Playthrough(Stage(House(), actions, as_turns=True), task, 0)
    assert Memory(play.goal, play.first, play.history).view() == own.view() != Memory(play.goal, play.first).view()


@pytest.mark.parametrize("form", ["tools", "text"])
def test_an_exported_chat_is_the_prompt_with_the_stages_turns_masked(form):
    row = chat(picked(played(staged(), PAY)), form)
    assert [m["content"] for m in row["messages"][:6]] == [m["content"] or "" for m in prompt(staged(), form)]
    assert [m.get("weight") for m in row["messages"] if m["role"] == "assistant"] == [0, 0, None, None]
    assert (row["format"], chat(picked(played(Bank(), PAY)), form)["format"]) == (2, 1)


def test_an_exported_chat_matches_the_stored_one():
    row, stored = chat(picked(played(staged(), PAY)), "text"), json.loads((V2 / "chat.jsonl").read_text())
    for system in (row["messages"][0], stored["messages"][0]):  # how the tools are worded is no part of the format
        system["content"] = system["content"].partition("Tools:")[0]
    assert row == stored


def test_atif_marks_the_stages_turns_as_copied_context():
    steps = trajectory(picked(played(staged(), PAY)))["steps"]
    assert [step["step_id"] for step in steps] == [1, 2, 3, 4, 5]
    marks = [(step["source"], step.get("is_copied_context")) for step in steps]
    assert marks == [("system", None), ("user", None), ("agent", True), ("agent", True), ("agent", None)]


def test_a_later_leg_brings_its_own_instructions():
    other = Bank()
    other.instructions = "Always ask first."
    episode = played(Chain(Bank(), [(other, "pay", 0), (other, "pay", 0)]), NEXT_LEG, NEXT_LEG)
    assert ["Always ask first." in step.shown.text for step in episode.steps] == [True, False]


def test_a_tool_may_still_be_called_instructions():
    class Manual(Bank):
        @envrig.tool
        def instructions(self) -> str:
            return "Read me."

    episode = played(Manual(), envrig.Action("instructions"))
    assert (episode.instructions, episode.steps[0].shown.text) == ("", "Read me.")


def test_only_a_file_with_the_key_has_format_2(tmp_path):
    harness = load_harness(V2 / "as-turns.yaml")
    assert harness_text(harness) == (V2 / "as-turns.yaml").read_text()
    plain = harness.model_copy(update={"components": (stage(harness.components[0].stage.actions),)})
    assert (harness.format, plain.format) == (2, 1)
    assert "as_turns" not in harness_text(plain) + plain.model_dump_json()
    assert harness_id(plain) != harness_id(harness)
    leg = {"task": "3-3-7-7", "components": [head_start([FIND, PAY])]}
    save_harness(
        chained := Harness(env="toy24", task="t", components=[{"chain": {"then": [leg]}}]), tmp_path / "h.yaml"
    )
    assert (tmp_path / "h.yaml").read_text().startswith("format: 2\n")
    assert load_harness(tmp_path / "h.yaml") == chained


def test_what_a_contract_wrote_is_told_from_what_the_environment_said():
    env = Contract(staged(), kit="hint", params={"text": "Mind.", "until": "^pay"})
    env = Contract(env, kit="fail_first_try", params={"pattern": "^pay", "message": "Busy."})
    env = Contract(env, kit="redact", params={"pattern": "Ada|Oakby"})
    turns = attributed_turns(decode(encode(played(Chain(env, [(env, "pay", 0)]), PAY, PAY))))
    assert [turn.harness for turn in turns] == ["Mind.", "Mind.", "Mind.", '{"error": "Busy."}', ""]
    assert [turn.staged for turn in turns] == [False, True, True, False, False]
    assert turns[0].environment == "Hello, I am [hidden]."
    assert json.loads(turns[1].environment)["owner"] == {"name": "[hidden]", "city": "[hidden]"}
    assert "Mind." not in "".join(turn.environment for turn in turns)


def test_a_hint_at_the_opening_of_a_later_leg_is_the_harnesss():
    hinted = Contract(Stage(Bank(), [HELLO]), kit="hint", params={"text": "Mind."})
    _, turn = attributed_turns(played(Chain(Bank(), [(hinted, "pay", 0)]), NEXT_LEG))
    assert (turn.environment.split("\n"), turn.harness) == (["Hello, I am Ada.", "Yes, please pay from A-17."], "Mind.")
