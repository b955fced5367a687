"""Free-form tasks that take the same call for each of several items, and that have no tool for finishing."""

import pytest

import envrig
from envrig import Action, Env, Observation, Tool, Verdict

ITEMS = ("A1", "B2")


def tool(name, *names):
    return Tool(
        name, name, {"type": "object", "properties": {n: {"type": "string"} for n in names}, "required": [*names]}
    )


class Depot(Env):
    tools = (tool("check_stock", "sku"), tool("ship", "order", "sku"), tool("notify", "order"))
    runs_in = "inline"
    max_steps = 15

    def tasks(self, split):
        return ["o1"]

    def reset(self, task, seed):
        self.made = set()
        return Observation("Ready.", goal="Ship A1 and B2 for order o1, and notify the customer.")

    def step(self, action):
        if action.tool != "check_stock":
            self.made.add(action.args.get("sku", "notice"))
        return Observation("ok")

    def evaluate(self):
        score = len(self.made & {*ITEMS, "notice"}) / 3
        return Verdict(score == 1, score)


def packer(tries=1, checks=True, drops=0.0):
    async def agent(session):
        items = ITEMS[:1] if session.random.random() < drops else ITEMS
        plan = [Action("check_stock", {"sku": sku}) for sku in items if checks]
        plan += [Action("ship", {"order": "o1", "sku": sku}) for sku in items]
        for action in [*plan, Action("notify", {"order": "o1"})]:
            for _ in range(tries):
                if (await session.step(action)).text == "ok":
                    break
            else:
                return

    return agent


@pytest.mark.parametrize("tries", [1, 4])
def test_a_skipped_check_is_named_though_the_guard_cuts_off_the_later_calls(tries, tmp_path):
    envrig.rig(env=Depot, agent=packer(tries, checks=False), out=tmp_path)
    assert envrig.load_harness(tmp_path / "harnesses" / "o1.yaml").weakness.name == "skipped_prerequisite"


def test_a_dropped_item_is_not_taken_for_a_skipped_step(tmp_path):
    envrig.evaluate(env=Depot, agent=packer(checks=False, drops=0.7), rollouts=12, out=tmp_path)
    names = [finding.weakness for finding in envrig.diagnose(tmp_path).findings]
    assert names[0] == "missing_action"
    assert "skipped_prerequisite" not in names
