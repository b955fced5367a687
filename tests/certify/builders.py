"""Small harnesses and environments for the certifier's tests."""

import itertools
from textwrap import dedent

from envrig.certify import certify
from envrig.core.env import Env
from envrig.core.playthrough import replay
from envrig.core.types import Action, Observation, Tool, Verdict
from envrig.harness.build import build
from envrig.harness.spec import Harness
from envrig.runtime.lookup import Source
from envrig.runtime.pool import EnvPool

BOWL = "move-bowl-desk-small"
SOLUTION = ["go to drawer", "open drawer", "take bowl from drawer", "go to desk", "put bowl on desk"]
MUG = "wash-mug-table-large"


def stage(*actions, **rest):
    return {"stage": {"actions": actions, **rest}}


def kit(name, **params):
    return {"contract": {"kit": name, "params": params}}


def code(text):
    return {"contract": {"code": dedent(text)}}


def chain(*components, task=MUG, **rest):
    return {"chain": {"then": [{"task": task, "components": components}], **rest}}


def house(*components, **rest):
    return Harness.model_validate({"env": "house", "task": BOWL, "components": components, **rest})


def desk(*components, **rest):
    return Harness.model_validate({"env": "py", "task": "T1", "components": components, **rest})


def envs_of(env="house", **options):
    return EnvPool([Source.of(env, options)])


def check(harness, env="house", **given):
    with envs_of(env) as envs:
        return certify(harness, envs, **given)


def play(harness, actions, env="house", seed=0):
    with envs_of(env) as envs, envs.lease() as acquire, build(harness, acquire, seed) as built:
        return replay(built, harness.task, harness.seed, actions)


def kinds(result):
    return [fault.kind for fault in result.faults]


def texts(actions):
    return [str(action) for action in actions]


def _takes(*names):
    return {"type": "object", "properties": {name: {"type": "string"} for name in names}, "required": list(names)}


LOOK_UP = Action("look_up", {"ticket": "T1"})
REFUND = Action("refund", {"order": "ZX-4471", "reason": "damaged"})
POLICY = Action("policy")
FINISH = Action("finish")
WIN = [LOOK_UP, REFUND, FINISH]


class Desk(Env):
    """Free-form tools, no choices and no solution. The verdict turns at the refund, before the episode ends."""

    tools = (
        Tool("look_up", "", _takes("ticket")),
        Tool("refund", "", _takes("order", "reason")),
        Tool("policy"),
        Tool("finish"),
    )
    max_steps = 8
    runs_in = "inline"

    def tasks(self, split):
        return ["T1"]

    def reset(self, task, seed):
        self.refunded = False
        return Observation("A customer is waiting.", goal=f"Settle ticket {task}.")

    def step(self, action):
        if action == LOOK_UP:
            return Observation("Order ZX-4471 arrived broken.")
        if action == REFUND:
            self.refunded = True
            return Observation("Refunded.")
        if action in (POLICY, FINISH):
            return Observation("Noted.", done=action == FINISH)
        return Observation("Not found.", refused=True)

    def evaluate(self):
        return Verdict(self.refunded, float(self.refunded))


class SecretDesk(Desk):
    secret_solution = True

    def solution(self):
        return [FINISH] if self.refunded else [REFUND, FINISH]


class LiveDesk(Desk):
    """Never says the same thing twice."""

    deterministic = False
    calls = itertools.count()

    def step(self, action):
        seen = super().step(action)
        return Observation(f"{seen.text} ({next(self.calls)})", refused=seen.refused, done=seen.done)
