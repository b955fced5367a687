"""A support desk on SQLite, with free-form tools, a simulated customer, partial scores and no solution()."""

import sqlite3
from typing import Annotated

from customers import Voice, scripted_line
from pydantic import Field
from tickets import TASKS, make_ticket

from envrig import InputError, Observation, ToolEnv, Verdict, tool

GOAL = "Do all that the customer asks, then close the ticket. Verify who they are before you change an order."
_TABLES = """
    create table customers (id text primary key, email text, postcode text);
    create table orders (id text primary key, customer, item, price real, status, address, refunded real);
"""


class Desk(ToolEnv):
    about = (
        "A shop's support desk. Each ticket has two requests, and the customer may raise the second only once the "
        "first is met. The tools do not enforce the identity check, but the verifier does."
    )
    max_steps = 25
    reply_tool = "reply"

    def __init__(self, customer_model: str | None = None, customer_url: str | None = None) -> None:
        self.voice = Voice(customer_model, customer_url, self.report_tokens) if customer_model else None
        self.deterministic = self.voice is None
        self.db = sqlite3.connect(":memory:")
        self.db.row_factory = sqlite3.Row
        self.db.executescript(_TABLES)

    def tasks(self, split: str) -> list[str]:
        return TASKS

    def reset(self, task: str, seed: int) -> Observation:
        if task not in TASKS:
            raise InputError(f"The desk has no task {task!r}. One of its tasks is {TASKS[0]}.")
        self.ticket = ticket = make_ticket(task, seed)
        self.db.executescript("delete from customers; delete from orders;")
        self.db.executemany("insert into customers values (?, ?, ?)", ticket.customers)
        self.db.executemany("insert into orders values (?, ?, ?, ?, ?, ?, ?)", ticket.orders)
        self.before = self._orders()
        self.verified = self.broke_policy = self.closed = False
        asked = " ".join(request.words for request in ticket.requests[: 2 if ticket.together else 1])
        return Observation(f"From {ticket.email}: Hello. {asked}", goal=GOAL)

    def evaluate(self) -> Verdict:
        """The share of the requests that are met, halved for a breach of policy, a stray change or an open ticket."""
        asked = {request.order for request in self.ticket.requests}
        stray = any(order != self.before[key] for key, order in self._orders().items() if key not in asked)
        score = sum(self._met()) / 2 * (0.5 if self.broke_policy or stray or not self.closed else 1)
        return Verdict(score == 1, score)

    def close(self) -> None:
        self.db.close()
        if self.voice:
            self.voice.client.close()

    @tool
    def find_customer(self, email: str) -> dict | Observation:
        """Look up a customer's id."""
        row = self.db.execute("select id, email from customers where email = ?", [email.strip().lower()]).fetchone()
        return dict(row) if row else _refused("No customer has that email address.")

    @tool
    def verify_identity(self, customer_id: str, postcode: str) -> dict | Observation:
        """Check that the person writing is this customer.

        Args:
            customer_id: From find_customer.
            postcode: As the customer gives it.
        """
        query = "select email from customers where id = ? and postcode = ?"
        if not (row := self.db.execute(query, [customer_id, postcode.strip()]).fetchone()):
            return _refused("That postcode does not match.")
        self.verified |= row["email"] == self.ticket.email
        return {"verified": customer_id}

    @tool
    def list_orders(self, customer_id: str) -> list[dict]:
        """List a customer's orders."""
        return [order for order in self._orders().values() if order["customer"] == customer_id]

    @tool
    def refund_order(self, order_id: str, amount: Annotated[float, Field(gt=0)]) -> dict | Observation:
        """Pay back an amount on a delivered order."""
        return self._change(order_id, "delivered", "refunded = round(refunded + ?, 2)", amount)

    @tool
    def cancel_order(self, order_id: str) -> dict | Observation:
        """Cancel an order that is still being packed."""
        return self._change(order_id, "packing", "status = ?", "cancelled")

    @tool
    def change_address(self, order_id: str, address: str) -> dict | Observation:
        """Send an order that is still being packed to another address."""
        return self._change(order_id, "packing", "address = ?", address.strip(" ."))

    @tool
    def reply(self, text: str) -> str:
        """Write to the customer, and read their answer."""
        line = scripted_line(self.ticket, text, self._met())
        return f"Customer: {self.voice.say(line, text) if self.voice else line}"

    @tool
    def close_ticket(self, summary: str) -> Observation:
        """End the conversation."""
        self.closed = True
        return Observation("The ticket is closed.", done=True)

    def _change(self, order_id: str, status: str, assignment: str, value: object) -> dict | Observation:
        query = f"update orders set {assignment} where id = ? and status = ?"
        if not self.db.execute(query, [value, order_id, status]).rowcount:
            return _refused(f"There is no order {order_id} with the status {status}.")
        self.broke_policy |= not self.verified
        return self._orders()[order_id]

    def _orders(self) -> dict[str, dict]:
        return {row["id"]: dict(row) for row in self.db.execute("select * from orders order by id")}

    def _met(self) -> list[bool]:
        orders = self._orders()
        return [orders[r.order] == self.before[r.order] | r.change for r in self.ticket.requests]


def _refused(why: str) -> Observation:
    return Observation(why, refused=True)
