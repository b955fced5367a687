"""An environment that the learner can learn in a few thousand steps, and that counts what is asked of it."""

from collections import Counter

from envrig import Env, Observation, Verdict

THINGS = {"train": ("book", "lamp", "vase", "coat"), "test": ("drum", "kite", "rope")}
PLACES = ("mill", "farm", "dock", "bank")
calls = Counter()


class Post(Env):
    """Fetch a thing, stamp it, and send it to a place. Sending ends the episode; each part is a third of the score."""

    max_steps = 12
    runs_in = "inline"
    splits = ("train", "test")

    def tasks(self, split):
        return [f"{thing}-{place}" for thing in THINGS[split] for place in PLACES]

    def reset(self, task, seed):
        self.thing, self.place = task.split("-")
        self.held, self.stamped, self.sent = None, False, None
        return Observation("A counter.", self._choices(), goal=f"Send the {self.thing} to the {self.place}.")

    def step(self, action):
        calls["step"] += 1
        if action.args["text"] not in self._choices():
            return Observation("No.", self._choices(), refused=True)
        verb, noun = action.args["text"].split()
        if verb == "fetch":
            self.held, self.stamped = noun, False
        self.stamped |= verb == "stamp"
        self.sent = noun if verb == "ship" else None
        return Observation("Done.", self._choices(), done=self.sent is not None)

    def evaluate(self):
        right = self.held == self.thing
        parts = right + (right and self.stamped) + (right and self.stamped and self.sent == self.place)
        return Verdict(parts == 3, parts / 3)

    def solution(self):
        calls["solution"] += 1
        done = (self.held == self.thing) * (1 + self.stamped)
        return [f"fetch {self.thing}", f"stamp {self.thing}", f"ship {self.place}"][done:]

    def _choices(self):
        fetch = [f"fetch {thing}" for things in THINGS.values() for thing in things if thing != self.held]
        return ["wait here", *fetch, *([f"stamp {self.held}", *(f"ship {p}" for p in PLACES)] if self.held else [])]
