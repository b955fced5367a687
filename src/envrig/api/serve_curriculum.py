"""`envrig serve --curriculum`: one curriculum for trainers in other processes."""

import asyncio
from typing import Annotated, Any, Literal

from envrig.api.curriculum import Curriculum, CurriculumSettings
from envrig.api.environments import env_settings
from envrig.api.keywords import Option, takes
from envrig.api.progress import Reporter
from envrig.api.rigger import DesignerArg
from envrig.api.serve import ListenSettings
from envrig.api.settings import Count, PathArg, Positive
from envrig.curriculum.collector import EpisodeCollector
from envrig.system.machine import allow_open_files

_CONNECTIONS = 4096


class ServedCurriculumSettings(ListenSettings, CurriculumSettings):
    TITLE = "with --curriculum"
    group_size: Annotated[Count, Option("episodes in a group, unless the trainer says otherwise")] = 8
    group_timeout: Annotated[
        Positive, Option("learn from an incomplete group after so long without an episode", metavar="SECONDS")
    ] = 900.0
    designer: Annotated[DesignerArg, Option("search (default), a model, or py:FILE:NAME")] = None
    max_message: Annotated[Count, Option("the largest request taken, in bytes")] = 32 * 2**20
    runs: Annotated[PathArg | None, Option("without `out`, keep the run under this folder", cli=False)] = "runs"
    # A trainer's agent is learning, and must not wait.
    rule: Annotated[Literal["staircase"], Option("", cli=False)] = "staircase"
    objective: Annotated[Literal["band"], Option("", cli=False)] = "band"
    background: Annotated[Literal[True], Option("", cli=False)] = True


class _ServedCurriculum(Curriculum):
    def collector(self, size: int, timeout: float) -> EpisodeCollector:
        return EpisodeCollector(self, self._config.runner.store, size, timeout)

    def say_where(self) -> None:
        if self._folder:
            Reporter(shown=True).say(f"The curriculum is kept in {self._folder}. The same command resumes it.")

    def for_clients(self) -> dict[str, Any]:
        """The settings that every process must play with."""
        shared = {name: value for name, value in env_settings(self._ready.envs).items() if name != "options"}
        return {**shared, "metric": self._config.metric, "seed": self._settings.seed, "tasks": len(self.tasks)}


@takes(ServedCurriculumSettings)
async def serve_curriculum_async(settings: ServedCurriculumSettings) -> None:
    """Let trainers draw and report over HTTP until cancelled. The same settings resume the same run."""
    from envrig.interop.serving.curriculum_server import curriculum_app
    from envrig.interop.serving.host import hosting

    token = settings.checked_token()
    allow_open_files(_CONNECTIONS)
    async with _ServedCurriculum(**dict(settings.as_a(CurriculumSettings))) as curriculum:
        collector = curriculum.collector(settings.group_size, settings.group_timeout)
        stops: asyncio.Queue[Exception] = asyncio.Queue()
        app = curriculum_app(curriculum, collector, curriculum.for_clients(), settings.max_message, stops.put_nowait)
        async with hosting(app, settings.host, settings.port, token, _CONNECTIONS) as url:
            curriculum.say_where()
            settings.on_ready(url)
            while stops.empty():
                await collector.sweep()
                await asyncio.sleep(min(1.0, settings.group_timeout))
            raise stops.get_nowait()
