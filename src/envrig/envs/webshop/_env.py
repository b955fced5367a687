"""The environment: tasks, commands and the reference purchase."""

import re
from collections.abc import Collection, Iterator
from functools import lru_cache
from importlib.util import find_spec
from os import PathLike
from pathlib import Path
from typing import Any

from envrig.core.args import arg, env_arg
from envrig.core.env import Env
from envrig.core.errors import InputError
from envrig.core.types import DO, Action, Observation, Tool, Verdict
from envrig.envs.webshop._files import Files
from envrig.envs.webshop._goals import Goal, goals_of
from envrig.envs.webshop._pages import BUY, NEXT, PER_PAGE, Page
from envrig.envs.webshop._reward import reward
from envrig.envs.webshop._search import Index

_SPLITS = {"train": slice(1500, None), "eval": slice(500, 1500), "test": slice(500)}
_COMMAND = re.compile(r"(search|click)\s*\[(.*)\]", re.DOTALL)
_LONGEST_QUERY = 1000
# A contract may quote the commands that this shows, though they are part of the secret solution.
_DO = f"Carry out one command: search[WORDS], or click[BUTTON] as in click[{NEXT}] and click[{BUY}]."


@lru_cache(maxsize=2)
def _load(files: Files, human: bool) -> tuple[list[Goal], Index]:
    products, wishes = files.read()
    if not (goals := goals_of(products, wishes, human)):
        source = "items_human_ins.json" if human else files.instructions.name
        raise InputError(f"{files.products}: none of its {len(products)} products has a goal in {source}.")
    return goals, Index(products.values())


