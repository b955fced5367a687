"""A long run against one a tenth of its size, and the time to resume it. Each is the whole command, with its report.

python benchmarks/scale_long_run.py

The learner plays `house` in one process. The resumed run has lost its last 100 episodes, as if it had been killed.
"""

import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from scale_common import arguments, run_envrig

TASKS, LOST = 100, 100


def play(episodes, folder):
    ran = run_envrig("eval", "--limit", TASKS, "--rollouts", episodes // TASKS, "--workers", 1, "--out", folder)
    assert ran.result["episodes"] == episodes
    return ran


episodes = arguments(__doc__, episodes=100_000).parse_args().episodes
with tempfile.TemporaryDirectory() as folder:
    short, long = play(episodes // 10, Path(folder, "short")), play(episodes, run := Path(folder, "long"))
    size = (run / "run.sqlite").stat().st_size
    with closing(sqlite3.connect(run / "run.sqlite")) as db, db:
        db.execute("DELETE FROM episodes WHERE rowid IN (SELECT rowid FROM episodes ORDER BY 1 DESC LIMIT ?)", [LOST])
    resumed = play(episodes, run)
assert resumed.result == long.result
for name, ran in (("short", short), ("long", long), ("resumed", resumed)):
    count = ran.result["episodes"]
    print(f"{name:8}{count:8,} episodes{ran.seconds:7.1f} s{ran.cpu_seconds:7.1f} s of CPU{ran.megabytes:6.0f} MB")
print(f"time an episode: {long.seconds / short.seconds / 10:.2f} times; memory: {long.megabytes / short.megabytes:.2f}")
print(f"the store takes {size / episodes:,.0f} bytes an episode")
