import asyncio
import itertools

import pytest
from scripted import Scripted, call, calls, error, text, tool_call

from envrig.agents.llm import LlmAgent
from envrig.core.env import Env
from envrig.core.episode import InvalidTurn, Stop
from envrig.core.errors import InputError, RunStopped
from envrig.core.session import play_episode
from envrig.core.types import NEXT_LEG, Action, Observation, Tool, Verdict
from envrig.harness.chain import Chain
from envrig.models.lookup import open_model

FINISHED = "<finished/>"
WIN = call("do", {"text": "win"})


class Game(Env):
    """Ends at the command "win"; after "dark" it lists no choices."""

    runs_in = "inline"
    max_steps = 10

    def tasks(self, split):
        return ["t"]

    def reset(self, task, seed):
        self.won = False
        return Observation("A room. {{ 7 * 7 }} <b>", ["wait", "dark", "win"], goal="Win the game.")

    def step(self, action):
        command = action.args["text"]
        self.won = command == "win"
        return Observation(f"Did {command}.", None if command == "dark" else ["wait", "dark", "win"], done=self.won)

    def evaluate(self):
        return Verdict(self.won, float(self.won))


class Shell(Game):
    """Never says done."""

    tools = (
        Tool("run", "Run a command.", {"type": "object", "properties": {"cmd": {"type": "string"}}}),
        Tool("say", "Talk.", {"type": "object", "properties": {"words": {"type": "string"}}}),
    )
    choices = None

    def reset(self, task, seed):
        self.won = False
        return Observation("$", self.choices, goal="List the files.")

    def step(self, action):
        self.won |= action.args.get("cmd") == "ls"
        return Observation("" if action.tool == "run" else "Thanks.")


class Desk(Shell):
    reply_tool = "say"


def play(env, script, action_format="tools", seed=0, skills=()):
    async def run(model):
        async def agent(session):
            session.skills = tuple(skills)
            await LlmAgent(model, action_format)(session)

        try:
            return await play_episode(env, "t", 0, agent, seed)
        finally:
            await model.close()

    with Scripted(script) as server:
        return asyncio.run(run(open_model(server.spec, retries=1))), server.requests


def slips(episode):
    return [step.slip for step in episode.steps]


def told(request):
    return request["messages"][-1]["content"]


@pytest.mark.parametrize(
    ("action_format", "script"),
    [
        ("tools", [call("do", {"text": "wait"}), WIN]),
        ("text", ["I wait. <action>wait</action>", "<action>\nwin\n</action>"]),
        ("choice", ['"wait"', '"win"']),
    ],
)
def test_each_format_plays_with_a_history_that_only_grows(action_format, script):
    episode, (first, second) = play(Game(), script, action_format, skills=["Look first."])
    assert (episode.won, slips(episode), episode.warnings, len(episode.tokens)) == (True, [None, None], (), 2)
    assert "Look first." in first["messages"][0]["content"]
    assert told(first) == "Goal: Win the game.\n\nA room. {{ 7 * 7 }} <b>\n\nChoices:\nwait\ndark\nwin"
    assert told(second) == "Did wait.\n\nThe choices are the same."
    assert second["messages"][:2] == first["messages"]
    assert ("tools" in first, "response_format" in first) == (action_format == "tools", action_format == "choice")


def test_seeds_differ_between_turns_and_rollouts_and_repeat_with_the_seed():
    seeds = [[body["seed"] for body in play(Game(), ["hm", WIN], seed=seed)[1]] for seed in (1, 2, 1)]
    assert seeds[0] == seeds[2]
    assert len({*seeds[0], *seeds[1]}) == 4


@pytest.mark.parametrize("arguments", ['{"cmd": "ls" "x"}', '["ls"]', '"ls"', '{"cmd": NaN}', "[" * 999 + "]" * 999])
def test_unreadable_arguments_are_explained_and_the_episode_goes_on(arguments):
    episode, requests = play(Shell(), [call("run", arguments), call("run", {"cmd": "ls"}), FINISHED])
    assert (episode.won, slips(episode)) == (True, [InvalidTurn.FORMAT, None])
    assert "JSON" in told(requests[1])


@pytest.mark.parametrize(
    ("arguments", "args"),
    [
        ({"cmd": "ls"}, {"cmd": "ls"}),
        (r'"{\"cmd\": \"ls\"}"', {"cmd": "ls"}),
        ('{"cmd": "a\nb"}', {"cmd": "a\nb"}),
        *[(empty, {}) for empty in ("", None, "null", "[]", [])],
    ],
)
def test_arguments_whose_meaning_is_plain_are_understood(arguments, args):
    episode, _ = play(Shell(), [calls({"function": {"name": "run", "arguments": arguments}}), FINISHED])
    assert episode.actions == [Action("run", args)]


