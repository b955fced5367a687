"""The size of the core install, made from wheels alone, and the time of `envrig --help` in it.

python benchmarks/scale_start.py
"""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from scale_common import HERE, arguments


def seconds(*command):
    began = time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - began


def sizes(folder):
    return {path: path.stat().st_size / 1e6 for path in folder.rglob("*") if path.is_file() and not path.is_symlink()}


repeats = arguments(__doc__, repeats=21).parse_args().repeats
with tempfile.TemporaryDirectory() as name:
    venv = Path(name)
    subprocess.run([sys.executable, "-m", "venv", venv], check=True)
    empty = sizes(venv)
    subprocess.run([venv / "bin/pip", "install", "--quiet", "--only-binary", ":all:", HERE.parent], check=True)
    added = {path: size for path, size in sizes(venv).items() if path not in empty}
    pairs = [(seconds(venv / "bin/envrig", "--help"), seconds(venv / "bin/python", "-c", "")) for _ in range(repeats)]
ours, python = map(statistics.median, zip(*pairs, strict=True))
bytecode = sum(size for path, size in added.items() if path.suffix == ".pyc")
print(f"the install adds {sum(added.values()):.0f} MB, {bytecode:.0f} of them bytecode", end="")
print(f", to a new virtual environment's {sum(empty.values()):.0f} MB")
print(f"envrig --help: {ours:.3f} s, {ours / python:.1f} times Python's own start")
