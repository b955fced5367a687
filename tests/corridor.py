"""An environment and agents whose true success rates can be worked out on paper."""

from envrig import Env, InputError, Observation, Verdict

DOORS = ("red", "green", "blue", "white", "black", "grey")


class Corridor(Env):
    """A task `N-NAME` has N rooms. A sign in each names the right door, and a wrong one ends the episode."""

    max_steps = 20
    runs_in = "inline"

    def tasks(self, split):
        return [f"8-{name}" for name in "abcdefghijkl"]

    def reset(self, task, seed):
        if not task.partition("-")[0].isdigit():
            raise InputError(f"Corridor has no task {task}.")
        self.rooms, self.at = int(task.partition("-")[0]), 0
        return Observation(self._room(), self._doors(), goal="Reach the end.")

    def step(self, action):
        if action.args["text"] not in self._doors():
            return Observation("No such door.", self._doors(), refused=True)
        if action.args["text"] != self._right(self.at):
            return Observation("You fall into a pit.", done=True)
        self.at += 1
        return Observation(self._room(), self._doors(), done=self.at == self.rooms)

    def evaluate(self):
        return Verdict(self.at == self.rooms, self.at / self.rooms)

    def solution(self):
        return [self._right(room) for room in range(self.at, self.rooms)]

    def _room(self):
        return f"Room {self.at}. Sign {right_door(self.at)}."

    def _doors(self):
        return [f"open {colour} {self.at}" for colour in DOORS]

    def _right(self, room):
        return f"open {DOORS[right_door(room)]} {room}"


def right_door(room):
    return (room * 5 + 2) % len(DOORS)


def walker(care, retries=True):
    """Takes the right door with chance `care`, so it wins N rooms with chance `care ** N`."""

    async def walk(session):
        while not session.done:
            words = session.observation.text.replace(".", "").split()
            if words[-2:-1] == ["Sign"]:
                door = (int(words[-1]) + (session.random.random() >= care)) % len(DOORS)
                action = f"open {DOORS[door]} {words[-3]}"
            elif not retries:
                return
            await session.step(action)

    return walk


careless = walker(0.7)


class Drafting:
    """A designer that writes these drafts in turn."""

    def __init__(self, *drafts):
        self.drafts = drafts

    async def write(self, brief):
        return self.drafts[len(brief.refusals)] if len(brief.refusals) < len(self.drafts) else None
