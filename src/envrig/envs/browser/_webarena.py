"""WebArena on the user's own sites, graded from the final response and the requests that the browser made."""

import shutil
import tempfile
import uuid
from collections.abc import Sequence
from contextlib import closing
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, Literal

from envrig.core.args import arg, env_arg
from envrig.core.errors import EpisodeError, InputError
from envrig.core.types import Action, Observation, Verdict
from envrig.envs.browser._browsing import ABOUT_PAGES, Browsing
from envrig.envs.browser._chromium import Origin, origin_of, origins_in, require
from envrig.envs.browser._grading import Grader, changes_state
from envrig.envs.browser._locks import SiteLocks
from envrig.envs.browser._sites import SITES, log_in_by_form, log_in_by_header, read_config
from envrig.envs.browser._tabs import Tabs
from envrig.envs.typed_tools import tool

Status = Literal[
    "SUCCESS",
    "ACTION_NOT_ALLOWED_ERROR",
    "PERMISSION_DENIED_ERROR",
    "NOT_FOUND_ERROR",
    "DATA_VALIDATION_ERROR",
    "UNKNOWN_ERROR",
]


class WebArena(Browsing):
    """`config` is a webarena-verified configuration file; `reset` is a shell command that restores the sites."""

    splits = ("train", "held_out")
    deterministic = False
    secret_solution = True
    local_options = ("config", "reset", "chromium", "allow", *SITES)
    about = (
        "WebArena: a task on a shop, its admin panel, a forum, GitLab, a map or a wiki, in a real browser. The agent "
        "must finish with `answer`; the grader reads that answer and the requests that the browser made. A bid may "
        f"differ between episodes, so a Stage should use goto. {ABOUT_PAGES}"
    )

    def __init__(
        self,
        config: str | PathLike[str] = "",
        reset: str | None = None,
        chromium: str | PathLike[str] | None = None,
        allow: str | Sequence[str] = (),
        shopping: str | None = None,
        shopping_admin: str | None = None,
        gitlab: str | None = None,
        reddit: str | None = None,
        map: str | None = None,
        wikipedia: str | None = None,
    ) -> None:
        require("webarena", "browsergym.core", "webarena_verified")
        if reset is not None and not (isinstance(reset, str) and reset.strip()):
            raise InputError(f"{env_arg('reset')} takes a shell command that restores the sites, such as ./reset.sh.")
        super().__init__(chromium)
        addresses = dict(zip(SITES, (shopping, shopping_admin, gitlab, reddit, map, wikipedia), strict=True))
        self._config = read_config(config, addresses)
        self._grader = Grader(self._config)
        self._allowed = origins_in(env_arg("allow"), allow)
        self._origins = {str(name): str(origin_of(site.active_url)) for name, site in self._config.environments.items()}
        self._site_locks, self._resets = SiteLocks(self._origins.values(), reset), bool(reset)
        # The folder exists only for the moment between closing a context and grading: the HAR holds cookies.
        self._har = Path(tempfile.gettempdir(), f"envrig-har-{uuid.uuid4().hex}", "network.har")
        self._task: Any = None
        self._won = False

    def tasks(self, split: str) -> list[str]:
        return self._grader.split(split)

    def reset(self, task: str, seed: int) -> Observation:
        self._end()
        self._task, self._won = self._playable(task), False
        sites = {str(name): self._config.environments[name] for name in self._task.sites}
        self._site_locks.take({name: self._origins[name] for name in sites}, alone=changes_state(self._task))
        self._open = tabs = self._logged_in(sites)
        for url in self._config.render_url(list(self._task.start_urls), self._task.sites, strict=False):
            if problem := tabs.act(partial(tabs.context.new_page().goto, url)):
                raise EpisodeError(f"webarena could not open {url}: {problem}")
        tabs.focus(tabs.context.pages[0])
        return Observation(self._look(), goal=f"{self._task.intent}\nFinish by calling `answer`.")

    def step(self, action: Action) -> Observation:
        if self._open is None:
            return Observation("The answer was given.", refused=True, done=True)
        if changes_state(self._task):
            self._site_locks.mark_changed(self._origins[name] for name in self._task.sites)
        return super().step(action)

    @tool
    def answer(
        self,
        task_type: Literal["RETRIEVE", "MUTATE", "NAVIGATE"],
        status: Status,
        retrieved_data: list[str | int | float | bool | dict[str, Any] | None] | None = None,
    ) -> Observation:
        """End the task with your final response.

        Args:
            task_type: What the task mainly asked for: to find data, to change something, or to show a page.
            status: SUCCESS, or why the task cannot be done.
            retrieved_data: For RETRIEVE, the values found, as a list even of one. Write numbers as numbers.
        """
        response = {"task_type": task_type, "status": status, "retrieved_data": retrieved_data}
        self._har.parent.mkdir(mode=0o700, exist_ok=True)
        try:
            self._tabs.context.close()
            self._won = self._grader.passes(self._task, response, self._har)
        finally:
            self._end()
        return Observation("The answer was given.", done=True)

    def evaluate(self) -> Verdict:
        return Verdict(self._won, float(self._won))

    def solution(self) -> list[Action] | None:
        if self._open is None:
            return [] if self._won else None
        response = self._grader.winning_response(self._task)
        return None if response is None else [Action("answer", response)]

    def close(self) -> None:
        with closing(self._site_locks):
            super().close()

    def _vet(self, tasks: Sequence[str]) -> None:
        for task in tasks:
            self._playable(task)

    def _end_lease(self) -> None:
        self._end()

    def _end(self) -> None:
        if self._open:
            self._har.parent.mkdir(mode=0o700, exist_ok=True)
        super()._end()
        shutil.rmtree(self._har.parent, ignore_errors=True)
        self._site_locks.release()

    def _observe(self, problem: str | None) -> Observation:
        return Observation(self._look(problem), refused=bool(problem))

    def _playable(self, name: str) -> Any:
        if (task := self._grader.tasks.get(name)) is None:
            raise InputError(f"webarena has no task {name!r:.80}. A task is a number from 0 to 811.")
        if changes_state(task) and not self._resets:
            raise InputError(
                f"webarena task {name} changes its site, so each episode would start from what the last one left. Give "
                f"a command that restores the sites with {env_arg('reset', 'COMMAND')}, or use "
                f"{arg('split', 'train/read_only')}."
            )
        if missing := [site.value for site in task.sites if site not in self._origins]:
            raise InputError(
                f"webarena task {name} needs the site {missing[0]}. Start it (webarena-verified env start --site "
                f"{missing[0]}) and give {env_arg(missing[0], 'URL')}, or {arg('env', 'webarena:CONFIG.json')} with "
                f"logins. {arg('split', 'train/SITE')} keeps to the tasks of one site."
            )
        return task

    def _logged_in(self, sites: dict[str, Any]) -> Tabs:
        """Forms are filled in a context of their own, so that the grader sees the agent's requests alone."""
        own: frozenset[Origin] = origins_in("webarena", [site.active_url for site in sites.values()])
        new_context = partial(self._chromium.new_context, own | self._allowed)
        accounts = {name: site for name, site in sites.items() if site.credentials}
        headers = {
            name: header
            for name, site in accounts.items()
            if site.use_header_login and (header := self._grader.api.get_custom_auth_header_name(name))
        }
        cookies = None
        if forms := [name for name in accounts if name not in headers]:
            with closing(new_context()) as context:
                tabs = Tabs(context, own)
                for name in forms:
                    log_in_by_form(tabs, name, sites[name])
                cookies = context.storage_state()
        context = new_context(storage_state=cookies, record_har_path=self._har, record_har_content="embed")
        for name, header in headers.items():
            log_in_by_header(context, sites[name], header)
        return Tabs(context, own)
