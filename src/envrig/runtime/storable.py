"""What a run or a harness file may store about environments and a user's code."""

import hashlib
import inspect
import json
import re
from pathlib import Path
from typing import Any

from envrig.runtime.lookup import Source
from envrig.runtime.pool import EnvPool

_SECRET = re.compile(r"(^|_)(key|apikey|token|secret|password|passwd|auth|credentials?)$", re.IGNORECASE)
_ADDRESS = re.compile(r"\w://")


def portable_options(envs: EnvPool, source: Source) -> dict[str, Any]:
    """The options that are safe to store: no secrets, URLs, or paths on this machine."""
    with envs.lease() as acquire:
        local = acquire(source.name).local_options
    return {
        name: value
        for name, value in source.options.items()
        if name not in local and _is_json(value) and not _SECRET.search(name) and not _ADDRESS.search(str(value))
    }


def _is_json(value: object) -> bool:
    try:
        json.dumps(value, allow_nan=False)
    except (TypeError, ValueError):
        return False
    return not isinstance(value, tuple)


def code_digest(thing: Any) -> str:
    """A digest of the file that defines a user's class or function, so that an edited file does not resume a run."""
    thing = getattr(thing, "func", thing)
    try:
        source = inspect.getsourcefile(thing if inspect.isroutine(thing) or inspect.isclass(thing) else type(thing))
        return " #" + hashlib.blake2b(Path(source or "").read_bytes(), digest_size=4).hexdigest()
    except (TypeError, OSError):
        try:  # a notebook's cell is no file, but the source of its functions is known
            return " #" + hashlib.blake2b(inspect.getsource(thing).encode(), digest_size=4).hexdigest()
        except (TypeError, OSError):
            return ""


def env_addresses(envs: EnvPool) -> list[str]:
    """The paths and URLs of the environments' data and servers, which a run does not store."""
    targets = [str(source.target) for source in envs.sources if not source.is_own]
    values = [value for source in envs.sources for value in source.options.values() if isinstance(value, str)]
    return [t for t in targets if ":" in t] + list(filter(_ADDRESS.search, values))
