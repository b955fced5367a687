"""The HTTP routes through which trainers in other processes use a curriculum."""

from collections.abc import Callable, Hashable, Mapping
from typing import Any

from aiohttp import web
from aiohttp.typedefs import Handler

from envrig.core.errors import InputError, RunStopped
from envrig.curriculum.collector import EpisodeCollector
from envrig.curriculum.loop import BaseCurriculum
from envrig.interop.serving.curriculum_protocol import FORMAT, Draw, Report


def curriculum_app(
    curriculum: BaseCurriculum,
    collector: EpisodeCollector,
    settings: Mapping[str, Any],
    max_message: int,
    stop: Callable[[RunStopped], None],
) -> web.Application:
    """`settings` are those that a client must play with. `stop` is called when the curriculum cannot go on."""

    async def describe(request: web.Request) -> web.Response:
        return web.json_response({"format": FORMAT, **settings, **collector.counts()})

    async def draw(request: web.Request) -> web.Response:
        asked = Draw.read(await request.read())
        harness = await curriculum.draw(_hashable(asked.group), task=asked.task)
        return web.json_response({"harness": harness.model_dump(mode="json")})

    async def report(request: web.Request) -> web.Response:
        asked = Report.read(await request.read())
        trainable = await collector.add(_hashable(asked.group), asked.id, asked.checked_episode(), asked.group_size)
        return web.json_response({"trainable": trainable})

    @web.middleware
    async def explained(request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            return await handler(request)
        except InputError as error:
            raise web.HTTPBadRequest(text=str(error).encode(errors="replace").decode()) from None
        except RunStopped as error:
            stop(error)
            raise web.HTTPServiceUnavailable(text=str(error)) from None

    app = web.Application(middlewares=[explained], client_max_size=max_message)
    app.router.add_get("/curriculum", describe)
    app.router.add_post("/curriculum/draw", draw)
    app.router.add_post("/curriculum/report", report)
    return app


def _hashable(group: str | int | list[str | int]) -> Hashable:
    return tuple(group) if isinstance(group, list) else group
