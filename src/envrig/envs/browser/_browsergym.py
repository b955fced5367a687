"""BrowserGym's tasks. Each task's own `setup` and `validate` run, in a browser that envrig starts."""

import difflib
import importlib
import re
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from importlib.util import find_spec
from os import PathLike
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from envrig.core.args import arg, env_arg
from envrig.core.errors import InputError
from envrig.core.types import Observation, Verdict
from envrig.envs.browser._browsing import ABOUT_PAGES, NAVIGATION, Browsing
from envrig.envs.browser._chromium import origin_of, origins_in, require
from envrig.envs.browser._tabs import Tabs
from envrig.envs.typed_tools import tool

_SEEDS = {"train": range(100), "held_out": range(100, 150)}
_MINIWOB = "http://miniwob.localhost"
_CHAT = ("send_msg_to_user", "report_infeasible")
_CLOCKED = ("miniwob.stock-market",)  # BrowserGym calls it deterministic, but its prices move with the clock


class BrowserGym(Browsing):
    """The task registered as `browsergym/ID`, or every task of a benchmark such as "miniwob"."""

    splits = tuple(_SEEDS)
    local_options = ("chromium", "sites", "task_kwargs")
    about = f"A BrowserGym task in a real browser; the task's own check ends the episode and scores it. {ABOUT_PAGES}"

    def __init__(
        self,
        id: str = "",
        chromium: str | PathLike[str] | None = None,
        sites: str | Sequence[str] = (),
        task_kwargs: Mapping[str, Any] | None = None,
        choices: bool | None = None,
    ) -> None:
        require("browsergym", "browsergym.core")
        if not isinstance(task_kwargs, Mapping | None) or not isinstance(choices, bool | None):
            raise InputError(
                f"browsergym takes {env_arg('task_kwargs', 'JSON_OBJECT')} and {env_arg('choices', True)} or false."
            )
        super().__init__(chromium)
        self._specs = _registered(id.strip().removeprefix("browsergym/"))
        self._miniwob = all(name.startswith("miniwob.") for name in self._specs)
        self._sites = None if sites == "any" else origins_in(env_arg("sites"), sites)
        self._kwargs = dict(task_kwargs or {})
        self._offers = self._miniwob if choices is None else choices
        self.deterministic = all(_repeats(name, spec) for name, spec in self._specs.items())
        if self._miniwob:
            require("browsergym", "miniwob")
            # Its own clock would fail a slow model after 1,000 s, and leaving its page loses the task.
            self._kwargs = {"episode_max_time": 2**31 - 1, **self._kwargs, "base_url": f"{_MINIWOB}/miniwob/"}
            self.tools = tuple(tool for tool in self.tools if tool.name not in (*NAVIGATION, *_CHAT))
            self.max_steps, self._tags = 10, "all"
        self._task: Any = None
        self._goal, self._score = "", 0.0
        self._chat: list[dict[str, Any]] = []

    def tasks(self, split: str) -> list[str]:
        if split not in _SEEDS:
            raise InputError(f"browsergym has no split {split!r}. Choose from {', '.join(_SEEDS)}.")
        return [f"{name}/{seed}" for seed in _SEEDS[split] for name in self._specs]

    def reset(self, task: str, seed: int) -> Observation:
        name, number = self._parse(task)
        self._end()
        try:
            # Making BrowserGym's own environment starts nothing. Its reset would start two browsers.
            make = self._specs[name].entry_point().task_entrypoint
            self._task = make(seed=(number + 1000 * seed) % 2**32, **self._kwargs)
        except (TypeError, ValueError, AssertionError) as error:
            raise InputError(f"browsergym:{name} could not be made: {error}. See {env_arg('task_kwargs')}.") from None
        self._open = tabs = self._open_tabs()
        goal, _ = self._task.setup(page=tabs.page)
        tabs.settle()
        if self._sites is not None and not self._sites and not self._miniwob:
            self._keep_to_open_sites(tabs)
        parts = [{"type": "text", "text": goal or ""}] if isinstance(goal, str | None) else goal
        if any(part["type"] != "text" for part in parts):
            raise InputError(f"browsergym:{name} has pictures in its goal, and envrig's agents read text alone.")
        self._goal, self._score, self._chat = "\n".join(part["text"] for part in parts), 0.0, []
        self._say("assistant", "How can I help?")  # some checks expect BrowserGym's greeting before the goal
        self._say("user", self._goal)
        return Observation(self._look(), self._choices(), goal=self._goal)

    @tool
    def send_msg_to_user(self, text: str) -> Observation:
        """Give the user your answer."""
        return self._act(lambda: self._say("assistant", text))

    @tool
    def report_infeasible(self, reason: str) -> Observation:
        """Say that the task cannot be done, which ends it."""
        return self._act(lambda: self._say("infeasible", reason))

    def evaluate(self) -> Verdict:
        return Verdict(self._score >= 1, min(max(self._score, 0.0), 1.0))

    def _observe(self, problem: str | None) -> Observation:
        reward, done, reply, _ = self._task.validate(self._tabs.page, self._chat)
        self._score += reward
        done = bool(done) or self._chat[-1]["role"] == "infeasible"
        if reply:
            self._say("user", reply)
        text = "The task has ended." if done else self._look(problem)
        text = f"The user says: {reply}\n{text}" if reply else text
        return Observation(text, None if done else self._choices(), bool(problem) and not done, done)

    def _end(self) -> None:
        task, self._task = self._task, None
        try:
            if task:
                task.teardown()
        finally:
            super()._end()

    def _say(self, role: str, message: str) -> None:
        self._chat.append({"role": role, "timestamp": time.time(), "message": message})

    def _choices(self) -> Any:
        return tuple(self._view.choices(self._goal)) or None if self._offers else None

    def _parse(self, task: str) -> tuple[str, int]:
        first = next(iter(self._specs))
        name, slash, number = task.rpartition("/")
        if not slash:
            name, number = (task, "0") if task in self._specs else (first if len(self._specs) == 1 else "", task)
        if name not in self._specs or not re.fullmatch(r"[0-9]{1,9}", number):
            raise InputError(
                f"This browsergym has no task {task!r:.80}. A task is ID/SEED, such as {first}/0, where "
                f"{arg('env', 'browsergym:ID')} names the ID or its benchmark."
            )
        return name, int(number)

    def _open_tabs(self) -> Tabs:
        task = self._task
        looks = {"viewport": task.viewport, "locale": task.locale, "timezone_id": task.timezone_id}
        if not self._miniwob:
            return Tabs(self._chromium.new_context(self._sites or None, **looks), self._sites or None)
        context = self._chromium.new_context(frozenset(), **looks)
        context.route(f"{_MINIWOB}/**", _serve_miniwob)
        return Tabs(context, origins_in("miniwob", _MINIWOB))

    def _keep_to_open_sites(self, tabs: Tabs) -> None:
        """Restrict tabs to the sites that the task's set-up opened. Pages may still load resources from others."""

        def guard(route: Any) -> None:
            request = route.request
            if request.is_navigation_request() and not tabs.admits(request.url):
                route.abort("blockedbyclient")
            else:
                route.fallback()

        frames = [frame for page in tabs.context.pages for frame in page.frames]
        tabs.sites = frozenset(filter(None, (origin_of(frame.url) for frame in frames)))
        tabs.context.route("**", guard)


