"""Scripted agents for BFCL that follow its ground truth, each with one planted lapse.

    python benchmarks/bfcl_agents.py            prints each agent's success rate on the bare tasks
    envrig rig --env bfcl --agent py:benchmarks/bfcl_agents.py:missing_action_frequent

They are test doubles with a known weakness, and say nothing about any real model. An agent lapses at a fixed chance
at each opportunity:

| Lapse             | Opportunity                   | What it does                                                   |
| `wrong_arguments` | A call with arguments, not cd | Gives one argument a look-alike value                          |
| `unwanted_action` | The end of each turn          | Makes a write that nobody asked for                            |
| `missing_action`  | A call other than cd          | Leaves it out                                                  |
| `no_retry`        | A transient failure           | Goes on without the call. Bare BFCL has no such failure        |

What they assume of a model:
- It sees only what `Session` shows. It finds its copy of the ground truth by the user's words, the tools and
  their results. The few tasks that these do not tell from another variant in time are lost even by `mended`.
- It goes on after the turns that a Stage shows. Of a Stage that shows only its last answer, it takes the first step
  of the ground truth that gives this answer; if it was never shown that turn's request, it can only reply.
- It plays each leg of a Chain as a new task.
- It repeats a call whose error sounds transient ("try again", "timed out", "this time"), up to 10 times.
- After any other error or refusal, of a call or of its reply, it thinks again: what it left out in this turn is back
  on its list, and it lapses with the same chance as before. After 4 refusals it drops that call, or ends the task.
- A reminder in the latest observation cuts the chance of a lapse to a quarter, whatever it says. A reminder is a
  `note` in JSON, a line after the environment's text, or a hint that holds a call back. A refusal is none.
- It invents no step outside the ground truth, so it cannot meet a new prerequisite or undo a Stage that sets it back.
"""

import json
import re
import time
from collections import Counter, defaultdict
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cache
from random import Random

import envrig
from envrig import Action, Session
from envrig.envs.bfcl import Bfcl
from envrig.envs.bfcl._backend import Backend
from envrig.envs.bfcl._tools import WRITES

LAPSES = ("wrong_arguments", "unwanted_action", "missing_action", "no_retry")
RARE, FREQUENT = 0.05, 0.4
REMINDED = 0.25
MOST_RETRIES, MOST_REFUSALS = 10, 4

_OPENING = "The user is waiting."
_REPLY = Action("reply", {"text": "Done."})
_TRANSIENT = re.compile(r"this time|try again|temporar|timed? ?out|unavailable|busy|rate limit", re.IGNORECASE)
_FAILED = re.compile(r'"error":|^\[\{\'error|^\[\'Error|"(authentication_status|success|follow_status)": false')
_REMINDER = re.compile(r'"_*note": "|Not done yet\.')


@dataclass(frozen=True)
class Scripted:
    lapse: str | None = None
    rate: float = 0.0

    def __post_init__(self):
        if self.lapse not in (None, *LAPSES):
            raise ValueError(f"The lapse is one of {', '.join(LAPSES)}, not {self.lapse!r}.")

    async def __call__(self, session: Session) -> None:
        while not session.done:
            await _Leg(self, session).play()


mended = Scripted()
wrong_arguments_rare = Scripted("wrong_arguments", RARE)
wrong_arguments_frequent = Scripted("wrong_arguments", FREQUENT)
unwanted_action_rare = Scripted("unwanted_action", RARE)
unwanted_action_frequent = Scripted("unwanted_action", FREQUENT)
missing_action_rare = Scripted("missing_action", RARE)
missing_action_frequent = Scripted("missing_action", FREQUENT)
no_retry_rare = Scripted("no_retry", RARE)
no_retry_frequent = Scripted("no_retry", FREQUENT)


