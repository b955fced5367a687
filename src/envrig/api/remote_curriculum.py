"""`envrig.RemoteCurriculum`: the client of `envrig serve --curriculum`, which plays episodes in its own process."""

import asyncio
import json
import logging
import secrets
import time
from collections import Counter
from collections.abc import AsyncIterator, Hashable, Mapping
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple, Self
from urllib.parse import urlsplit

from pydantic import Field

from envrig.api.environments import env_settings, open_envs
from envrig.api.keywords import Option, Settings, signature_of
from envrig.api.serve import TOKEN, token_from
from envrig.api.settings import EnvArg, EnvSettings, Positive, Several, Timeout
from envrig.core.args import arg
from envrig.core.episode import Episode
from envrig.core.errors import InputError, RunStopped
from envrig.core.rates import seed_of
from envrig.core.session import Agent
from envrig.curriculum.storage import key_of
from envrig.harness.spec import Harness
from envrig.interop.serving.curriculum_protocol import FORMAT
from envrig.runtime.codec import to_json
from envrig.runtime.error_limit import ErrorLimit
from envrig.runtime.play import play_harness
from envrig.runtime.pool import DEFAULT_TIMEOUT, EnvPool

if TYPE_CHECKING:
    import aiohttp

_log = logging.getLogger("envrig.curriculum")
_LONGEST_PAUSE = 5.0
_CONNECTIONS = 64


class Rollout(NamedTuple):
    """An episode, and its reward. With a reward of None, it must not be trained on."""

    episode: Episode
    reward: float | None


class _Settings(Settings):
    url: Annotated[str, Option("the server's address")] = Field(kw_only=False)
    env: Annotated[Several[EnvArg] | None, Option("as the server was given it; a built-in name may be left out")] = None
    options: Annotated[Mapping[str, Any], Option("the environment's options that name this machine's files")] = {}
    token: Annotated[str | None, Option(f"the server's token (default: ${TOKEN})")] = None
    timeout: Timeout = DEFAULT_TIMEOUT
    patience: Annotated[Positive, Option("seconds to keep trying while the server is away")] = 300.0


class _Connections:
    """A pool that concurrent requests share. The last one closes it, since trainers have no async hook for that."""

    def __init__(self) -> None:
        self._sessions: dict[asyncio.AbstractEventLoop, aiohttp.ClientSession] = {}
        self._users: Counter[asyncio.AbstractEventLoop] = Counter()

    @asynccontextmanager
    async def session(self) -> AsyncIterator["aiohttp.ClientSession"]:
        import aiohttp

        if (loop := asyncio.get_running_loop()) not in self._sessions:
            self._sessions[loop] = aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=_CONNECTIONS))
        self._users[loop] += 1
        try:
            yield self._sessions[loop]
        finally:
            self._users[loop] -= 1
            if not self._users[loop]:
                del self._users[loop]
                await self._sessions.pop(loop).close()