def _registered(wanted: str) -> dict[str, Any]:
    """Gymnasium's specs by id. Importing a benchmark's package registers its tasks."""
    import gymnasium

    importlib.import_module("browsergym.core")
    if not (benchmark := re.match(r"[a-z_]+(?=[.-]|$)", wanted.lower())):
        raise InputError(f"browsergym needs a task's id, as in {arg('env', 'browsergym:miniwob.click-button')}.")
    if installed := find_spec(f"browsergym.{benchmark[0]}"):
        importlib.import_module(installed.name)
    known = {
        name.removeprefix("browsergym/"): spec
        for name, spec in gymnasium.registry.items()
        if name.startswith("browsergym/")
    }
    if exact := {name: spec for name, spec in known.items() if name.lower() == wanted.lower()}:
        return exact
    if family := {name: spec for name, spec in known.items() if name.startswith(f"{wanted.lower()}.")}:
        # One task that cannot be replayed would cost all the others their replays.
        return {name: spec for name, spec in family.items() if _repeats(name, spec)} or family
    close = difflib.get_close_matches(wanted, known, 3)
    install = "'envrig[browsergym]'" if benchmark[0] == "miniwob" else "the BrowserGym package of its benchmark"
    advice = f"Did you mean {' or '.join(close)}?" if close else f"Check the id, and pip install {install}."
    raise InputError(f"BrowserGym has no task {wanted!r:.80}. {advice}")


def _repeats(name: str, spec: Any) -> bool:
    return not spec.nondeterministic and name not in _CLOCKED


def _serve_miniwob(route: Any) -> None:
    """The pages of the `miniwob` package, with no server and no file:// address."""
    spec = find_spec("miniwob")
    assert spec
    folder = Path(str(spec.origin)).resolve().with_name("html")
    with suppress(OSError, ValueError):
        path = (folder / unquote(urlsplit(route.request.url).path).lstrip("/")).resolve()
        if path.is_relative_to(folder) and path.is_file():
            route.fulfill(path=path)
            return
    route.fulfill(status=404)
