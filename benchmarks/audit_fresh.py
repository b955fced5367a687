"""The audit's verdicts on a labelled folder of environments that it was not tuned on.

python benchmarks/audit_fresh.py FOLDER [--model MODEL]

Files are named sound_*.py or broken_KIND_*.py. A broken file is caught only by a fault of its own kind; the last
column counts any refusal. Intervals are Wilson's, at 95%.
"""

import argparse
from collections import defaultdict
from pathlib import Path
from typing import get_args

import envrig
from envrig.core.rates import wilson
from envrig.duels.audit.findings import FaultKind
from envrig.envs.authored.engines import default_engine

NOT_THE_FILES = {"unsupported", "audit_failed"}
FAULTS_OF = {kind: {kind} for kind in get_args(FaultKind) if kind not in NOT_THE_FILES}
FAULTS_OF["impossible"] = {"unsolvable"}
FAULTS_OF["hidden_rule"] |= {"secret"}  # a value that only the hint gives is a rule that only the hint states


def label_of(file):
    name = file.stem.lower()
    if name.startswith("sound_"):
        return "sound"
    for kind in FAULTS_OF:
        if f"{name}_".startswith(f"broken_{kind}_"):
            return kind
    raise SystemExit(f"{file}: name it sound_*.py or broken_KIND_*.py, with a KIND from {', '.join(FAULTS_OF)}.")


def share(outcomes):
    low, high = wilson(sum(outcomes), len(outcomes))
    return f"{sum(outcomes)} of {len(outcomes)}, {sum(outcomes) / len(outcomes):.0%} [{low:.0%}, {high:.0%}]"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model")
    given = parser.parse_args()
    labels = {file: label_of(file) for file in sorted(given.folder.glob("*.py"))}
    if not labels:
        raise SystemExit(f"{given.folder} holds no .py files.")
    print(f"Engine: {default_engine()}. Model: {given.model or 'none'}.")
    right, refused = defaultdict(list), defaultdict(list)
    for file, label in labels.items():
        audit = envrig.audit(file, model=given.model)
        kinds = {fault.kind for fault in audit.faults}
        hit = audit.ok if label == "sound" else bool(kinds & FAULTS_OF[label])
        rows = [label, *["shortcut or leak"] * (label in ("shortcut", "leak")), *["all broken"] * (label != "sound")]
        for row in rows:
            right[row].append(hit)
            refused[row].append(bool(kinds - NOT_THE_FILES))
        verdict = ("passes", "REFUSED")[not hit] if label == "sound" else ("caught", "MISSED")[not hit]
        warnings = sorted({f"warning:{warning.kind}" for warning in audit.warnings})
        print(f"{file.name:52}{verdict:9}{' '.join([*sorted(kinds), *warnings])}", flush=True)
        for fault in () if hit else audit.faults:
            print(f"    {fault.kind}: {fault.message.splitlines()[0]:.300}")
    print(f"\n{'':18}{'sound: passed; broken: caught':34}refused for any fault")
    for row in sorted(right, key=lambda row: (row != "sound", " " in row, row)):
        print(f"{row:18}{share(right[row]):34}{share(refused[row])}")


if __name__ == "__main__":
    main()