class RemoteCurriculum:
    """Draws from and reports to `envrig serve --curriculum`. Any number of processes may share the same groups."""

    __signature__ = signature_of(_Settings)

    def __init__(self, url: str, **settings: Any) -> None:
        self._settings = _Settings.of({"url": url, **settings})
        self._url = _checked_url(self._settings.url)
        token = token_from(self._settings.token)
        self._headers = {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {token}"} if token else {})
        self._connections = _Connections()
        self._server: dict[str, Any] | None = None
        self._envs: EnvPool | None = None
        self._errors = ErrorLimit()
        self._warned: set[str] = set()

    async def rollout(self, group: Hashable, agent: Agent, *, group_size: int | None = None) -> Rollout:
        """Draw the group's harness, play one episode of it, and report that. `agent` is an async function of a Session.

        The server learns from the group once it has `group_size` episodes, which by default is its own setting.
        """
        harness = await self.draw(group)
        # A group shares the seed of its contracts, so that its rewards can be compared.
        played = await self.play(harness, agent, seed=seed_of((await self._described())["seed"], key_of(group)))
        trainable = await self.report(group, played.episode, group_size=group_size)
        if played.reward is not None and not trainable:
            self._warn(f"{harness.task}: the harness has no certificate, so its episodes are not trained on.")
        return played if trainable else played._replace(reward=None)

    async def draw(self, group: Hashable, *, task: str | None = None) -> Harness:
        """The harness that a group should play. Every process gets the same one for the same key."""
        await self._described()
        answer = await self._request("/draw", {"group": json.loads(key_of(group)), "task": task})
        return Harness.model_validate(answer["harness"])

    async def play(self, harness: Harness, agent: Agent, *, seed: int = 0) -> Rollout:
        """Play one episode here, under the server's settings, and report nothing. `seed` is for the contracts."""
        if not isinstance(harness, Harness):
            raise InputError(f"play() takes the Harness that `await draw()` returned, not {harness!r:.100}.")
        if not callable(agent):
            raise InputError(f"The agent is an async function of a Session, not {agent!r:.100}.")
        server = await self._described()
        self._envs = self._envs or self._open_envs(harness, server)
        episode = await play_harness(harness, self._envs, agent, seed, secrets.randbits(32))
        if episode.error:
            self._warn(f"{harness.task}: an episode broke, and has no reward. {episode.error}")
        if stop := self._errors.record(episode.error, episode.harness_broke):
            raise stop
        return Rollout(episode, episode.reward(server["metric"]) if episode.verdict else None)

    async def report(self, group: Hashable, episode: Episode, *, group_size: int | None = None) -> bool:
        """Hand in one episode of a group, and return whether it may be trained on."""
        if not isinstance(episode, Episode):
            raise InputError(f"report() takes one Episode, not {episode!r:.100}.")
        body = {"group": json.loads(key_of(group)), "id": secrets.token_hex(8), "group_size": group_size}
        return bool((await self._request("/report", {**body, "episode": json.loads(to_json(episode))}))["trainable"])

    def close(self) -> None:
        """Close the environments that were opened for playing."""
        if self._envs:
            self._envs.close()
        self._envs = None

    async def __aenter__(self) -> Self:
        await self._described()
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()

    async def _described(self) -> dict[str, Any]:
        """The server's settings, which a restart cannot change."""
        if self._server is None:
            server = await self._request("")
            if server.get("format") != FORMAT:
                raise InputError(f"{self._url} speaks format {server.get('format')}, not {FORMAT}. Match its envrig.")
            self._server = server
        return self._server

    def _open_envs(self, harness: Harness, server: Mapping[str, Any]) -> EnvPool:
        shared = {name: server[name] for name in ("max_steps", "success_at")}
        envs = open_envs(self._settings.as_a(EnvSettings).replace(**shared), [harness])
        if (ours := env_settings(envs)["env"][0]) not in server["env"]:
            envs.close()
            raise InputError(
                f"The server has the environment {server['env'][0]}, and this process has {ours}. Give both the same "
                f"{arg('env')}, with the same code."
            )
        return envs

    async def _request(self, path: str, body: Mapping[str, Any] | None = None) -> dict[str, Any]:
        """Repeat a request while the server is away, as during a restart. A repeated one changes nothing."""
        import aiohttp

        deadline, pause = time.monotonic() + self._settings.patience, 0.1
        method, data = ("GET", None) if body is None else ("POST", json.dumps(body).encode())
        sent: dict[str, Any] = {"data": data, "headers": self._headers, "allow_redirects": False}
        while True:
            limit = aiohttp.ClientTimeout(total=max(deadline - time.monotonic(), pause))
            try:
                async with (
                    self._connections.session() as http,
                    http.request(method, f"{self._url}/curriculum{path}", timeout=limit, **sent) as answer,
                ):
                    if answer.status == 200 and answer.content_type == "application/json":
                        return dict(await answer.json())
                    problem = f"HTTP {answer.status}: {await answer.text(errors='replace'):.500}"
                    if answer.status < 500:
                        raise InputError(f"{self._url} answered {problem} {_ADVICE.get(answer.status, '')}".strip())
            except (aiohttp.ClientError, TimeoutError) as error:
                problem = str(error) or type(error).__name__
            if time.monotonic() + pause > deadline:
                raise RunStopped(f"The curriculum at {self._url} was away for {self._settings.patience:g} s. {problem}")
            self._warn(f"The curriculum at {self._url} does not answer. Trying for {self._settings.patience:g} s.")
            await asyncio.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE)

    def _warn(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            _log.warning("%s", message)


_ADVICE = {
    401: f"Set {TOKEN}.",
    404: "Start the server with `envrig serve --curriculum`.",
    413: "Raise the server's --max-message.",
}


def _checked_url(url: str) -> str:
    try:
        parts = urlsplit(url.strip())
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and parts.username is None:
            return parts.geturl().rstrip("/")
    except ValueError:
        pass
    # The address may hold a password, so it is not repeated.
    raise InputError(f"The curriculum's url is written like http://127.0.0.1:8000. A token goes in {TOKEN}.")
