"""A conversation whose tools answer in JSON."""

from envrig import Action, Observation, ToolEnv, Verdict, tool
from envrig.core.playthrough import Playthrough

FIND = Action("find", {"name": "Ada"})
PAY = Action("pay", {"account": "A-17", "amount": 5})
HELLO = Action("reply", {"text": "Shall I pay from that account?"})


class Bank(ToolEnv):
    runs_in = "inline"
    max_steps = 12
    reply_tool = "reply"
    instructions = "Never pay twice."

    def tasks(self, split):
        return ["pay"]

    def reset(self, task, seed):
        self.paid = []
        return Observation("Hello, I am Ada.", goal="Pay 5 for the customer.")

    def evaluate(self):
        return Verdict(self.paid == [("A-17", 5)], float(self.paid == [("A-17", 5)]))

    @tool(role="read")
    def find(self, name: str) -> dict:
        return {"account": "A-17", "balance": 1234, "owner": {"name": name, "city": "Oakby"}}

    @tool(role="write")
    def pay(self, account: str, amount: int = 5) -> dict:
        self.paid.append((account, amount))
        return {"paid": amount}

    @tool(role="write")
    def close_account(self) -> list[dict]:
        return [{"closed": True}]

    @tool(role="speak")
    def reply(self, text: str) -> str:
        return "Yes, please pay from A-17."


def played(env, *actions):
    play = Playthrough(env, "pay", 0)
    play.step_through(actions)
    return play.finish()
