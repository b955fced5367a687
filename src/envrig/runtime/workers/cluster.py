"""Workers on a Ray cluster: actors that each run a `WorkerServer`."""

import logging
import os
import socket
from concurrent.futures import Future
from contextlib import suppress
from importlib.util import find_spec
from typing import Any
from urllib.parse import urlsplit

from envrig.core.args import arg
from envrig.core.errors import InputError, RunStopped
from envrig.runtime.workers.server import WorkerServer

_CONNECT_SECONDS = 5.0
_CALLS_AT_ONCE = 100_000
_FORMS = "Give the head node's HOST:PORT, or auto for a cluster that this machine is part of."


class Cluster:
    """A connection to Ray. One that the caller's own program has made is used, and left open."""

    def __init__(self, address: str) -> None:
        if find_spec("ray") is None:
            raise InputError(f"{arg('ray')} needs Ray. Run: pip install 'envrig[ray]'")
        if address != "auto":
            _require_reachable(address)
        os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
        import ray

        self._ours = not ray.is_initialized()
        try:
            if self._ours:
                ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
        except Exception as error:
            raise RunStopped(f"{arg('ray', address)}: could not join the cluster ({error!s:.500})") from None
        self.cpus = max(1, int(ray.cluster_resources().get("CPU", 0)))
        self._actor: Any = ray.remote(_Actor)

    def start_worker(self) -> "_RayWorker":
        # Ray restarts and repeats nothing, so the run alone decides what is played again.
        options = {"num_cpus": 1, "scheduling_strategy": "SPREAD", "max_concurrency": _CALLS_AT_ONCE}
        return _RayWorker(self._actor.options(**options).remote())

    def close(self) -> None:
        import ray

        if self._ours:
            ray.shutdown()


class _Actor:
    """Takes no constructor arguments, which Ray would keep. Those of a call it neither logs nor keeps."""

    def __init__(self) -> None:
        self._server = WorkerServer()

    async def handle(self, request: bytes) -> bytes:
        return await self._server.handle(request)

    async def host(self) -> str:
        return socket.gethostname()


class _RayWorker:
    """A `Connection` to a Ray actor."""

    def __init__(self, actor: Any) -> None:
        self._actor = actor
        self._host: Future[str] = actor.host.remote().future()

    @property
    def name(self) -> str:
        known = self._host.done() and not self._host.exception()
        return f"a Ray worker on {self._host.result()}" if known else "a Ray worker"

    def send(self, request: bytes) -> Future[bytes]:
        future: Future[bytes] = self._actor.handle.remote(request).future()
        return future

    def close(self, graceful: bool) -> None:
        import ray

        ray.kill(self._actor)


def _require_reachable(address: str) -> None:
    """Fail at once on a wrong address, which Ray itself would retry for minutes."""
    host = port = None
    with suppress(ValueError):
        parts = urlsplit(address if "://" in address else f"//{address}")
        host, port = parts.hostname, parts.port if parts.scheme in ("", "ray") else None
    if not host or not port:
        raise InputError(f"{arg('ray', address)}: this is not the address of a cluster. {_FORMS}")
    try:
        socket.create_connection((host, port), _CONNECT_SECONDS).close()
    except OSError as error:
        raise RunStopped(
            f"{arg('ray', address)}: nothing answers there ({error.strerror or error}). Start a cluster with `ray "
            "start --head`, or leave the option out."
        ) from None
