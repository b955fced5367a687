"""What tests of workspaces share: real engines, a stand-in for Docker, and a look at this machine's processes."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest

from envrig import InputError
from envrig.sandbox.workspace import Python, Workspace
from envrig.sandbox.workspace._host import system, system_links

# It takes the options of `docker run` as Docker's reference spells them, and refuses all others.
_STAND_IN = """
import argparse, json, os, sys

def note(**entry):
    with open(LOG, "a") as log:
        log.write(json.dumps(entry) + "\\n")

verb, *words = sys.argv[1:]
if verb != "run":
    note(verb=verb, words=words)
    sys.exit(FAULTS.get(verb))
parser = argparse.ArgumentParser(allow_abbrev=False)
for flag in "rm interactive read-only".split():
    parser.add_argument(f"--{flag}", action="store_true")
for flag in "name network hostname log-driver memory memory-swap pids-limit shm-size workdir entrypoint init".split():
    parser.add_argument(f"--{flag}")
for flag in "cap-add cap-drop security-opt ulimit tmpfs mount env".split():
    parser.add_argument(f"--{flag}", action="append", default=[])
parser.add_argument("image")
parser.add_argument("command", nargs=argparse.REMAINDER)
run = parser.parse_args(words)
note(verb=verb, **vars(run))
if verb in FAULTS:
    sys.exit(FAULTS[verb])
start = ["sh", "-c", 'cp -R /image/. . && exec "$@"', "-", run.entrypoint, *run.command]
variables = dict(pair.split("=", 1) for pair in run.env)
os.execve(BWRAP[0], [*BWRAP, "--tmpfs", run.workdir, "--chdir", run.workdir, *start], variables)
"""


class StandIn:
    """A program that records its calls, and for `run` starts bubblewrap with a copy of `image` as the folder.

    It shows what envrig sends and does inside a container, and nothing of how a real engine behaves. `faults` holds
    the complaint of each verb that is to fail.
    """

    def __init__(self, folder, name="docker", image=None, faults=None):
        self.folder, self._log = folder / "bin", folder / "calls.jsonl"
        conda, empty = folder / "conda", folder / "empty"
        for made in self.folder, conda / "bin", empty:
            made.mkdir(parents=True)
        (conda / "bin/activate").touch()
        (conda / "bin/python").write_text(f'#!/bin/sh\nPYTEST_DISABLE_PLUGIN_AUTOLOAD=1 exec {sys.executable} "$@"\n')
        (conda / "bin/python").chmod(0o755)
        mounts = {**system(), **{str(path): path for path in Python.own().folders}}
        mounts |= {"/image": image or empty, "/opt/miniconda3": conda}
        bwrap = [shutil.which("bwrap"), "--unshare-all", "--as-pid-1", "--proc", "/proc", "--dev", "/dev"]
        bwrap += ["--tmpfs", "/tmp"]
        bwrap += [word for place, target in system_links().items() for word in ("--symlink", target, place)]
        bwrap += [word for place, path in mounts.items() for word in ("--ro-bind", str(path), place)]
        settings = f"LOG, FAULTS, BWRAP = {(str(self._log), faults or {}, bwrap)!r}"
        (self.folder / name).write_text(f"#!{sys.executable} -IS\n{settings}\n{_STAND_IN}")
        (self.folder / name).chmod(0o755)

    def calls(self, verb):
        return [call for call in map(json.loads, self._log.read_text().splitlines()) if call["verb"] == verb]


def require_bubblewrap():
    try:
        Workspace(engine="bubblewrap")
    except InputError as error:
        pytest.skip(str(error))


def require_podman(monkeypatch):
    """Point Podman at the settings and storage that .ci/podman-setup made, away from the user's own."""
    if not (folder := os.environ.get("ENVRIG_TEST_PODMAN")):
        pytest.skip("needs Podman: run .ci/podman-setup FOLDER, and set ENVRIG_TEST_PODMAN=FOLDER")
    for name, file in {"CONF": "containers", "STORAGE_CONF": "storage", "REGISTRIES_CONF": "registries"}.items():
        monkeypatch.setenv(f"CONTAINERS_{name}", f"{folder}/{file}.conf")
    for name in "CONTAINER_HOST", "CONTAINER_CONNECTION":
        monkeypatch.delenv(name, raising=False)


def podman(*words):
    return subprocess.run(["podman", *words], stdout=subprocess.PIPE, text=True, check=True).stdout


def containers():
    """Podman's containers, running or not."""
    return podman("ps", "--all", "--format", "{{.Names}}").split()


def children():
    return {pid for file in Path(f"/proc/{os.getpid()}/task").glob("*/children") for pid in _read(file).split()}


def kill_workspaces(spared):
    """End process 1 of each workspace that this process has started since `spared = children()`."""
    for pid in map(int, children() - spared):
        for first in _read(Path(f"/proc/{pid}/task/{pid}/children")).split():
            os.kill(int(first), signal.SIGKILL)


def running(word):
    """Whether any process on the machine has this among its arguments."""
    return any(word.encode() in _read(file).split(b"\0") for file in Path("/proc").glob("[0-9]*/cmdline"))


def eventually(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def _read(file):
    with suppress(OSError):  # the process has just ended
        return file.read_bytes()
    return b""
