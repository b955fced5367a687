"""A long-lived Python process in a bubblewrap sandbox, for callers that talk to it over pipes."""

import shutil
import subprocess
import sys
from pathlib import Path

from envrig.core.errors import InputError
from envrig.sandbox.workspace._bubblewrap import Bubblewrap
from envrig.sandbox.workspace._engines import find_engine
from envrig.sandbox.workspace._host import Python, covers, system
from envrig.sandbox.workspace._plan import SYSTEM_PATH, Limits, Plan

# A fixed hash seed gives sets of strings the same order in every process.
_VARIABLES = {"LANG": "C.UTF-8", "TZ": "UTC", "PYTHONHASHSEED": "0"}
# The first process of a namespace ignores most signals, so a shell takes that place.
_AS_CHILD = ("sh", "-c", '"$@"; exit $?', "sh")


def start_python(script: str, memory_mb: int, cpu_seconds: int) -> "subprocess.Popen[bytes]":
    """Run a script with the standard library alone. It cannot start processes or write to files.

    Raises InputError where bubblewrap does not work.
    """
    if sys.platform != "linux" or not shutil.which("bwrap"):
        raise InputError("bubblewrap is not installed. On Debian or Ubuntu: sudo apt install bubblewrap")
    engine, python = find_engine("bubblewrap", for_image=False), Python.base()
    assert isinstance(engine, Bubblewrap)
    mounts = system() | {str(folder): folder for folder in python.folders}
    limits = Limits(memory_mb=memory_mb, disk_mb=1)
    plan = Plan(limits=limits, mounts=mounts, covered=covers(mounts, [Path.home(), Path.cwd()]), variables=_VARIABLES)
    limited = ("prlimit", f"--cpu={cpu_seconds}", "--fsize=0", "--nofile=32", "--nproc=1")
    with engine.launcher(plan) as (launcher, passed):
        return subprocess.Popen(
            [*launcher, *_AS_CHILD, *limited, python.executable, "-S", "-P", "-B", "-c", script],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env={"PATH": SYSTEM_PATH},
            pass_fds=passed,
            start_new_session=True,
        )
