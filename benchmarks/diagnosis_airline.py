"""Whether the causes that `diagnose` gives GPT-4o's losses on tau-bench's airline tasks are true.

python benchmarks/diagnosis_airline.py LOG [--develop] [--logs N]

LOG is tau-bench's `historical_trajectories/gpt-4o-airline.json`, which may be packed with xz. The detectors were
developed on its even task ids, which `--develop` selects. Without it, the odd ones are reported.
"""

import argparse
import json
import lzma
import tempfile
from collections import Counter
from dataclasses import replace
from pathlib import Path
from random import Random

from envrig import Verdict
from envrig.diagnosis import UNEXPLAINED, Analysis
from envrig.interop.logs import read_logs

# What follows judges the causes from the raw log, and shares no code with the detectors.
WRITES = ("book_reservation", "cancel_reservation", "send_certificate", "update_reservation_")


def writes_of(row):
    """The writes that succeeded, and the gold ones, as multisets."""
    made = Counter()
    for message, result in zip(row["traj"], row["traj"][1:], strict=False):
        for call in message.get("tool_calls") or ():
            name, arguments = call["function"]["name"], json.loads(call["function"]["arguments"])
            made[name, _written(arguments)] += name.startswith(WRITES) and not result["content"].startswith("Error")
    gold = Counter((a["name"], _written(a["kwargs"])) for a in row["info"]["task"]["actions"])
    return +made, Counter({call: count for call, count in gold.items() if call[0].startswith(WRITES)})


def _written(arguments):
    """The airline's tools read only the number and the date of a flight."""
    flights = [[flight.get("flight_number"), flight.get("date")] for flight in arguments.get("flights", ())]
    return json.dumps(arguments | {"flights": flights}, sort_keys=True)


def fitting(row):
    """The weaknesses that fit how a loss differs from the gold actions."""
    made, gold = writes_of(row)
    extra, missing = (Counter(name for name, _ in calls.elements()) for calls in (made - gold, gold - made))
    fits = set()
    if extra & missing:
        fits |= {"wrong_arguments"}
    if extra - missing:
        fits |= {"unwanted_action"}
    if missing - extra:
        fits |= {"missing_action", "stops_early"}
    if row["info"]["reward_info"] is None:  # tau-bench cut it off
        fits |= {"out_of_steps"}
    said = " ".join(m["content"] or "" for m in row["traj"] if m["role"] == "assistant").lower().replace(",", "")
    if not fits and any(output.lower() not in said for output in row["info"]["task"]["outputs"]):
        fits |= {"wrong_answer"}
    return fits


def read(path, parity):
    """The raw rows of the even or the odd tasks by episode id, and the same rows as envrig reads them."""
    rows = json.loads(lzma.decompress(path.read_bytes()) if path.suffix == ".xz" else path.read_bytes())
    rows = [row for row in rows if row["task_id"] % 2 == parity]
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "airline.json")).write_text(json.dumps(rows))
        log = read_logs(file)
    assert [episode.task for episode in log.episodes.values()] == [str(row["task_id"]) for row in rows]
    return dict(zip(log.episodes, rows, strict=True)), log


def causes_of(log, episodes, gold):
    return Analysis(episodes, log.references if gold else {}, answers=log.answers if gold else None).causes


def judged(rows, log, gold):
    """How many losses get a cause that fits, a false one and none; and the false ones."""
    counts, false = Counter(), []
    for cause in causes_of(log, log.episodes, gold):
        fits = fitting(rows[cause.episode])
        verdict = UNEXPLAINED if cause.weakness == UNEXPLAINED else "fits" if cause.weakness in fits else "false"
        counts[verdict] += 1
        false += [(cause, fits)] * (verdict == "false")
    return counts, false


def blamed_by_chance(log, gold, logs):
    """In how many copies of the log, with each outcome replaced by a coin flip, any loss gets a cause."""
    blamed = 0
    for seed in range(logs):
        rng = Random(seed)
        wins = {name: rng.random() < 0.5 for name in log.episodes}
        flipped = {name: replace(e, verdict=Verdict(wins[name], float(wins[name]))) for name, e in log.episodes.items()}
        blamed += any(cause.weakness != UNEXPLAINED for cause in causes_of(log, flipped, gold))
    return blamed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("log", type=Path)
    parser.add_argument("--develop", action="store_true", help="use the even task ids")
    parser.add_argument("--logs", type=int, default=100, help="how many copies get coin flips for outcomes")
    options = parser.parse_args()
    rows, log = read(options.log, 0 if options.develop else 1)
    for gold in (True, False):
        counts, false = judged(rows, log, gold)
        shares = ", ".join(f"{name} {counts[name]} ({counts[name] / counts.total():.0%})" for name in VERDICTS)
        print(f"{'With' if gold else 'Without'} gold actions, {counts.total()} losses: {shares}")
        for cause, fits in false:
            print(f"    task {cause.task}: {cause.weakness} ({cause.basis}), where the writes fit {sorted(fits)}")
        print(f"  coin flips: {blamed_by_chance(log, gold, options.logs)} of {options.logs} logs get a cause")


VERDICTS = ("fits", "false", UNEXPLAINED)

if __name__ == "__main__":
    main()
