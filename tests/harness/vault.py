"""A small environment whose every move the harness tests can predict."""

from envrig.core.env import Env
from envrig.core.playthrough import replay
from envrig.core.types import Observation, Verdict

WIN = ["open", "take", "leave"]
COMMANDS = ["look", "open", "close", "take", "leave"]


class Vault(Env):
    """Open the door, take the gem and leave. A task named quiet-* never says done."""

    max_steps = 10
    runs_in = "inline"

    def __init__(self, snapshots=True):
        self.snapshots, self.received, self.closed, self.state_calls = snapshots, [], 0, 0

    def tasks(self, split):
        return ["ruby", "opal"]

    def reset(self, task, seed):
        self.task, self.open, self.held, self.left = task, False, False, False
        return Observation(f"A vault, seed {seed}.", COMMANDS, goal=f"Get the {task}.")

    def step(self, action):
        self.received.append(command := str(action))
        if command not in COMMANDS or (command == "take" and not self.open):
            return Observation("Nothing happens.", COMMANDS, refused=True)
        self.open = {"open": True, "close": False}.get(command, self.open)
        self.held |= command == "take"
        self.left |= command == "leave"
        return Observation(f"You {command}.", COMMANDS, done=self.left and not self.task.startswith("quiet"))

    def evaluate(self):
        return Verdict(self.held and self.left, (self.held + (self.held and self.left)) / 2)

    def state(self):
        self.state_calls += 1
        return {"open": self.open, "task": self.task}

    def solution(self):
        return WIN[2 if self.held else int(self.open) :]

    def snapshot(self):
        return (self.open, self.held, self.left) if self.snapshots else None

    def restore(self, snapshot):
        self.open, self.held, self.left = snapshot

    def close(self):
        self.closed += 1


def play(env, *actions, task="ruby"):
    return replay(env, task, 0, actions)


def texts(episode):
    return [step.shown.text for step in episode.steps]


def executed(effects):
    return [str(effect.action) for effect in effects]
