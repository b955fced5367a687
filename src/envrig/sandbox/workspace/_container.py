"""Starts a workspace with Docker or Podman. The container ends with its input, and the engine then removes it."""

import csv
import io
import os
import secrets
import shlex
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from envrig.core.args import env_arg
from envrig.core.errors import InputError
from envrig.sandbox.workspace._plan import Plan
from envrig.sandbox.workspace._shell import SUPERVISOR, Shell

BASE_IMAGE = "docker.io/library/debian:stable-slim"
"""Holds the mounts of a workspace that runs this machine's programs."""
_PULL_SECONDS = 3600
# When a container runs out of memory, Podman's monitor, conmon, writes a file named "oom" where it was started.
UNWRITABLE = "/proc" if sys.platform == "linux" else None
# Both engines hand the user's proxy addresses, passwords and all, to a container that does not set its own.
_PROXIES = [case(f"{kind}_proxy") for kind in ("http", "https", "ftp", "all", "no") for case in (str.lower, str.upper)]


@dataclass(frozen=True, slots=True)
class Container:
    program: str
    is_podman: bool

    def fault(self) -> str | None:
        """Why the engine cannot be used, if so."""
        return self._call("info", seconds=20)

    def start(self, plan: Plan) -> Shell:
        image, name = plan.image or BASE_IMAGE, f"envrig-{secrets.token_hex(8)}"
        if self._call("image", "inspect", image) and (fault := self._call("pull", image, seconds=_PULL_SECONDS)):
            raise InputError(f"The image {image} could not be fetched ({fault}). Try: {self.program} pull {image}")
        command = [self.program, "run", "--name", name, *_options(plan, self.is_podman), "--entrypoint", SUPERVISOR[0]]
        command += [image, *SUPERVISOR[1:]]
        shell = Shell(command, os.environ, remove=lambda: self._call("rm", "--force", name), cwd=UNWRITABLE)
        hidden = [shlex.quote(place) for place, path in plan.covered.items() if path.is_dir()]
        if hidden and shell.ask(f'for folder in {" ".join(hidden)}; do ls -A "$folder"; done', 60, 100).text():
            shell.close()
            raise InputError(
                f"{self.program} leaves hidden folders visible. If it is Podman under another name, choose "
                f"{env_arg('engine', 'podman')}."
            )
        return shell

    def _call(self, *words: str, seconds: float = 60) -> str | None:
        """Run one of the engine's commands, and return its complaint if it fails."""
        with suppress(subprocess.TimeoutExpired):
            done = subprocess.run(
                [self.program, *words], stdin=subprocess.DEVNULL, capture_output=True, timeout=seconds, check=False
            )
            complaint = done.stderr.decode(errors="replace").strip().partition("\n")[0]
            return (complaint or f"exit code {done.returncode}") if done.returncode else None
        return f"no answer in {seconds:g} s"


def _options(plan: Plan, is_podman: bool) -> list[str]:
    limits = plan.limits
    empty = ",notmpcopyup" if is_podman else ""  # or Podman copies the covered folder's files into the tmpfs
    words = ["--rm", "--interactive", "--network", "none", "--hostname", "workspace", "--log-driver", "none"]
    words += ["--init=false"]  # whatever the engine's default, since the supervisor has to be process 1
    words += ["--cap-drop", "ALL", "--cap-add", "DAC_OVERRIDE", "--security-opt", "no-new-privileges"]
    words += ["--memory", f"{limits.memory_mb}m", "--memory-swap", f"{limits.memory_mb}m"]
    words += ["--pids-limit", str(2 * limits.processes), "--shm-size", f"{limits.disk_mb}m", "--workdir", plan.workdir]
    for place in ["/tmp"] if plan.image else ["/tmp", plan.workdir]:
        words += ["--tmpfs", f"{place}:rw,exec,size={limits.disk_mb}m{empty}"]
    if not plan.image:
        words.append("--read-only")
    for place, path in sorted(plan.mounts.items()):
        words += ["--mount", _bind(path, place)]
    for place, path in plan.covered.items():
        words += ["--tmpfs", f"{place}:ro{empty}"] if path.is_dir() else ["--mount", _bind(Path(os.devnull), place)]
    for name, value in {**dict.fromkeys(_PROXIES, ""), **plan.variables}.items():
        words += ["--env", f"{name}={value}"]
    return words


def _bind(path: Path, place: str) -> str:
    line = io.StringIO()  # the engines read --mount as a line of CSV
    csv.writer(line, lineterminator="").writerow(["type=bind", f"source={path}", f"target={place}", "readonly"])
    return line.getvalue()
