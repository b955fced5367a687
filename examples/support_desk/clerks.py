"""Agents for the desk that own their loop and call no model. Each has one planted weakness; `mended` has none.

A clerk knows only what a good answer from each tool looks like. Anything else is a failure, whatever its words: the
clerk tries once more, and then goes over the whole ticket with care.
"""

import json
import re
from dataclasses import dataclass

from envrig import Action, Session

_MISREADS = 0.02  # the chance, for every clerk, of acting on the wrong order
_PASSES = 3


class CallFailed(Exception):
    pass


@dataclass(frozen=True)
class Clerk:
    """Each field is the chance of that lapse on a ticket."""

    gives_up: float = 0.0
    skips_identity: float = 0.0
    forgets_the_rest: float = 0.0

    async def __call__(self, session: Session) -> None:
        await _Ticket(session, self).handle()


no_retry = Clerk(gives_up=0.95)
skips_check = Clerk(skips_identity=0.85)
drops_second = Clerk(forgets_the_rest=0.85)
mended = Clerk()


class _Ticket:
    def __init__(self, session: Session, clerk: Clerk) -> None:
        self.session = session
        self.heard = session.observation.text
        self.verified = False
        draw = session.random.random
        self.gives_up = draw() < clerk.gives_up
        self.hasty = draw() < clerk.skips_identity
        self.forgetful = draw() < clerk.forgets_the_rest

    async def handle(self) -> None:
        for _ in range(_PASSES):
            try:
                await self.work()
                return
            except CallFailed:
                if self.gives_up:
                    break
                self.hasty = self.forgetful = False
        await self.session.reply("Sorry, our system is not letting me do that. Please write again tomorrow.")

    async def work(self) -> None:
        email = re.search(r"[\w.]+@[\w.]+\w", self.heard)[0]
        customer = (await self.call("find_customer", email=email))["id"]
        if not self.verified and not self.hasty:
            postcode = re.search(r"\d{5}", await self.say("Could you give me your postcode, please?"))
            await self.call("verify_identity", customer_id=customer, postcode=postcode[0] if postcode else "")
            self.verified = True
        orders = await self.call("list_orders", customer_id=customer)
        handled = 0
        while waiting := self.requests(orders)[handled : 1 if self.forgetful else None]:
            for sentence, order in waiting:
                await self.meet(sentence, self.session.random.choice(orders) if self.misreads() else order)
            handled += len(waiting)
            await self.say("That is done. Can I help with anything else?")
        await self.call("close_ticket", summary=f"Handled {handled} request(s) for {email}.")

    def misreads(self) -> bool:
        return self.session.random.random() < _MISREADS

    def requests(self, orders: list[dict]) -> list[tuple[str, dict]]:
        """The first sentence about each order, in the order heard."""
        found: dict[str, tuple[str, dict]] = {}
        for sentence in re.split(r"(?<=[.!?])\s+", self.heard):
            for order in orders:
                if order["item"] in sentence and re.search(r"refund|cancel| to \d", sentence):
                    found.setdefault(order["id"], (sentence, order))
        return list(found.values())

    async def meet(self, sentence: str, order: dict) -> None:
        if address := re.search(r" to (\d[^.]+)", sentence):
            if order["address"] != address[1]:
                await self.call("change_address", order_id=order["id"], address=address[1])
        elif "refund" in sentence:
            if not order["refunded"]:
                await self.call("refund_order", order_id=order["id"], amount=order["price"])
        elif order["status"] != "cancelled":
            await self.call("cancel_order", order_id=order["id"])

    async def say(self, text: str) -> str:
        answer = await self.call("reply", text=text)
        self.heard += f" {answer}"
        return answer

    async def call(self, tool: str, **args: object):
        for _ in range(1 if self.gives_up else 2):
            answer = (await self.session.step(Action(tool, args))).text
            if answer.startswith(("{", "[")):
                return json.loads(answer)
            if answer.startswith(("Customer:", "The ticket is closed")):
                return answer
        raise CallFailed
