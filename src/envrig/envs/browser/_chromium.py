"""Finds and starts Chromium, blocking every host but a task's sites."""

import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any, ClassVar, NamedTuple
from urllib.parse import urlsplit

from envrig.core.args import env_arg
from envrig.core.errors import InputError

# The headless shell comes first: the whole browser builds a window for every episode, at twice the cost.
_PROGRAMS = (
    "chromium-headless-shell",
    "chromium",
    "chromium-browser",
    "google-chrome",
    "google-chrome-stable",
    "chrome",
)
_FLAGS = ("--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update")
_PORTS = {"http": 80, "https": 443}


class Origin(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def origin_of(url: str) -> Origin | None:
    """None for all but a plain web address. Browsers and Python read one with a backslash or a user differently."""
    with suppress(ValueError):
        parts = urlsplit(url)
        if parts.scheme in _PORTS and parts.hostname and re.fullmatch(r"[\w.:\[\]-]+", parts.netloc, re.ASCII):
            return Origin(parts.hostname, parts.port or _PORTS[parts.scheme])
    return None


def origins_in(option: str, value: str | Iterable[str]) -> frozenset[Origin]:
    """The addresses of an option, given as a list or with commas between them."""
    urls = value if isinstance(value, list | tuple) else str(value).split(",")
    origins = [origin_of(str(url).strip()) for url in urls if url]
    if None in origins:
        raise InputError(f"{option}: give an address such as http://localhost:7770, with no user or password in it.")
    return frozenset(filter(None, origins))


def require(extra: str, *modules: str) -> None:
    for module in modules:
        if not (find_spec(module.partition(".")[0]) and find_spec(module)):
            how = "Run" if sys.version_info < (3, 13) else "BrowserGym needs Python 3.11 or 3.12. There, run"
            raise InputError(f"{extra} needs the package {module}. {how}: pip install 'envrig[{extra}]'")


class Chromium:
    """One browser for all of an instance's episodes, each of which gets a fresh context."""

    _running: ClassVar[set["Chromium"]] = set()
    """The instances that use BrowserGym's Playwright, of which a process has one."""

    def __init__(self, program: str | os.PathLike[str] | None) -> None:
        self._program = shutil.which(Path(str(program)).expanduser()) if program else None
        if program and not self._program:
            raise InputError(f"{env_arg('chromium', program)}: no such program. {_how_to_get()}")
        self._browser: Any = None
        self._reach: frozenset[Origin] | None = None

    def new_context(self, reach: frozenset[Origin] | None, **options: Any) -> Any:
        """A context that connects to `reach` alone, or to anything if that is None."""
        if self._browser and (reach != self._reach or not self._browser.is_connected()):
            self._quit()
        if self._browser is None:
            self._browser, self._reach = self._launch(reach), reach
        return self._browser.new_context(accept_downloads=False, service_workers="block", **options)

    def close(self) -> None:
        self._quit()
        if self._running == {self}:
            from browsergym import core

            core._get_global_playwright().stop()
            core._set_global_playwright(None)
        self._running.discard(self)

    def _launch(self, reach: frozenset[Origin] | None) -> Any:
        from browsergym import core
        from playwright.sync_api import Error

        playwright = core._get_global_playwright()
        self._running.add(self)
        playwright.selectors.set_test_id_attribute("bid")
        found = (shutil.which(name) for name in (playwright.chromium.executable_path, *_PROGRAMS))
        if not (program := self._program or next(filter(None, found), None)):
            raise InputError(f"No Chromium was found. {_how_to_get()}")
        flags = list(_FLAGS)
        if reach is not None:
            # Below the pages' own code, so that it also holds for redirects, sockets and numeric addresses.
            rules = [f"MAP {origin} {origin}" for origin in sorted(reach)]
            flags += ["--no-proxy-server", f"--host-resolver-rules={', '.join([*rules, 'MAP * ~NOTFOUND'])}"]
        try:
            # Or it would leave a cache in the user's home, and the folder for crash reports that it needs to start.
            with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
                variables = {**os.environ, "XDG_CONFIG_HOME": folder, "XDG_CACHE_HOME": os.devnull}
                return playwright.chromium.launch(
                    executable_path=program, args=flags, env=variables, handle_sigint=False
                )
        except Error as error:
            raise InputError(f"{program} did not start ({error.message.splitlines()[0]}). {_how_to_get()}") from None

    def _quit(self) -> None:
        browser, self._browser = self._browser, None
        if browser:
            with suppress(Exception):  # it has died already
                browser.close()


def _how_to_get() -> str:
    return f"Install it (apt install chromium, or playwright install chromium), or give {env_arg('chromium', 'PATH')}."
