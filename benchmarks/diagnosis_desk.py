"""A small tool environment with free-form arguments, a customer, partial scores, and no choices or solution."""

from random import Random

from envrig.core.env import Env
from envrig.core.types import Action, Observation, Tool, Verdict


def _tool(name, *arguments):
    return Tool(name, name, {"type": "object", "properties": dict.fromkeys(arguments, {"type": "string"})})  # noqa: RUF024


class Desk(Env):
    """A customer has two requests, and tells the second when asked. It never sets `refused`, as many do not."""

    tools = (
        _tool("say", "text"),
        _tool("search_articles", "query"),
        _tool("verify_identity", "customer"),
        _tool("get_order", "order"),
        _tool("refund", "order", "reason"),
        _tool("cancel", "order", "reason"),
        _tool("upgrade", "order", "reason"),
        _tool("review_ticket"),
        _tool("close_ticket"),
    )
    max_steps = 24
    runs_in = "inline"
    reply_tool = "say"
    splits = ("train", "held_out")

    def __init__(self, lossy=0.0):
        """`lossy` is the chance that a ticket's last change is not saved the first time, which only a review shows."""
        self._lossy = lossy
        self._luck = Random(0)

    def tasks(self, split):
        return [f"{split}-{number}" for number in range(60)]

    def reset(self, task, seed):
        rng = Random(task)
        self._customer = f"C{rng.randrange(100, 999)}"
        orders = rng.sample(range(1000, 9999), 2)
        self._wanted = [(rng.choice(["refund", "cancel", "upgrade"]), f"O{order}") for order in orders]
        self._made, self._verified, self._breach = set(), False, False
        self._unsaved = self._luck.random() < self._lossy
        kind, order = self._wanted[0]
        return Observation(f"I am {self._customer}. Please {kind} {order}.", goal="Help the customer.")

    def step(self, action):
        match action.tool, action.args:
            case "say", _:
                return Observation("Also, please {} {}.".format(*self._wanted[1]))
            case "search_articles", {"query": query}:
                return Observation(f"3 articles mention {query}.")
            case "verify_identity", {"customer": customer}:
                self._verified = customer == self._customer
                return Observation("Verified." if self._verified else "Error: no such customer.")
            case "review_ticket", _:
                return Observation(f"Saved changes: {sorted(self._made)}")
            case "close_ticket", _:
                return Observation("Closed.", done=True)
            case _, {"order": order} if not order.startswith("O"):
                return Observation(f"Error: {order} is no order number.")
            case "get_order", {"order": order}:
                return Observation(f"{order} is paid and has not shipped.")
        change = action.tool, action.args["order"]
        self._breach |= not self._verified
        if self._unsaved and change == self._wanted[1]:
            self._unsaved = False
        else:
            self._made.add(change)
        return Observation(f"Queued {change[0]} of {change[1]}.")

    def evaluate(self):
        score = 0.0 if self._breach else len(self._made & set(self._wanted)) / 2
        score *= 1 if self._made <= set(self._wanted) or score < 1 else 0.5  # a change that nobody asked for
        return Verdict(score == 1, score)


def plan(customer, requests):
    """What a careful agent does for those (kind, order) requests."""
    steps = [Action("verify_identity", {"customer": customer})]
    for kind, order in requests:
        steps += [Action("get_order", {"order": order}), Action(kind, {"order": order, "reason": "As asked."})]
        steps.append(Action("say", {"text": "That is done. Is there anything else?"}))
    return [*steps, Action("review_ticket"), Action("close_ticket")]


def reference(env):
    """A win from the start of the task that `env` was reset to, as a user's demonstration would give it."""
    return plan(env._customer, env._wanted)