@pytest.mark.parametrize(
    ("action_format", "reply"),
    [
        ("tools", call("run", '{"cmd": "rm -rf bu')),
        ("tools", call("run", '{"cmd": "ls", "all": tr')),
        ("tools", call("run", "", finish="length")),
        ("tools", text("<tool_call>{", finish="length")),
        ("text", text('I could <action>{"tool": "run"}</action> or', finish="length")),
    ],
)
def test_a_reply_that_was_cut_off_is_not_executed(action_format, reply):
    episode, requests = play(Shell(), [reply, FINISHED], action_format)
    assert (slips(episode), episode.actions) == ([InvalidTurn.CUT_OFF], [])
    assert "cut off" in told(requests[1])


def test_every_one_of_several_calls_gets_its_result():
    several = [tool_call("do", {"text": "wait"}, id="same"), tool_call("no such", id="same"), tool_call("do", {"n": 1})]
    episode, requests = play(Game(), [calls(*several), WIN])
    results = [message["content"] for message in requests[1]["messages"] if message["role"] == "tool"]
    assert slips(episode) == [None, InvalidTurn.INVALID, InvalidTurn.INVALID, None]
    assert [result[:16] for result in results] == ["Did wait.", "There is no tool", "Wrong arguments "]


def test_calls_after_the_end_are_not_run():
    episode, _ = play(Game(), [calls(tool_call("do", {"text": "win"}), tool_call("do", {"text": "wait"}))])
    assert (episode.won, len(episode.steps)) == (True, 1)


@pytest.mark.parametrize("action_format", ["tools", "text", "choice"])
def test_reasoning_without_an_answer_is_a_format_slip_that_names_the_cause(action_format):
    episode, requests = play(Desk(), [text(None, reasoning="<action>x</action>"), FINISHED], action_format)
    assert slips(episode) == [InvalidTurn.FORMAT]
    assert "only reasoning" in told(requests[1])


def test_an_action_inside_the_reasoning_is_not_run():
    script = ["maybe <action>a</action></think><action>b</action>", "<action>a</action></think>No.", FINISHED]
    assert play(Game(), script, "text")[0].actions == [Action("do", {"text": "b"})]


def test_a_call_left_in_the_text_warns_once_and_is_no_fault_of_the_agent():
    left = '<tool_call>{"name": "run", "arguments": {}}</tool_call>'
    episode, _ = play(Desk(), [left, left, FINISHED])
    (warning,) = episode.warnings
    assert "parser" in warning
    assert "action_format=" in warning
    assert slips(episode) == [InvalidTurn.PARSER, InvalidTurn.PARSER]


def test_unknown_fields_of_a_call_and_its_reasoning_go_back_unchanged():
    signed = tool_call("do", {"text": "wait"}, extra_content={"google": {"thought_signature": "abc"}})
    _, requests = play(Game(), [calls(signed, reasoning_content="hm"), WIN])
    assert requests[1]["messages"][2]["tool_calls"] == [signed]
    assert requests[1]["messages"][2]["reasoning_content"] == "hm"


def test_a_full_context_is_a_loss_with_its_own_stop():
    full = error(400, code="context_length_exceeded")
    episode, _ = play(Game(), [call("do", {"text": "wait"}), full])
    assert (episode.stop, episode.verdict, episode.warnings) == (Stop.CONTEXT, Verdict(False, 0.0), ())
    assert "first prompt" in play(Game(), [full])[0].warnings[0]


@pytest.mark.parametrize(
    ("counts", "warns"), [((900, 950, 600), True), ((2000, 2048, 2048), True), ((900, 950, 990), False)]
)
def test_a_prompt_that_stops_growing_warns_that_the_server_cuts_it(counts, warns):
    script = [text(f'"{said}"', usage=(n, 3)) for said, n in zip(["wait", "wait", "win"], counts, strict=True)]
    episode, _ = play(Game(), script, "choice")
    assert ["cuts prompts" in warning for warning in episode.warnings] == [True] * warns


def test_an_outage_is_an_error_that_keeps_the_tokens_spent():
    episode, _ = play(Game(), [call("do", {"text": "wait"}, usage=(70, 7)), error(502), error(502)])
    assert (episode.stop, episode.verdict) == (Stop.ERROR, None)
    assert [(tokens.input, tokens.output) for tokens in episode.tokens] == [(70, 7)]


def test_a_wrong_key_stops_the_run():
    with pytest.raises(RunStopped, match="ENVRIG_API_KEY"):
        play(Game(), [error(401)])


@pytest.mark.parametrize("plain", ["I listed them.", ""])
def test_a_plain_reply_earns_one_reminder_and_a_second_ends_the_episode(plain):
    episode, requests = play(Shell(), [plain, call("run", {"cmd": "ls"}), plain, plain])
    assert (episode.won, episode.stop, slips(episode)) == (
        True,
        Stop.AGENT,
        [InvalidTurn.FORMAT, None, InvalidTurn.FORMAT],
    )
    assert "call a tool" in told(requests[1])
    assert FINISHED in told(requests[1])
    assert told(requests[2]) == "(no output)"


