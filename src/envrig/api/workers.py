"""`--workers` and `--ray`: from options to the places where episodes are played."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from importlib.metadata import version

from envrig.api.agents import AgentFactory
from envrig.api.environments import code_digest
from envrig.api.options import Setup, listed
from envrig.core.errors import InputError
from envrig.runtime.dispatch import Workers
from envrig.runtime.lookup import Source
from envrig.runtime.processes import Process
from envrig.system.imports import load_object
from envrig.system.machine import cores

_COPIED_UNASKED = ("house", "toy24", "alfworld", "authored")
"""Others may read globals that the user's program has set, or hold more data than fits in memory once a core."""


@contextmanager
def open_workers(setup: Setup, cast: AgentFactory, sources: Sequence[Source]) -> Iterator[Workers | None]:
    """None where everything is played in this process."""
    with ExitStack() as stack:
        if setup.ray is not None:
            from envrig.runtime.cluster import Cluster

            own = [name for name in (*listed(setup.env), setup.agent) if isinstance(name, str) and name[:3] == "py:"]
            check = partial(_require_same, version("envrig"), {name: _digest(name) for name in own})
            cluster = stack.enter_context(closing(Cluster(setup.ray.strip())))
            yield Workers(cluster.hire, setup.workers or cluster.cpus, True, cast.remakes, check)
            return
        copied = all(source.name in _COPIED_UNASKED and not source.is_own for source in sources)
        count = setup.workers or (cores() if copied else 1)
        yield Workers(Process, count, bool(setup.workers), cast.remakes, tuple) if count > 1 else None


def _digest(name: str) -> str:
    return code_digest(load_object(name.removeprefix("py:")))


def _require_same(ours: str, digests: Mapping[str, str]) -> None:
    if version("envrig") != ours:
        raise InputError(f"The run has envrig {ours}, and a node has {version('envrig')}. Install one version on all.")
    for name, digest in digests.items():
        if _digest(name) != digest:
            raise InputError(f"A node's copy of {name} differs from the run's. Copy your files to every node.")
