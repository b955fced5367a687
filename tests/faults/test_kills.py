"""ENVRIG_TEST_KILLS=50 pytest -m slow tests/faults/test_kills.py"""

import json
import os
import random
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest
from duels.players import GOLD, JAMMED, SILVER, league, model, specs, with_hint
from engines import eventually
from scripted import Scripted

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")]
KILLS = int(os.environ.get("ENVRIG_TEST_KILLS", "9"))
KILLS_A_RUN = 4
COMMANDS = {
    "rig": "rig --limit 4 --max-rollouts 100 --workers 2",
    "evolve": "evolve --seeds 1 --steps 3000 --limit 8 --held-out-sample 4 --checkpoints 3",
    "duel": "duel run --count 1 --seeds 3 --rounds 1 --model {models}",
}
MODELS = {"able": model(countermove=SILVER), "needy": model(JAMMED, repair=GOLD, wins=with_hint)}


def start(arguments, folder):
    folder.mkdir(exist_ok=True)
    with (folder / "stdout").open("w") as out, (folder / "stderr").open("w") as err:
        command = [sys.executable, "-m", "envrig", *arguments, "--out", "run", "--json"]
        return subprocess.Popen(command, cwd=folder, stdout=out, stderr=err, start_new_session=True)


def family(process):
    """The live processes of its session, which orphans do not leave."""
    found = []
    for path in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            state, _, _, session = path.read_text().rpartition(")")[2].split()[:4]
            found += [path.parent.name] * (int(session) == process.pid and state != "Z")
    return found


def outcome(process, folder):
    """What it printed and the files that it left, but for spending: a call that a kill cut off is made again."""
    assert process.wait() == 0, (folder / "stderr").read_text()
    printed = json.loads((folder / "stdout").read_text())
    printed.pop("spending", None)
    printed.pop("resets", None)  # each try counts its own
    kept = [path for path in (folder / "run").rglob("*") if path.is_file()]
    skipped = ("run.sqlite", "report.html", "result.json", "spending.csv")
    return printed, {path.relative_to(folder): path.read_bytes() for path in kept if path.name not in skipped}


@pytest.mark.parametrize("name", COMMANDS)
def test_a_run_killed_at_random_moments_ends_as_an_unbroken_one_and_leaves_no_process(name, tmp_path):
    chance, due = random.Random(name), len(range(list(COMMANDS).index(name), KILLS, len(COMMANDS)))
    with Scripted(league(**MODELS)) as server:
        arguments = COMMANDS[name].format(models=" ".join(specs(server, *MODELS))).split()
        began = time.monotonic()
        unbroken = outcome(start(arguments, tmp_path / "whole"), tmp_path / "whole")
        lasts, killed, runs = time.monotonic() - began, [], 0
        while len(killed) < due:
            folder, runs = tmp_path / f"broken-{runs}", runs + 1
            for _ in range(min(KILLS_A_RUN, due - len(killed))):
                process = start(arguments, folder)
                with suppress(subprocess.TimeoutExpired):
                    process.wait(lasts * chance.uniform(0.05, 0.7))
                    lasts *= 0.9  # it was through before the blow
                    break
                process.kill()
                process.wait()
                killed.append(process)
            assert outcome(start(arguments, folder), folder) == unbroken
    assert len(unbroken[1]) > 1
    eventually(lambda: not any(map(family, killed)))
