"""A desk with free-form tools, no choices and no solution, and short ways to put briefs to a scripted designer."""

import asyncio
import json
from dataclasses import replace

from scripted import Scripted

from envrig import Action, Env, Harness, Observation, Tool, Verdict
from envrig.core.band import Band
from envrig.design.brief import Aim, Brief
from envrig.design.model import ModelDesigner
from envrig.diagnosis import diagnose
from envrig.models.lookup import open_model
from envrig.runtime.ledger import Ledger
from envrig.runtime.lookup import Source
from envrig.runtime.pool import EnvPool
from envrig.runtime.recorded_model import RecordedModel
from envrig.runtime.runner import NamedAgent, Runner
from envrig.runtime.store import Store

MUG = "wash-mug-table-large"
MUG_WIN = ["go to desk", "take mug from desk", "go to sink", "wash mug", "go to table", "put mug on table"]


def _strings(*names):
    return {"type": "object", "properties": {name: {"type": "string"} for name in names}, "required": list(names)}


class Desk(Env):
    about = "A support desk. A refund needs the order's number backwards as its code."
    tools = (
        Tool("look_up", "Find a customer's order.", _strings("customer")),
        Tool("refund", "Refund an order.", _strings("code")),
    )
    max_steps = 6
    runs_in = "inline"
    note = ""

    def tasks(self, split):
        return ["ada", "bo", "cy", "di", "ed"]

    def reset(self, task, seed):
        self.customer, self.found, self.refunded = task, False, False
        return Observation("The desk is open.", goal=f"Refund {task}")

    def step(self, action):
        if action.args.get("customer") == "boom":
            raise RuntimeError("the database is down")
        if action.tool == "look_up" and action.args["customer"] == self.customer:
            self.found = True
            return Observation(f"{self.note}Order 4471")
        if action.tool == "refund" and self.found and action.args["code"] == "1744":
            self.refunded = True
            return Observation("Refunded.", done=True)
        return Observation("No such record.", refused=True)

    def evaluate(self):
        return Verdict(self.refunded, float(self.refunded))

    def state(self):
        return {"looked_up": self.found}


async def clerk(session):
    """Serves one customer, and never retries."""
    seen = await session.step(Action("look_up", {"customer": session.goal.split()[-1]}))
    await session.step(Action("refund", {"code": seen.text[-4:][::-1]}))


def reply(*components, weakness="no_retry", **more):
    return json.dumps({"reasoning": "It gives up.", "weakness": weakness, "components": components, **more})


def kit(name, **params):
    return {"contract": {"kit": name, "params": params}}


def code(text):
    return {"contract": {"code": text}}


def prompt(request):
    """The brief's own message."""
    return request["messages"][-1]["content"]


def write(script, env="house", task=MUG, agent=None, **changes):
    """(the draft, the requests, the brief) for a brief from two episodes of the agent."""

    async def idle(session):
        await session.step("look")

    async def main(server, envs):
        store, model = Store.begin(None, {}), open_model(server.spec, retries=0)
        runner, bare = Runner(envs, store, Ledger(store), 0, 1), Harness(env=envs.main.name, task=task)
        episodes = await runner.play(bare, NamedAgent("agent", agent or idle), "baseline", range(2))
        brief = Brief(bare, Aim.EASIER, Band(0.3, 0.7), 0.0, episodes, tuple(diagnose(episodes)))
        reference = tuple(Action("do", {"text": text}) for text in MUG_WIN) if task == MUG else None
        brief = replace(brief, **{"reference": reference, **changes})
        try:
            return await ModelDesigner(RecordedModel(model, runner, "designer"), envs).write(brief), brief
        finally:
            await model.close()
            store.close()

    with Scripted(script) as server, EnvPool([Source.of(env)]) as envs:
        draft, brief = asyncio.run(main(server, envs))
    return draft, server.requests, brief