@pytest.mark.parametrize("action_format", ["tools", "text"])
def test_plain_replies_go_to_the_user_of_a_conversation(action_format):
    episode, requests = play(Desk(), ["Hello.", "Done.", f"Bye. {FINISHED}"], action_format)
    assert [action.args["words"] for action in episode.actions] == ["Hello.", "Done.", "Bye."]
    assert (episode.stop, told(requests[1])) == (Stop.AGENT, "Thanks.")


@pytest.mark.parametrize(
    ("written", "slip"),
    [
        ('{"tool": "run", "args": {"cmd": "ls"}}</action>', None),
        ('```json\n{"name": "run", "arguments": {"cmd": "ls"}}\n```</action>', None),
        ('{"tool": "run", "cmd": "ls"}</action>', None),
        ('{"tool": "run", "args": 3}</action>', InvalidTurn.FORMAT),
        ('{"cmd": "ls"}</action>', InvalidTurn.FORMAT),
        ("ls</action>", InvalidTurn.FORMAT),
        ('{"tool": "run", "args": {"cmd": "ls"}}  \n<action>{"tool": "run", "args": {"cmd": "<name>"}}', None),
        ('{"tool": "run", "args": {"cmd": "ls"}', InvalidTurn.FORMAT),
    ],
)
def test_tagged_text_calls_any_tool(written, slip):
    episode, requests = play(Shell(), [f"<action>{written}", FINISHED], "text")
    assert (slips(episode), episode.won) == ([slip], slip is None)
    listed = '- run: Run a command. <action>{"tool": "run", "args": {"cmd": <string>}}</action>'
    assert listed in requests[0]["messages"][0]["content"]


def test_choices_may_be_actions():
    env = Shell()
    env.choices = [Action("run", {"cmd": "pwd"}), Action("run", {"cmd": "ls"})]
    episode, requests = play(env, [r'"run(cmd=\"ls\")"', FINISHED], "choice")
    assert episode.actions == [env.choices[1]]
    assert requests[0]["response_format"]["json_schema"]["schema"]["enum"] == ['run(cmd="pwd")', 'run(cmd="ls")']


def test_the_choice_format_falls_back_to_tags_while_no_choices_are_listed():
    episode, requests = play(Game(), ['"dark"', "<action>wait</action>", '"win"'], "choice")
    assert episode.won
    assert ["response_format" in body for body in requests] == [True, False, True]
    assert "<action>" in told(requests[1])
    assert "one of the latest choices" in told(requests[2])


def test_a_server_that_ignores_the_choices_is_warned_of():
    episode, _ = play(Game(), ["Let me think.", "win"], "choice")
    assert slips(episode) == [InvalidTurn.FORMAT, None]
    assert "action_format=" in episode.warnings[0]


def test_goal_and_tools_follow_a_chain_in_one_history():
    chain = Chain(Game(), [(Shell(), "t", 0), (Game(), "t", 0)])
    stale = calls(tool_call("do", {"text": "win"}), tool_call("do", {"text": "wait"}), usage=(900, 9))
    episode, requests = play(chain, [stale, call("run", {"cmd": "ls"}), FINISHED, call("do", {"text": "win"})])
    assert episode.won
    assert [action.tool for action in episode.actions] == ["do", "run", NEXT_LEG.tool, "do"]
    assert [body["tools"][0]["function"]["name"] for body in requests] == ["do", "run", "run", "do"]
    assert "New goal: List the files." in requests[1]["messages"][-2]["content"]
    assert "Not run" in told(requests[1])
    assert episode.warnings == ()
    for earlier, later in itertools.pairwise(body["messages"] for body in requests):
        assert later[: len(earlier)] == earlier


def test_the_text_format_lists_a_new_legs_tools():
    script = ["<action>win</action>", '<action>{"tool": "run", "args": {"cmd": "ls"}}</action>', FINISHED]
    episode, requests = play(Chain(Game(), [(Shell(), "t", 0)]), script, "text")
    assert episode.won
    assert "- run: Run a command." in told(requests[1])


def test_calls_that_were_not_run_are_left_out_of_the_history():
    wait, win = (f'<action>{{"tool": "do", "args": {{"text": "{text}"}}}}' for text in ("wait", "win"))
    closed = f"{wait}</action> Then I will use <action> again."
    episode, (_, second, third) = play(Game(), [f"First: {wait}{win}", closed, win], "text")
    assert (episode.won, len(episode.steps)) == (True, 3)
    assert (second["messages"][-2]["content"], third["messages"][-2]["content"]) == (f"First: {wait}", closed)


def test_an_unknown_format_is_refused():
    with pytest.raises(InputError, match="tools, text, choice"):
        LlmAgent(open_model("m@http://127.0.0.1/v1"), "json")
