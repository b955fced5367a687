"""One episode's tabs: which is in front, when it has settled, and whether it stayed on the task's sites."""

import time
from collections.abc import Callable
from contextlib import suppress
from importlib.resources import files
from typing import Any

from envrig.core.errors import EpisodeError
from envrig.envs.browser._chromium import Origin, origin_of

OUTSIDE = "That address is outside this task's sites."
ACTION_MS = 5000
LOAD_MS = 60_000
_REQUEST_SECONDS = 10
_OUTAGES = ("ERR_CONNECTION", "ERR_EMPTY_RESPONSE", "ERR_TIMED_OUT", "ERR_ADDRESS", "ERR_NETWORK", "ERR_INTERNET")


class Tabs:
    def __init__(self, context: Any, sites: frozenset[Origin] | None) -> None:
        self.context = context
        self.sites = sites
        """Where a tab may be; None is anywhere."""
        self._order: list[Any] = []
        self._requests: set[Any] = set()
        self._outage: str | None = None
        self._strayed = False
        self._tab_is_coming = False
        context.set_default_timeout(ACTION_MS)
        context.set_default_navigation_timeout(LOAD_MS)
        context.add_init_script(files(__package__).joinpath("settle.js").read_text(encoding="utf-8"))
        context.on("page", self._opened)
        context.on("request", self._asked)
        context.on("response", self._answered)
        context.on("requestfinished", lambda request: self._requests.discard(request))
        context.on("requestfailed", self._failed)

    @property
    def page(self) -> Any:
        """The tab in front: the one that was last opened or focused."""
        self._order = [page for page in self._order if not page.is_closed()]
        return self._order[-1] if self._order else self.context.new_page()

    def focus(self, page: Any) -> None:
        self._order.append(page)
        page.bring_to_front()

    def admits(self, url: str) -> bool:
        origin = origin_of(url)
        return origin is not None and (self.sites is None or origin in self.sites)

    def act(self, action: Callable[[], object]) -> str | None:
        """Carry out an action and let the page settle. Returns why it did nothing, if so."""
        from playwright.sync_api import Error

        problem, self._strayed = None, False
        try:
            action()
        except ValueError as error:
            problem = str(error)
        except Error as error:
            problem = error.message.splitlines()[0]
        self.settle()
        strays = [page for page in self.context.pages if self._is_off_site(page.url)]
        for page in strays:
            with suppress(Error):
                page.go_back()
            if self._is_off_site(page.url) or page.url == "about:blank":
                page.close()
        if strays:
            self.settle()
        return OUTSIDE if self._strayed else problem or ("The page could not be opened." if strays else None)

    def settle(self) -> None:
        """Wait for loading, requests, short timers and animations. A site that is down is no fault of the agent's."""
        from playwright.sync_api import Error, TimeoutError

        deadline = time.monotonic() + _REQUEST_SECONDS
        while not self._outage:
            page = self.page
            try:
                page.wait_for_load_state("domcontentloaded")
                page.evaluate("window.envrigSettled?.()")
                if not self._requests and not self._tab_is_coming and page is self.page:
                    return
                page.wait_for_timeout(50)
            except TimeoutError:
                self._outage = f"{origin_of(page.url)} did not load in {LOAD_MS // 1000} s"
            except Error:  # the page went elsewhere or closed; if the browser died, the next use of it says so
                pass
            if time.monotonic() > deadline and not self._outage:
                if slow := [request for request in self._requests if request.is_navigation_request()]:
                    if time.monotonic() < deadline + LOAD_MS / 1000:
                        continue
                    self._outage = f"{origin_of(slow[0].url)} did not answer in {LOAD_MS // 1000} s"
                    break
                self._requests.clear()  # a long poll
                self._tab_is_coming = False  # a download
                return
        raise EpisodeError(f"The browser could not go on: {self._outage}.")

    def _is_off_site(self, url: str) -> bool:
        return url != "about:blank" and not self.admits(url.removeprefix("blob:"))

    def _opened(self, page: Any) -> None:
        self._order.append(page)
        self._tab_is_coming = False
        page.on("crash", lambda _: setattr(self, "_outage", "a tab crashed"))

    def _asked(self, request: Any) -> None:
        from playwright.sync_api import Error

        if request.resource_type in ("document", "xhr", "fetch", "script"):
            self._requests.add(request)
        try:
            opens_a_page = request.is_navigation_request() and request.frame.parent_frame is None
        except Error:  # a new tab has no frame, and is not announced, until this request is answered
            opens_a_page = self._tab_is_coming = True
        if opens_a_page and not self.admits(request.url):
            self._strayed = True

    def _answered(self, response: Any) -> None:
        if response.status in (502, 503, 504) and self._is_own_page(response.request):
            self._outage = f"{origin_of(response.url)} answered {response.status}"

    def _failed(self, request: Any) -> None:
        self._requests.discard(request)
        if self._is_own_page(request) and any(kind in (request.failure or "") for kind in _OUTAGES):
            self._outage = f"{origin_of(request.url)} is down ({request.failure})"

    def _is_own_page(self, request: Any) -> bool:
        return request.is_navigation_request() and origin_of(request.url) in (self.sites or ())
