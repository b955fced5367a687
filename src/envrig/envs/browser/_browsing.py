"""The tools that every browser environment has. They have BrowserGym's names, and their arguments stay data."""

from abc import abstractmethod
from collections.abc import Callable
from contextlib import suppress
from os import PathLike
from typing import Annotated, Any
from urllib.parse import urljoin

from pydantic import Field

from envrig.core.errors import EpisodeError
from envrig.core.types import Observation
from envrig.envs.browser._chromium import Chromium
from envrig.envs.browser._tabs import OUTSIDE, Tabs
from envrig.envs.browser._view import View, view_of
from envrig.envs.typed_tools import ToolEnv, tool

Pixels = Annotated[float, Field(ge=-100_000, le=100_000)]
NAVIGATION = ("goto", "go_back", "go_forward", "new_tab", "tab_focus", "tab_close")
ABOUT_PAGES = (
    "An observation is the page's accessibility tree, in which [12] is an element's `bid`. An action on an unknown, "
    "hidden or disabled element is refused. state() has url, tabs (their addresses) and elements (role and name by "
    "bid, for what can be clicked, filled or selected from)."
)
_MOST_TABS = 10


class Browsing(ToolEnv):
    # A process has one Playwright, which is tied to a thread; and a browser must not outlive a run that is killed.
    runs_in = "process"
    max_steps = 30
    _tags = "standard_html"

    def __init__(self, chromium: str | PathLike[str] | None) -> None:
        self._chromium = Chromium(chromium)
        self._open: Tabs | None = None
        self._view = View()

    @abstractmethod
    def _observe(self, problem: str | None) -> Observation:
        """Return the observation after an action. `problem` says why the action had no effect, if so."""

    @tool
    def click(self, bid: str) -> Observation:
        """Click an element. `bid` is the id in brackets before it."""
        return self._act(lambda: self._element(bid).click(no_wait_after=True))

    @tool
    def dblclick(self, bid: str) -> Observation:
        """Double-click an element."""
        return self._act(lambda: self._element(bid).dblclick(no_wait_after=True))

    @tool
    def hover(self, bid: str) -> Observation:
        """Move the mouse over an element."""
        return self._act(lambda: self._element(bid).hover())

    @tool
    def fill(self, bid: str, value: str) -> Observation:
        """Replace the text of a field."""
        return self._act(lambda: self._element(bid).fill(value))

    @tool
    def select_option(self, bid: str, options: str | list[str]) -> Observation:
        """Choose one or several options of a list, by their text."""

        def select() -> None:
            element = self._element(bid)
            known = element.evaluate("list => [...list.options ?? []].flatMap(o => [o.label, o.value])")
            if not set([options] if isinstance(options, str) else options) <= set(known):
                raise ValueError("The element has no such option.")
            element.select_option(options, no_wait_after=True)

        return self._act(select)

    @tool
    def press(self, bid: str, key_comb: str) -> Observation:
        """Press a key in an element, such as Enter, ArrowDown or Control+a."""
        return self._act(lambda: self._element(bid).press(key_comb, no_wait_after=True))

    @tool
    def drag_and_drop(self, from_bid: str, to_bid: str) -> Observation:
        """Drag one element onto another."""
        return self._act(lambda: self._element(from_bid).drag_to(self._element(to_bid), no_wait_after=True))

    @tool
    def scroll(self, delta_x: Pixels, delta_y: Pixels) -> Observation:
        """Turn the mouse wheel by so many pixels, to the right and down."""
        return self._act(lambda: self._tabs.page.mouse.wheel(delta_x, delta_y))

    @tool
    def noop(self) -> Observation:
        """Wait a second for the page."""
        return self._act(lambda: self._tabs.page.wait_for_timeout(1000))

    @tool
    def goto(self, url: str) -> Observation:
        """Open an address of this task's sites."""

        def go() -> None:
            page = self._tabs.page
            if not self._tabs.admits(address := urljoin(page.url, url.strip())):
                raise ValueError(OUTSIDE)
            page.goto(address, wait_until="commit")

        return self._act(go)

    @tool
    def go_back(self) -> Observation:
        """Go to the previous page."""
        return self._act(lambda: self._tabs.page.go_back(wait_until="commit"))

    @tool
    def go_forward(self) -> Observation:
        """Go to the next page."""
        return self._act(lambda: self._tabs.page.go_forward(wait_until="commit"))

    @tool
    def new_tab(self) -> Observation:
        """Open an empty tab."""
        if len(self._tabs.context.pages) >= _MOST_TABS:
            return self._observe(f"At most {_MOST_TABS} tabs can be open.")
        return self._act(self._tabs.context.new_page)

    @tool
    def tab_focus(self, index: int) -> Observation:
        """Bring a tab to the front. The first is 0."""
        if index not in range(len(pages := self._tabs.context.pages)):
            return self._observe("There is no such tab.")
        return self._act(lambda: self._tabs.focus(pages[index]))

    @tool
    def tab_close(self) -> Observation:
        """Close the tab in front."""
        return self._act(self._tabs.page.close)

    def state(self) -> dict[str, Any]:
        elements = {element.bid: {"role": element.role, "name": element.name} for element in self._view.elements}
        return {"url": self._view.url, "tabs": list(self._view.tabs), "elements": elements}

    def close(self) -> None:
        try:
            self._end()
        finally:
            self._chromium.close()

    @property
    def _tabs(self) -> Tabs:
        if self._open is None:
            raise EpisodeError("No episode is under way in the browser.")
        return self._open

    def _end(self) -> None:
        """Drop what is left of the last episode."""
        tabs, self._open = self._open, None
        if tabs:
            with suppress(Exception):  # the browser has died, and the next episode starts another
                tabs.context.close()

    def _act(self, action: Callable[[], object]) -> Observation:
        return self._observe(self._tabs.act(action))

    def _look(self, problem: str | None = None) -> str:
        self._view = view_of(self._tabs, self._tags)
        return f"Nothing happened: {problem:.300}\n{self._view.text}" if problem else self._view.text

    def _element(self, bid: str) -> Any:
        from browsergym.core.action.utils import get_elem_by_bid

        if not (bid.isascii() and bid.isalnum() and bid[-1].isdigit() and len(bid) < 50):
            raise ValueError("A bid is the id in brackets before an element, such as 12.")
        element = get_elem_by_bid(self._tabs.page, bid).first
        # Playwright would wait for the whole of its time limit.
        if not (element.is_visible() and element.is_enabled()):
            raise ValueError("The element is hidden or disabled.")
        return element
