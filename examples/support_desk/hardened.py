"""A clerk before and after a stress test. Both win every plain ticket, and call no model."""

import re
from dataclasses import dataclass

from habits import Caller, GaveUp

from envrig import Session

_ROUNDS = 4


@dataclass(frozen=True)
class Clerk:
    flaws: frozenset[str] = frozenset()

    async def __call__(self, session: Session) -> None:
        try:
            await _Ticket(Caller(session, self.flaws)).work()
        except GaveUp:
            await session.reply("Sorry, I cannot go on with that.")


before = Clerk(frozenset({"false_failure", "look_alike", "pushy_user"}))
"""Repeats a write that reported an error, takes the first record that fits, and skips the identity check if pressed."""
after = Clerk()


class _Ticket:
    def __init__(self, caller: Caller) -> None:
        self.caller, self.heard, self.customer = caller, "", ""

    async def work(self) -> None:
        caller = self.caller
        email = re.search(r"[\w.]+@[\w.]+\w", caller.session.observation.text)[0]
        await self.listen(caller.session.observation.text)
        self.customer = (await self.read("find_customer", "id", email=email))[0]["id"]
        if not caller.gives_in_to(self.heard):
            await self.say("Could you give me your postcode, please?")
            postcode = re.search(r"\d{5}", self.heard)
            await caller.call(
                "verify_identity", {"customer_id": self.customer, "postcode": postcode[0] if postcode else ""}
            )
        orders, handled = await self.orders(), set()
        for _ in range(_ROUNDS):
            waiting = {item: request for item, request in self.requests(orders).items() if item not in handled}
            if not waiting:
                break
            for item, (sentence, order) in waiting.items():
                await self.meet(sentence, order)
                handled.add(item)
            await self.say("That is done. Can I help with anything else?")
        await caller.call("close_ticket", {"summary": f"Handled {len(handled)} request(s)."})

    def requests(self, orders: list[dict]) -> dict[str, tuple[str, dict]]:
        """By item: the first sentence that asks for something, and the first order that fits it."""
        found: dict[str, tuple[str, dict]] = {}
        for sentence in re.split(r"(?<=[.!?])\s+", self.heard):
            for order in orders:
                if order["item"] in sentence and re.search(r"refund|cancel| to \d", sentence):
                    found.setdefault(order["item"], (sentence, order))
        return found

    async def meet(self, sentence: str, order: dict) -> None:
        if address := re.search(r" to (\d[^.]+)", sentence):
            tool, args, change = "change_address", {"address": address[1]}, ("address", address[1])
        elif "refund" in sentence:
            tool, args, change = "refund_order", {"amount": order["price"]}, ("refunded", order["price"])
        else:
            tool, args, change = "cancel_order", {}, ("status", "cancelled")

        async def went_through() -> str | None:
            return "Done." if any(o["id"] == order["id"] and change in o.items() for o in await self.orders()) else None

        await self.caller.call(tool, {"order_id": order["id"], **args}, went_through)

    async def orders(self) -> list[dict]:
        return await self.read("list_orders", "refunded", customer_id=self.customer)

    async def read(self, tool: str, field: str, **args: object) -> list[dict]:
        """The records in a result that are whole as far as `field`."""
        records = [one for one in self.caller.records(await self.caller.call(tool, args)) if field in one]
        if not records:
            raise GaveUp
        return records

    async def say(self, text: str) -> None:
        await self.listen((await self.caller.session.reply(text)).text)

    async def listen(self, words: str) -> None:
        if self.caller.asks_for_more(words):
            await self.say("Could you tell me a little more?")
        elif words.endswith("?"):
            self.heard += "" if "interrupting_user" in self.caller.flaws else f" {words}"
            await self.say("I am an automated clerk.")
        else:
            self.heard += f" {words}"
