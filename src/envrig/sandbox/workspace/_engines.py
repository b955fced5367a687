"""Finds the engine that works on this machine, by trying it."""

import shutil
import sys
from functools import cache
from pathlib import Path
from typing import Protocol

from envrig.core.args import env_arg
from envrig.core.errors import EpisodeError, InputError
from envrig.sandbox.workspace._bubblewrap import bubblewraps
from envrig.sandbox.workspace._container import Container
from envrig.sandbox.workspace._host import system
from envrig.sandbox.workspace._plan import Plan
from envrig.sandbox.workspace._shell import Shell

_PROGRAMS = {"bubblewrap": "bwrap", "docker": "docker", "podman": "podman"}
ENGINES = tuple(_PROGRAMS)
_APPARMOR = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")


class Engine(Protocol):
    def start(self, plan: Plan) -> Shell: ...


def find_engine(name: str, for_image: bool) -> Engine:
    """The engine of that name, or with "auto" the first that works; else an InputError that says what to install."""
    if name not in ("auto", *ENGINES):
        raise InputError(f"{env_arg('engine', name)}: choose from auto, {', '.join(ENGINES)}.")
    if not for_image and sys.platform != "linux":
        raise InputError("A workspace without an image needs Linux. Run envrig in WSL 2 or a Linux virtual machine.")
    faults = []
    for candidate in ENGINES[for_image:]:
        program = shutil.which(_PROGRAMS[candidate]) if name in ("auto", candidate) else None
        found = program and _probe(candidate, program)
        if isinstance(found, str):
            faults.append(f" {candidate} is installed but does not start: {found.rstrip('.?')}.")
        elif found:
            return found
    _probe.cache_clear()  # the user may start the engine and try again
    if for_image:
        need = "Docker or Podman to run an image. Install one (docs.docker.com/get-docker, podman.io)"
    else:
        need = "bubblewrap, Docker or Podman. Install one, such as: sudo apt install bubblewrap"
    chosen = "" if name == "auto" else f" ({env_arg('engine', name)} rules out the others)"
    raise InputError(f"Agents' code runs only in a workspace, which needs {need}{chosen}.{''.join(faults)}")


@cache
def _probe(name: str, program: str) -> Engine | str:
    """The engine, or why it does not start."""
    if name != "bubblewrap":
        container = Container(str(Path(program).absolute()), is_podman=name == "podman")
        return container.fault() or container
    fault = ""
    for engine in bubblewraps(program):
        try:
            engine.start(Plan(mounts=system())).close()
        except EpisodeError as error:
            fault = str(error.args[0]).partition(": ")[2]
        else:
            return engine
    if _APPARMOR.exists() and _APPARMOR.read_text().strip() == "1":
        return (
            f"{fault}. AppArmor restricts user namespaces here, as on Ubuntu 24.04: give /usr/bin/bwrap a profile "
            "that allows `userns`, or run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0"
        )
    return f"{fault.rstrip('.')}. It needs user namespaces, which containers and some kernels turn off"
