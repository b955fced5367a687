"""The workspace as environments use it."""

import shlex
import weakref
from collections.abc import Iterable, Mapping
from pathlib import Path, PurePosixPath
from typing import Self

from envrig.core.errors import EpisodeError
from envrig.sandbox.workspace._engines import find_engine
from envrig.sandbox.workspace._host import covers, system
from envrig.sandbox.workspace._plan import MB, SYSTEM_PATH, Limits, Plan, Result
from envrig.sandbox.workspace._shell import Answer, Shell

_PREPARED = "/.prepared"
_OWN_SECONDS = 300.0
# Numerical libraries reserve memory for a thread a core, which on a large machine passes any limit.
_VARIABLES = {"PATH": SYSTEM_PATH, "HOME": "/tmp", "LANG": "C.UTF-8", "TZ": "UTC", "OMP_NUM_THREADS": "1"}


class Workspace:
    """A folder and a shell, cut off from the machine. Files last from one command to the next; processes do not.

    It shows this machine's programs, or those of `image`. Of the rest it shows only `read_only` (paths, which keep
    their place, or a mapping from places inside), less what is `private`. `workdir` starts as a copy of `prepared`,
    which stays readable at /.prepared, and then `setup` runs. Making one checks that an engine works; nothing starts
    before the first command. For one thread at a time.
    """

    def __init__(
        self,
        *,
        workdir: str = "/sandbox",
        prepared: Path | None = None,
        setup: str = "",
        read_only: Iterable[Path] | Mapping[str, Path] = (),
        private: Iterable[Path] = (),
        variables: Mapping[str, str] | None = None,
        limits: Limits | None = None,
        image: str | None = None,
        engine: str = "auto",
    ) -> None:
        self._engine = find_engine(engine, for_image=image is not None)
        mounts = dict(read_only) if isinstance(read_only, Mapping) else {str(p.absolute()): p for p in read_only}
        mounts |= ({} if image else system()) | ({_PREPARED: prepared} if prepared else {})
        mounts = {place: path.absolute() for place, path in mounts.items()}
        covered = covers(mounts, [*private, Path.home(), Path.cwd()])
        variables = {**({} if image else _VARIABLES), **(variables or {})}
        self._plan = Plan(workdir, limits or Limits(), mounts, covered, variables, image)
        copy = f"cp -RP --preserve=mode,timestamps {_PREPARED}/. . && chmod u+w ."
        self._setup = [script for script in (prepared and copy, setup) if script]
        self._shell: Shell | None = None

    def run(self, command: str, *, seconds: float | None = None, output: int | None = None) -> Result:
        """Run bash in `workdir`, with empty input. `seconds` and `output` replace the limits for this command."""
        limits = self._plan.limits
        answer = self._started().ask(command, seconds or limits.seconds, output or limits.output)
        return Result(answer.text(), answer.exit_code, answer.stopped, bool(answer.left_out))

    def write(self, path: str, data: bytes) -> bool:
        """Put a file in place of whatever is there. False if that cannot be done, as when the disk is full."""
        file = self._place(path)
        folder, name = shlex.quote(str(file.parent)), shlex.quote(str(file))
        return not self._own(f"mkdir -p {folder} && rm -rf {name} && cat > {name}", data=data).exit_code

    def read(self, path: str, limit: int = 64 * MB) -> bytes | None:
        """A file's bytes, or None unless it is a regular file of at most `limit` bytes. Links lead nowhere outside."""
        name = shlex.quote(str(self._place(path)))
        answer = self._own(f"[ -f {name} ] && head -c {limit + 1} {name} 2>/dev/null", limit)
        return None if answer.exit_code or answer.left_out else bytes(answer.head + answer.tail)

    def reset(self) -> None:
        """Drop all that was written. The next command finds the workspace as it was prepared."""
        if self._shell:
            self._end()
            self._shell = None

    def close(self) -> None:
        self.reset()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _place(self, path: str) -> PurePosixPath:
        return PurePosixPath(self._plan.workdir, path)

    def _own(self, script: str, limit: int = 2000, data: bytes = b"") -> Answer:
        answer = self._started().ask(f"PATH={SYSTEM_PATH}; {script}", _OWN_SECONDS, limit, data)
        if answer.stopped:  # taken for a missing file, this would count against the agent
            raise EpisodeError("The workspace died or hung while a file was being copied.")
        return answer

    def _started(self) -> Shell:
        if self._shell and not self._shell.closed:
            return self._shell
        self.reset()
        shell = self._shell = self._engine.start(self._plan)
        self._end = weakref.finalize(self, shell.close)
        for script in self._setup:
            if (answer := shell.ask(script, _OWN_SECONDS, 500)).exit_code:
                self.reset()
                raise EpisodeError(f"The workspace could not be set up: {answer.text().strip()}")
        return shell
