"""Builds a recipe's source tree and virtual environment into the user's cache. None of their code runs here."""

import ast
import hashlib
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from urllib.parse import urljoin

from filelock import FileLock

from envrig.core.errors import EpisodeError, InputError
from envrig.envs.swebench._git import FIRST_COMMIT, GIT_VARIABLES
from envrig.envs.swebench._rows import Recipe
from envrig.system.machine import cache_folder

VENV = "/opt/venv"
"""Where a workspace has the virtual environment."""
_FORMAT = "v1"
_SECONDS = 500


def built_source(recipe: Recipe) -> Path:
    return _cached(f"{recipe.sdist}-{recipe.sdist_sha256[:12]}", partial(_unpack, recipe))


def built_venv(recipe: Recipe) -> Path:
    python = find_python(recipe.python)
    digest = hashlib.sha256(repr((str(python), sorted(recipe.deps))).encode()).hexdigest()[:12]
    return _cached(f"python-{recipe.python}-{digest}", partial(_install, recipe, python))


@cache
def find_python(version: str) -> Path:
    """That release, or else another of its minor version."""
    minor = ".".join(version.split(".")[:2])
    ask = "import platform, sys; print(platform.python_version(), sys.executable)"
    found = {}
    for candidate in _pythons(minor):
        with suppress(OSError, subprocess.SubprocessError):
            answer = subprocess.run([candidate, "-I", "-S", "-c", ask], capture_output=True, text=True, check=True)
            release, _, executable = answer.stdout.strip().partition(" ")
            if release == version:
                return Path(executable).resolve()
            found[release] = Path(executable).resolve()
    for release, python in found.items():
        if release.startswith(f"{minor}."):
            return python
    raise InputError(f"A recipe needs Python {version}. Run: pyenv install {version} (or: uv python install {minor})")


def _pythons(minor: str) -> Iterator[Path | str]:
    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    data = Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share")
    uv = Path(os.environ.get("UV_PYTHON_INSTALL_DIR") or data / "uv/python")
    yield from sorted(pyenv.glob(f"versions/{minor}.*/bin/python"))
    yield from sorted(uv.glob(f"cpython-{minor}.*/bin/python3"))
    yield from (f"python{minor}", sys.executable)


def _cached(name: str, build: Callable[[Path, Path], None]) -> Path:
    """Return a cached folder, first calling `build(folder, scratch)` if need be. It appears only once built."""
    home = cache_folder() / "swebench" / _FORMAT
    folder, scratch = home / name, home / f"{name}.partial"
    if folder.is_dir():
        return folder
    try:
        home.mkdir(parents=True, exist_ok=True)
        with FileLock(home / f"{name}.lock"):
            try:
                shutil.rmtree(scratch, ignore_errors=True)
                if not folder.is_dir():
                    scratch.mkdir()
                    build(scratch / "built", scratch)
                    (scratch / "built").rename(folder)
            finally:
                shutil.rmtree(scratch, ignore_errors=True)
    except OSError as error:
        raise InputError(f"{name} could not be built in {home} ({error}). XDG_CACHE_HOME moves that folder.") from None
    return folder


def _unpack(recipe: Recipe, folder: Path, scratch: Path) -> None:
    if missing := [program for program in ("git", "patch", "tar") if not shutil.which(program)]:
        raise InputError(f"A recipe needs {' and '.join(missing)}. Run, for example: sudo apt install git patch tar")
    (scratch / "sdist.tar.gz").write_bytes(_download(recipe))
    folder.mkdir()
    variables = {"PATH": os.environ.get("PATH", os.defpath), **GIT_VARIABLES}
    plainly = ["--strip-components=1", "--exclude=.git", "--no-same-owner", "--no-same-permissions"]
    _run(recipe, ["tar", *plainly, "-xzf", scratch / "sdist.tar.gz"], variables, folder)
    # Pack the objects, since every reset copies the repository and the cost is per file.
    add = "git -c core.bigFileThreshold=1 -c core.compression=1 add -A -f"
    _run(recipe, ["bash", "-ec", f"git init -q; {add}; {FIRST_COMMIT}; git repack -adq --window=0"], variables, folder)


def _download(recipe: Recipe) -> bytes:
    """Download from pip's index without pip, which would run the archive's setup.py."""
    import requests

    index, verify = _pip_setting("index-url") or "https://pypi.org/simple", _pip_setting("cert") or True
    project = re.sub(r"[-_.]+", "-", recipe.sdist.rpartition("-")[0]).lower()
    address = f"{index.rstrip('/')}/{project}/"
    try:
        page = requests.get(address, timeout=60, verify=verify)
        page.raise_for_status()
        if not (link := re.search(rf'(?i)href="((?:[^"#]*/)?{re.escape(recipe.sdist)}\.tar\.gz)[#"]', page.text)):
            raise InputError(f"{recipe.instance_id}: the package index has no {recipe.sdist}.tar.gz.")
        archive = requests.get(urljoin(page.url, link[1]), timeout=60, verify=verify)
        archive.raise_for_status()
    except requests.RequestException as error:  # its text has the address, which may hold a password
        raise EpisodeError(f"{recipe.sdist} could not be fetched from pip's index ({type(error).__name__}).") from None
    if hashlib.sha256(archive.content).hexdigest() != recipe.sdist_sha256:
        raise InputError(f"{recipe.instance_id}: the index's {recipe.sdist} does not have the recipe's sdist_sha256.")
    return bytes(archive.content)


def _pip_setting(name: str) -> str | None:
    if value := os.environ.get(f"PIP_{name.upper().replace('-', '_')}"):
        return value
    found = re.search(rf"(?m)^global\.{name}=(.+)$", _pip_settings())
    return ast.literal_eval(found[1]) if found else None


@cache
def _pip_settings() -> str:
    return subprocess.run([sys.executable, "-m", "pip", "config", "list"], capture_output=True, text=True).stdout


def _install(recipe: Recipe, python: Path, folder: Path, scratch: Path) -> None:
    variables = {**os.environ, "TMPDIR": str(scratch)}
    _run(recipe, [python, "-I", "-m", "venv", "--without-pip", folder], variables, scratch)
    (packages,) = folder.glob("lib/*/site-packages")
    if not recipe.deps:
        return
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-compile", "--only-binary=:all:"]
    _run(recipe, [*pip, f"--python-version={recipe.python}", f"--target={packages}", *recipe.deps], variables, scratch)
    for script in packages.glob("bin/*"):
        body = script.read_bytes().partition(b"\n")[2].rpartition(b"\n' '''\n")[2]  # a long path takes three lines
        script.write_bytes(f"#!{VENV}/bin/python\n".encode() + body)
        script.rename(folder / "bin" / script.name)
    # Read-only in a workspace, so that no command there could keep what it compiles.
    subprocess.run([python, "-I", "-S", "-m", "compileall", packages], capture_output=True, check=False)


def _run(recipe: Recipe, command: list[str | Path], variables: dict[str, str], folder: Path) -> None:
    try:
        subprocess.run(command, env=variables, cwd=folder, capture_output=True, timeout=_SECONDS, check=True)
    except subprocess.SubprocessError as error:
        said = (getattr(error, "stderr", None) or b"no answer").decode(errors="replace").strip().rpartition("\n")[2]
        raise EpisodeError(f"The recipe of {recipe.instance_id} could not be built: {said:.300}") from None
