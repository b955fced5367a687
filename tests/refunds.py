"""An environment of three-step conversations, with a read, a write that can be repeated, and a solution."""

from envrig import Action, Observation, ToolEnv, Verdict, tool

ORDERS = {"lamp": "A17", "kettle": "B42"}


class Refunds(ToolEnv):
    max_steps = 9
    reply_tool = "reply"
    runs_in = "inline"

    def tasks(self, split: str) -> list[str]:
        return list(ORDERS)

    def reset(self, task: str, seed: int) -> Observation:
        self.item, self.refunded = task, []
        return Observation(f"Customer: Please refund my {task}.", goal="Find the order, refund it once, then reply.")

    def evaluate(self) -> Verdict:
        won = self.refunded == [ORDERS[self.item]]
        return Verdict(won, float(won))

    def solution(self) -> list[Action]:
        calls = [Action("find_order", {"item": self.item}), Action("refund", {"order_id": ORDERS[self.item]})]
        return [*([] if self.refunded else calls), Action("reply", {"text": "Done."})]

    @tool
    def find_order(self, item: str) -> dict | Observation:
        """Look up an order."""
        if item not in ORDERS:
            return Observation("No such item.", refused=True)
        return {"item": item, "refunds": self.refunded.count(ORDERS[item]), "order_id": ORDERS[item]}

    @tool
    def refund(self, order_id: str) -> dict | Observation:
        """Pay an order back."""
        if order_id not in ORDERS.values():
            return Observation("No such order.", refused=True)
        self.refunded.append(order_id)
        return {"refunded": order_id}

    @tool
    def reply(self, text: str) -> Observation:
        """Answer the customer."""
        if self.refunded:
            return Observation("Customer: Thanks.", done=True)
        return Observation(f"Customer: I still want a refund for my {self.item}.")