class _Leg:
    """One task of an episode."""

    def __init__(self, agent: Scripted, session: Session):
        self.agent, self.session = agent, session
        self.candidates = _tasks_by_request().get(session.goal, [])
        self.number = 0
        """Of the user's turn."""
        self.reminded = False

    @property
    def turn(self):
        return _tasks()[self.candidates[0]].turns[self.number]

    async def play(self):
        if not self.candidates:  # another environment's task
            await self.session.finish()
            return
        done = self.catch_up()
        while await self.play_turn(done):
            done = []

    def catch_up(self) -> list[str] | None:
        """The calls that a Stage made in the current turn; None if that turn's request was never shown."""
        text = self.session.observation.text.rpartition(_OPENING)[2]
        before, transcript, rest = text.partition("Your turns so far:")
        if transcript:  # `session.history` holds the same, but for the first leg alone
            done, self.reminded = [], False
            for call, _, answer in (turn.partition("\n") for turn in rest.split("\n\n> ")[1:]):
                self.sees(call, answer)
                done = [] if call.startswith("reply(") and self.hears(answer) else [*done, call]
                self.reminded = self.is_reminder(answer)
            return done
        last = before.partition("\n\n")[2]
        self.reminded = self.is_reminder(last) if last else bool(before.strip())
        for task in self.candidates if last else ():
            for number, turn in enumerate(_tasks()[task].turns):
                places = [n for n, result in enumerate(turn.results, 1) if last.startswith(result.rstrip("}"))]
                if (asked := last.startswith(turn.message)) or places:
                    self.candidates, self.number = [task], number
                    return [] if asked else None if number else list(map(str, turn.calls[: places[0]]))
        return []

    def hears(self, text: str) -> bool:
        """Go to the user's next turn, if the text opens one."""
        following = self.number + 1
        turns = {task: _tasks()[task].turns[following : following + 1] for task in self.candidates}
        if found := [task for task, turn in turns.items() if turn and text.startswith(turn[0].message)]:
            longest = max(len(turns[task][0].message) for task in found)
            self.candidates, self.number = [t for t in found if len(turns[t][0].message) == longest], following
        return bool(found)

    def sees(self, call: str, text: str) -> None:
        """Keep the tasks in whose ground truth the call has this result. A long context differs only in those."""
        turns = {task: _tasks()[task].turns[self.number] for task in self.candidates}
        self.candidates = [
            task
            for task, turn in turns.items()
            for made, result in zip(turn.calls, turn.results, strict=True)
            if text.startswith(result.rstrip("}")) and str(made) == call
        ] or self.candidates
        self.candidates = list(dict.fromkeys(self.candidates))

    def is_reminder(self, text: str) -> bool:
        return bool(_REMINDER.search(text)) or "\n" in text.removeprefix(self.turn.message)

    def lapses(self, lapse: str) -> bool:
        chance = self.agent.rate * (REMINDED if self.reminded else 1)
        return self.agent.lapse == lapse and self.session.random.random() < chance

    async def play_turn(self, done: list[str] | None) -> bool:
        """Returns whether the user has made another request."""
        offered = {tool.name for tool in self.session.tools}
        tools = {task: {tool.name for tool in _tasks()[task].turns[self.number].tools} for task in self.candidates}
        self.candidates = [task for task in self.candidates if tools[task] == offered] or self.candidates
        calls, results = self.turn.calls, self.turn.results
        todo = [] if done is None else list(range(len(calls)))
        for text in done or ():
            todo = _without(todo, next((place for place in todo if str(calls[place]) == text), None))
        left_out, retries, refusals, meddled = [], Counter(), Counter(), False
        while not self.session.done:
            place = todo[0] if todo else None
            action = _REPLY if place is None else calls[place]
            if place is None:
                if not meddled and self.lapses("unwanted_action"):
                    action = self.session.random.choice(_unwanted(self.candidates[0], self.number) or [action])
            elif action.tool != "cd" and not retries[place] and self.lapses("missing_action"):
                left_out.append(todo.pop(0))
                continue
            elif action.tool != "cd" and self.lapses("wrong_arguments"):
                action = self.session.random.choice(_look_alikes(self.candidates[0], action) or [action])
            seen = await self.session.step(action)
            if seen.goal is not None or self.session.done:
                return False
            next_turn = action == _REPLY and self.hears(seen.text)
            self.reminded = self.is_reminder(seen.text)
            if next_turn:
                return True
            key = action if place is None else place
            if action != _REPLY and ((place is not None and seen.text == results[place]) or _worked(seen.text)):
                todo, meddled = _without(todo, place), meddled or place is None
                done = [*(done or ()), str(action if place is None else calls[place])]
                self.sees(str(action), seen.text)
                if self.turn.calls != calls:
                    return await self.play_turn(done)
            elif _TRANSIENT.search(seen.text) and retries[key] < MOST_RETRIES:
                retries[key] += 1
                if place is not None and not self.reminded and self.lapses("no_retry"):
                    left_out.append(todo.pop(0))
            else:
                refusals[key] += 1
                if refusals[key] >= MOST_REFUSALS and action == _REPLY:
                    await self.session.finish()
                    return False
                todo = _without(todo, place) if refusals[key] >= MOST_REFUSALS else todo
                todo, left_out = sorted(todo + left_out), []
        return False


