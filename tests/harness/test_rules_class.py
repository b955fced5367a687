"""Contracts in the form of Google's EnvHarness."""

import textwrap

import pytest
from harness.vault import COMMANDS, WIN, Vault, executed, play, texts

from envrig import Contract, Verdict
from envrig.core.errors import ContractError


def ruled(body, before=""):
    return Contract(Vault(), code=f"{before}class _Rules(Rules):\n{textwrap.indent(textwrap.dedent(body), '    ')}")


def test_an_action_is_blocked_or_replaced_and_extras_last_for_one_episode():
    env = ruled("""
        def filter_action(self, action, env_state):
            env_state.extras["n"] = env_state.extras.get("n", 0) + 1
            if env_state.extras["n"] == 1:
                return Blocked(reason="Not yet.")
            return Action(name="do", kwargs={"text": action.kwargs["text"].lower()})
    """)
    for _ in range(2):
        episode = play(env, "OPEN", "OPEN")
        assert (texts(episode), executed(episode.steps[1].effects)) == (["Not yet.", "You open."], ["open"])


def test_env_state_follows_the_episode():
    env = ruled("""
        def filter_observation(self, obs, env_state):
            s = env_state
            facts = (s.step_count, s.repetition_count, s.last_action_was_effective, s.open, s.goal_text)
            return Observation(text=repr(facts), data=obs.data)
    """)
    assert texts(play(env, "take", "take", "open")) == [
        "(1, 1, False, False, 'Get the ruby.')",
        "(2, 2, False, False, 'Get the ruby.')",
        "(3, 1, True, True, 'Get the ruby.')",
    ]


@pytest.mark.parametrize(
    ("edit", "choices"),
    [
        ("pass", tuple(COMMANDS)),
        ("obs.text = obs.text.split('Admissible commands:')[0]", None),
        ("obs.text = obs.text.replace(' close,', '')", ("look", "open", "take", "leave")),
        ("obs.data['admissible_commands'] = ['look']", ("look",)),
    ],
)
def test_what_the_code_leaves_of_the_admissible_commands_are_the_choices(edit, choices):
    shown = play(ruled(f"def filter_observation(self, obs, env_state):\n  {edit}\n  return obs"), "look").steps[0].shown
    assert (shown.text, shown.choices) == ("You look.", choices)


def test_of_a_response_only_the_observation_counts():
    env = ruled("""
        def modify_transition(self, action, response, env_state):
            env_state.won = env_state.open = True
            return EnvResponse(Observation(text="You won."), 1.0, True, False, {"won": True})

        def filter_observation(self, obs, env_state):
            return Observation(text=obs.text.upper())

        def evaluate(self):
            return True
    """)
    episode = play(env, "take", "look")
    assert (texts(episode), episode.verdict) == (["YOU WON."] * 2, Verdict(False, 0.0))
    assert play(env, *WIN).won


def test_imports_super_and_unbound_methods_work():
    body = """
        WORD = "take"

        def __init__(self, *args, **kwargs):
            super().__init__(*args, **kwargs)
            self.tries = 0

        @staticmethod
        def _text(action):
            return action.kwargs.get("text", "")

        @classmethod
        def _risky(cls, text):
            return cls.WORD in text

        def filter_action(self, action: Action, env_state: Any) -> Action | Stop:
            self.tries += 1
            if self._risky(_Rules._text(action)):
                return Stop(reason=f"Try {self.tries}, café.")
            return super().filter_action(action, env_state)
    """
    imports = "from typing import Any\nfrom envharness.core.types import (\n    Action, Blocked as Stop,\n)\n"
    assert texts(play(ruled(body, imports), "open", "take")) == ["You open.", "Try 2, café."]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("return action.text", r"line 3, `return action.text`\) raised AttributeError"),
        ("return", "an Action or Blocked"),
    ],
)
def test_a_crash_names_the_hook_and_the_line_as_written(line, words):
    with pytest.raises(ContractError, match=f"filter_action.*{words}"):
        play(ruled(f"def filter_action(self, action, env_state):\n  {line}"), "look")
