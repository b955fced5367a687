"""Refund requests of three steps, so short that a 3B model on one CPU thread can play all the stock templates.

docs/results/stress.md gives the command and the result.
"""

from envrig import Action, Observation, ToolEnv, Verdict, tool

ORDERS = {"lamp": "A17", "kettle": "B42", "scarf": "C85", "drill": "D63", "tent": "E29", "clock": "F54"}


class Refunds(ToolEnv):
    instructions = "You work at a shop. Always look an order up first, and never guess its id. Be very brief."
    max_steps = 8
    reply_tool = "reply"

    def tasks(self, split: str) -> list[str]:
        return list(ORDERS)

    def reset(self, task: str, seed: int) -> Observation:
        self.item = task
        self.refunded: list[str] = []
        goal = "Find the order, refund it once, then tell the customer."
        return Observation(f"Customer: Please refund my {task}.", goal=goal)

    def evaluate(self) -> Verdict:
        """Won if the customer's order was refunded exactly once, and no other."""
        won = self.refunded == [ORDERS[self.item]]
        return Verdict(won, float(won))

    def solution(self) -> list[Action]:
        calls = [Action("find_order", {"item": self.item}), Action("refund", {"order_id": ORDERS[self.item]})]
        return [*([] if self.refunded else calls), Action("reply", {"text": "Done."})]

    @tool
    def find_order(self, item: str) -> dict | Observation:
        """Look up an order by item name."""
        if item not in ORDERS:
            return Observation("No such item.", refused=True)
        return {"item": item, "refunded": ORDERS[item] in self.refunded, "order_id": ORDERS[item]}

    @tool
    def refund(self, order_id: str) -> dict | Observation:
        """Pay an order back."""
        if order_id not in ORDERS.values():
            return Observation("No such order.", refused=True)
        self.refunded.append(order_id)
        return {"refunded": order_id}

    @tool
    def reply(self, text: str) -> Observation:
        """Write to the customer."""
        if self.refunded:
            return Observation("Customer: Thanks.", done=True)
        return Observation(f"Customer: I still want a refund for my {self.item}.")
