"""One container's life, in the order of Harbor's own trials. Harbor builds it, runs it and reads the reward."""

import asyncio
import json
import logging
import shutil
import tempfile
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

from envrig.core.args import env_arg
from envrig.core.errors import EpisodeError, InputError
from envrig.envs.harbor._messages import ContainerConfig, TestRun

LOCAL_ENGINES = ("docker", "podman")
_SLACK_SECONDS = 120
"""Added to each time limit, for the engine's own work."""
_SOLVE_SECONDS = 3600
_LOG_BYTES = 600
_built: set[tuple[str, str]] = set()
"""The engines and images that this process has built. Asking Harbor to build again would cost a second or more."""


class Trial:
    def __init__(self, name: str) -> None:
        self._name = name
        self._folder: Path | None = None
        self._environment: Any = None

    async def start(self, config: ContainerConfig) -> None:
        from harbor.models.task.task import Task
        from harbor.models.trial.paths import TrialPaths

        self._config, self._engine, self._task = config, _find_engine(config.engine), Task(config.folder)
        self._folder = Path(tempfile.mkdtemp(prefix=f"{self._name}-"))
        self._paths = TrialPaths(trial_dir=self._folder)
        self._paths.mkdir()
        image, seconds = f"envrig-harbor-{config.digest[:16]}", self._task.config.environment.build_timeout_sec
        self._environment = self._create(image)
        try:
            async with asyncio.timeout(seconds):
                await self._environment.start(force_build=False)
                _built.add((self._engine, image))
                await self._environment.run_healthcheck()
        except TimeoutError:
            raise EpisodeError(f"{config.folder}: did not start in {seconds:g} s, its build_timeout_sec.") from None
        except Exception as error:
            _built.discard((self._engine, image))  # the user may have removed it
            said = str(error).rpartition("Stdout: ")[2].removesuffix(". Stderr: None. ").strip()
            raise EpisodeError(f"{config.folder}: its container did not start: {said[-_LOG_BYTES:]}") from None

    async def execute(self, script: str) -> str:
        async with asyncio.timeout(self._config.command_seconds + _SLACK_SECONDS):
            done = await self._environment.exec(script, user=self._task.config.agent.user)
        return f"{done.stdout or ''}{done.stderr or ''}"

    async def solve(self) -> None:
        from harbor.agents.oracle import OracleAgent
        from harbor.models.agent.context import AgentContext

        agent = self._task.config.agent
        oracle = OracleAgent(self._paths.agent_dir, self._config.folder, self._paths)
        with self._environment.with_default_user(agent.user):
            async with asyncio.timeout((agent.timeout_sec or _SOLVE_SECONDS) + _SLACK_SECONDS):
                await oracle.run(self._task.instruction, self._environment, AgentContext())

    async def test(self) -> TestRun:
        from harbor.verifier.verifier import (
            RewardFileEmptyError,
            RewardFileNotFoundError,
            Verifier,
            VerifierOutputParseError,
        )

        settings, rewards, fault = self._task.config.verifier, {}, ""
        try:
            with self._environment.with_default_user(settings.user):
                async with asyncio.timeout(settings.timeout_sec):
                    rewards = (await Verifier(self._task, self._paths, self._environment).verify()).rewards
        except TimeoutError:
            fault = f"its tests do not finish in {settings.timeout_sec:g} s, their timeout_sec"
        except RewardFileNotFoundError:
            fault = "its tests write neither reward.txt nor reward.json in /logs/verifier"
        except (RewardFileEmptyError, VerifierOutputParseError, ValueError):
            fault = "its tests write a reward that is empty or not a finite number"
        return TestRun(rewards or {}, fault, _tail(self._paths.test_stdout_path))

    async def stop(self) -> None:
        try:
            if self._environment:
                async with asyncio.timeout(_SLACK_SECONDS):
                    # Podman removes the container either way. With `delete`, podman-compose removes the image too.
                    await self._environment.stop(delete=self._engine != "podman")
        except Exception as error:
            logging.getLogger(__name__).warning("warning: the container %s may still be running: %r", self._name, error)
        finally:
            if self._folder:
                shutil.rmtree(self._folder, ignore_errors=True)

    def _create(self, image: str) -> Any:
        from harbor.models.task.config import NetworkPolicy
        from harbor.models.trial.paths import EnvironmentPaths

        from envrig.envs.harbor._podman import container_name

        settings, options = self._task.config.environment, json.loads(self._config.engine_options)
        policy = settings.resolve_baseline() if self._config.network else NetworkPolicy(network_mode="no-network")
        if self._engine in LOCAL_ENGINES:
            # Process 1 ignores SIGTERM, so that each stop would wait ten seconds.
            service = {"container_name": container_name(self._name), "stop_grace_period": "0s"}
            service |= {} if settings.docker_image else {"image": image}
            if policy.network_mode == "no-network":  # Harbor would fetch and start a second container for this
                service["network_mode"], policy = "none", NetworkPolicy()
            if (self._engine, image) in _built:
                settings.docker_image = settings.docker_image or image
            (overlay := self._paths.trial_dir / "compose.json").write_text(json.dumps({"services": {"main": service}}))
            options["extra_docker_compose"] = [overlay]
        inside = EnvironmentPaths()
        logs = {inside.agent_dir: self._paths.agent_dir, inside.verifier_dir: self._paths.verifier_dir}
        logs[inside.artifacts_dir] = self._paths.artifacts_dir
        try:
            return _backend(self._engine)(
                self._task.paths.environment_dir,
                self._task.short_name,
                self._name,
                self._paths,
                settings,
                network_policy=policy,
                # Harbor makes these folders in the container, and copies them out. It does not mount them.
                auto_mounts=[{"type": "bind", "source": str(out), "target": str(place)} for place, out in logs.items()],
                **options,
            )
        except Exception as error:
            raise EpisodeError(f"{self._config.folder}: Harbor cannot run it on {self._engine}: {error}") from None


def _backend(engine: str) -> Callable[..., Any]:
    from harbor.environments.factory import EnvironmentFactory
    from harbor.models.environment_type import EnvironmentType

    from envrig.envs.harbor._podman import DirectPodman

    if engine == "podman":
        return DirectPodman
    return partial(EnvironmentFactory.create_environment, EnvironmentType(engine))


@cache
def _find_engine(name: str) -> str:
    """The backend of that name, or with "auto" the first local one that works."""
    from harbor.environments.factory import EnvironmentFactory
    from harbor.models.environment_type import EnvironmentType

    faults = []
    for engine in LOCAL_ENGINES if name == "auto" else [name]:
        try:
            EnvironmentFactory.run_preflight(EnvironmentType(engine))
        except (Exception, SystemExit) as error:
            faults.append(f"{engine}: {error}")
        else:
            return engine
    raise InputError("\n".join([f"Harbor found no working engine (see {env_arg('engine')}).", *faults]))


def _tail(file: Path) -> str:
    if file.is_symlink() or not file.is_file():  # it comes from the container
        return ""
    with file.open("rb") as content:
        content.seek(max(file.stat().st_size - _LOG_BYTES, 0))
        return content.read().decode(errors="replace").strip()
