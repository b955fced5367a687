"""Locks shared sites across this machine's processes, and resets them when they may have changed."""

import hashlib
import os
import subprocess
import tempfile
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from envrig.core.errors import EpisodeError

_CLEAN = b"clean"


class SiteLocks:
    """A lock file for each site. It says "clean" from a reset until a state-changing episode acts.

    An episode locks every site and not only its own, since the user's command may reset them all.
    """

    def __init__(self, addresses: Iterable[str], command: str | None) -> None:
        folder = Path(tempfile.gettempdir())
        names = {hashlib.blake2b(address.encode(), digest_size=8).hexdigest(): address for address in addresses}
        self._paths = {names[name]: folder / f"envrig-site-{os.getuid()}-{name}.lock" for name in sorted(names)}
        self._command = command
        self._held: dict[str, int] = {}

    def take(self, sites: dict[str, str], alone: bool) -> None:
        """Wait until `sites` (addresses by name) are clean and nobody changes any; if `alone`, nobody uses any."""
        addresses = list(sites.values())
        self.release()
        while not (self._lock(alone) and self._clean(addresses)):
            unclean = bool(self._held)
            self.release()
            if unclean and self._lock(alone=True) and not self._clean(addresses):
                self._reset(sites)
                if alone:
                    return
            else:
                self.release()
                time.sleep(0.2)
            self.release()

    def mark_changed(self, addresses: Iterable[str]) -> None:
        for address in addresses:
            os.ftruncate(self._held[address], 0)

    def release(self) -> None:
        while self._held:
            os.close(self._held.popitem()[1])

    def close(self) -> None:
        """Release the locks. The last holder removes the files, so that the next run begins with a reset."""
        self.release()
        if self._lock(alone=True):
            for path in self._paths.values():
                path.unlink()
        self.release()

    def _lock(self, alone: bool) -> bool:
        import fcntl

        with suppress(BlockingIOError, FileNotFoundError):
            for address, path in self._paths.items():
                self._held[address] = file = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
                fcntl.flock(file, (fcntl.LOCK_EX if alone else fcntl.LOCK_SH) | fcntl.LOCK_NB)
                if not os.path.samestat(os.fstat(file), path.stat()):  # removed meanwhile
                    break
            else:
                return True
        self.release()
        return False

    def _clean(self, addresses: Sequence[str]) -> bool:
        return not self._command or all(os.pread(self._held[address], 8, 0) == _CLEAN for address in addresses)

    def _reset(self, sites: dict[str, str]) -> None:
        assert self._command
        # The command's output goes to the user's terminal, and so into no record.
        environment = {**os.environ, "ENVRIG_SITES": " ".join(sites)}
        code = subprocess.run(self._command, shell=True, env=environment, stdin=subprocess.DEVNULL, stdout=2).returncode
        if code:
            self.release()
            raise EpisodeError(f"webarena's reset command failed for {', '.join(sites)}, with exit code {code}.")
        for address in sites.values():
            os.pwrite(self._held[address], _CLEAN, 0)