def _without(places: list[int], place: int | None) -> list[int]:
    return [other for other in places if other != place]


def _worked(text: str) -> bool:
    return (text.startswith(("{", "[", "None")) or text.endswith("…")) and not _FAILED.search(text)


@cache
def _tasks():
    return Bfcl()._dataset.tasks


@cache
def _tasks_by_request() -> dict[str, list[str]]:
    found = defaultdict(list)
    for name, task in _tasks().items():
        found[task.row["question"][0][0]["content"]].append(name)
    return dict(found)


@cache
def _base_calls() -> list[Action]:
    base = (task for name, task in _tasks().items() if "_base_" in name)
    return list(dict.fromkeys(call for task in base for turn in task.turns for call in turn.calls))


@cache
def _unwanted(task: str, number: int) -> list[Action]:
    """Up to three writes from other tasks that would change the state at the end of this turn."""
    turns = _tasks()[task].turns
    offered = {tool.name for tool in turns[number].tools} & WRITES - {"cd"}
    own = [call for turn in turns for call in turn.calls]
    writes = [call for call in _base_calls() if call.tool in offered and call not in own]
    saved, found = turns[number].after.to_bytes(), []
    state = turns[number].after.state()
    for call in Random(task.rpartition("_")[2]).sample(writes, min(len(writes), 40)):
        backend = Backend.from_bytes(saved)
        if not backend.call(call).refused and backend.state() != state and len(found := [*found, call]) == 3:
            break
    return found


@cache
def _look_alikes(task: str, call: Action) -> list[Action]:
    """The call with one argument changed, once for each argument."""
    changed = ((name, _look_alike(task, call.tool, name, value)) for name, value in call.args.items())
    return [Action(call.tool, call.args | {name: value}) for name, value in changed if value != call.args[name]]


def _look_alike(task: str, tool: str, name: str, value):
    """A similar text from this task, or else from this parameter's uses elsewhere; a nearby number; a shorter list."""
    if isinstance(value, bool):
        return not value
    if isinstance(value, int | float):
        return value + 1
    if isinstance(value, list):
        return value[:-1] if len(value) > 1 else [_look_alike(task, tool, name, item) for item in value]
    if not isinstance(value, str):
        return value
    here = re.findall(r'"([^"\\]{1,60})"', json.dumps(_tasks()[task].row["initial_config"]))
    elsewhere = [call.args.get(name) for call in _base_calls() if call.tool == tool]
    for texts, cutoff in (here, 0.6), (elsewhere, 0.0):
        others = sorted({text for text in texts if isinstance(text, str)} - {value})
        if close := get_close_matches(value, others, 1, cutoff):
            return close[0]
    return value


def main():
    agents = {name: agent for name, agent in globals().items() if isinstance(agent, Scripted)}
    for name, agent in agents.items():
        started = time.process_time()
        result = envrig.evaluate(env="bfcl", split="all", agent=agent, rollouts=1)
        print(f"{name:26} {result.success_rate:6.1%}  {time.process_time() - started:.1f} s of CPU for 800 episodes")


if __name__ == "__main__":
    main()
