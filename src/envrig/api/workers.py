"""`--workers` and `--ray`: makes a run's worker pool."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from importlib.metadata import version

from envrig.api.settings import RunSettings, listed
from envrig.core.errors import InputError
from envrig.runtime.pool import EnvPool
from envrig.runtime.project_files import project_files
from envrig.runtime.storable import code_digest
from envrig.runtime.workers.local import LocalWorker
from envrig.runtime.workers.pool import WorkerPool
from envrig.system.imports import load_object


@contextmanager
def open_workers(settings: RunSettings, envs: EnvPool, say: Callable[[str], None]) -> Iterator[WorkerPool | None]:
    """Yield the run's workers, or None if it plays everything in this process."""
    with ExitStack() as stack:
        workers = None
        if settings.ray is not None:
            from envrig.runtime.workers.cluster import Cluster

            own = [
                name for name in (*listed(settings.env), settings.agent) if isinstance(name, str) and name[:3] == "py:"
            ]
            check = partial(_require_same, version("envrig"), {name: _digest(name) for name in own})
            cluster = stack.enter_context(closing(Cluster(settings.ray.strip())))
            workers = WorkerPool(cluster.start_worker, settings.workers or cluster.cpus, envs, say, check)
        elif settings.workers and settings.workers > 1:
            workers = WorkerPool(LocalWorker, settings.workers, envs, say)
        yield workers and stack.enter_context(closing(workers))


def _digest(name: str) -> str:
    return code_digest(load_object(name.removeprefix("py:"))) + " ".join(project_files([name]))


def _require_same(ours: str, digests: Mapping[str, str]) -> None:
    if version("envrig") != ours:
        raise InputError(f"The run has envrig {ours}, and a node has {version('envrig')}. Install one version on all.")
    for name, digest in digests.items():
        if _digest(name) != digest:
            raise InputError(f"A node's copy of {name} differs from the run's. Copy your files to every node.")