class WebShop(Env):
    """The shop in the folder `where`. `goals` is "synthetic" or "human"; `match` is "values" or "pairs"."""

    tools = (Tool("do", _DO, DO.parameters),)
    max_steps = 15
    splits = tuple(_SPLITS)
    runs_in = "inline"
    secret_solution = True
    about = (
        "WebShop: find and buy a product that has the attributes, options and price that the goal asks for. "
        "search[WORDS] works on every page, with any words, and lists ten results a page. click[BUTTON] presses a "
        "button of the current page: a product's id, next >, < prev, back to search, description, features, reviews, "
        "an option's value, or buy now, which ends the episode. Letter case does not matter. Leaving a product forgets "
        "its chosen options. The score is the share of demands met, less for the wrong kind of product; success needs "
        "all. state() has page (search, results, product, description, features, reviews or bought), query, "
        "page_number, listed (ids), product (id), options (values by name) and chosen (value by name)."
    )

    def __init__(self, where: str | PathLike[str] = "", goals: str = "synthetic", match: str = "values") -> None:
        if not where:
            raise InputError(
                f"webshop needs its data. Give {arg('env', 'webshop:DIR')}, the data folder of WebShop's setup.sh."
            )
        goals, match = str(goals).lower(), str(match).lower()
        if goals not in ("synthetic", "human") or match not in ("values", "pairs"):
            raise InputError(
                f"webshop takes {env_arg('goals', 'synthetic')} or human, and {env_arg('match', 'values')} or pairs."
            )
        if not find_spec("thefuzz"):
            raise InputError(
                "webshop needs thefuzz and spaCy. "
                "Run: pip install 'envrig[webshop]' && python -m spacy download en_core_web_sm"
            )
        self._goals, self._index = _load(Files.at(Path(where).expanduser().resolve()), goals == "human")
        self._pairs = match == "pairs"
        self._goal, self._seed, self._page = self._goals[0], 0, Page()

    def tasks(self, split: str) -> list[str]:
        if split not in _SPLITS:
            raise InputError(f"webshop has no split {split!r}. Choose from {', '.join(_SPLITS)}.")
        if not (numbers := range(len(self._goals))[_SPLITS[split]]):
            raise InputError(
                f"webshop's {len(self._goals)} goals do not reach the split {split!r}. Use {arg('split', 'test')}."
            )
        return list(map(str, numbers))

    def reset(self, task: str, seed: int) -> Observation:
        if not re.fullmatch(r"0|[1-9][0-9]{0,8}", task) or int(task) >= len(self._goals):
            raise InputError(f"webshop has no task {task!r:.80}. A task is a number from 0 to {len(self._goals) - 1}.")
        self._goal, self._seed, self._page = self._goals[int(task)], seed, Page()
        return Observation(self._page.text(), self._choices(), goal=self._goal.text(seed))

    def step(self, action: Action) -> Observation:
        page = self._follow(self._page, action.args["text"])
        if isinstance(page, str):
            return Observation(page, self._choices(), refused=True, done=self._page.kind == "bought")
        self._page = page
        return Observation(page.text(), self._choices(), done=page.kind == "bought")

    def evaluate(self) -> Verdict:
        score = self._score(self._page)
        return Verdict(score == 1, score)

    def state(self) -> dict[str, Any]:
        page = self._page
        return {
            "page": page.kind,
            "query": page.query,
            "page_number": page.number,
            "listed": [product.asin for product in page.listed],
            "product": page.product.asin if page.product else None,
            "options": page.product.options if page.product else {},
            "chosen": dict(page.chosen),
        }

    def solution(self) -> list[str] | None:
        if self._page.kind == "bought":
            return [] if self.evaluate().success else None
        for route in self._routes():
            values = self._values(() if route else dict(self._page.chosen).values())
            commands = [*route, *(f"click[{value}]" for value in values), f"click[{BUY}]"]
            page: Page | str = self._page
            for command in commands:
                page = page if isinstance(page, str) else self._follow(page, command)
            if isinstance(page, Page) and self._score(page) == 1:
                return commands
        return None

    def snapshot(self) -> object:
        return self._goal, self._seed, self._page

    def restore(self, snapshot: Any) -> None:
        self._goal, self._seed, self._page = snapshot

    def _follow(self, page: Page, text: str) -> Page | str:
        """The page that a command leads to, or why it does nothing."""
        if page.kind == "bought":
            return "The purchase is made."
        if not (command := _COMMAND.fullmatch(text.strip().lower())) or not (argument := command[2].strip()):
            return "Write search[WORDS] or click[BUTTON]."
        if command[1] == "click":
            return page.after(argument) if argument in page.buttons() else "This page has no such button."
        if len(argument) > _LONGEST_QUERY:
            return f"A search has at most {_LONGEST_QUERY} characters."
        return Page("results", argument, self._index.search(argument))

    def _score(self, page: Page) -> float:
        if page.kind != "bought" or page.product is None:
            return 0.0
        return reward(self._goal, page.product, dict(page.chosen).values(), self._seed, self._pairs)

    def _queries(self) -> list[str]:
        """Searches made of the goal's own words: all but the price, then without the options, then the first clause."""
        request = self._goal.request.lower()
        parts = self._goal.wording.lower(), request, re.split(r"\. | with | for ", request)[0]
        return list(dict.fromkeys(part.removeprefix("find me ").strip()[:_LONGEST_QUERY] for part in parts))

    def _choices(self) -> tuple[str, ...]:
        if self._page.kind == "search":
            return tuple(f"search[{query}]" for query in self._queries())
        return tuple(f"click[{button}]" for button in self._page.buttons())

    def _routes(self) -> Iterator[list[str]]:
        """Ways to the goal's product: by what is offered if that finds it, and else by its title."""
        product = self._goal.product
        pick = f"click[{product.asin.lower()}]"
        if self._page.product is product and self._page.kind == "product":
            yield []
        if any(listed is product for listed in self._page.listed):
            yield [pick]
        for queries in self._queries(), [product.name.lower()[:_LONGEST_QUERY]]:
            ranks = {
                query: rank for query in queries for rank, p in enumerate(self._index.search(query)) if p is product
            }
            if ranks:
                best = min(ranks, key=lambda query: ranks[query] // PER_PAGE)
                yield [f"search[{best}]", *[f"click[{NEXT}]"] * (ranks[best] // PER_PAGE), pick]

    def _values(self, chosen: Collection[str]) -> list[str]:
        """The goal's options that the product offers and that are not chosen yet."""
        offered = {value for values in self._goal.product.options.values() for value in values if value not in chosen}
        return [value for value in dict.fromkeys(self._goal.options) if value in offered]
