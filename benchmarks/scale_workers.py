"""Rollouts of the learner on `house`: the whole command with two workers on two cores, against one process on one.

python benchmarks/scale_workers.py
"""

import os
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from scale_common import arguments, run_envrig


def records(run):
    with closing(sqlite3.connect(run / "run.sqlite")) as db:
        return db.execute("SELECT * FROM episodes ORDER BY id").fetchall()


args = arguments(__doc__, tasks=100, rollouts=300).parse_args()
cores = sorted(os.sched_getaffinity(0))
with tempfile.TemporaryDirectory() as folder:
    runs = Path(folder, "one"), Path(folder, "two")
    command = ["eval", "--limit", args.tasks, "--rollouts", args.rollouts]
    one, two = (run_envrig(*command, "--workers", n, "--out", run, cores=cores[:n]) for n, run in enumerate(runs, 1))
    same = records(runs[0]) == records(runs[1]) and {**one.result, "run": None} == {**two.result, "run": None}
for name, ran in (("one core", one), ("two cores", two)):
    print(f"{name:10}{ran.result['episodes']:,} episodes in {ran.seconds:.1f} s, with {ran.cpu_seconds:.1f} s of CPU")
print(f"two cores are {one.seconds / two.seconds:.2f} times as fast")
print(f"results and stored episodes are {'identical' if same else 'DIFFERENT'}")
