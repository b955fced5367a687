"""How many mechanically broken copies of the bundled environments the audit catches, and what it costs. Linux only.

python benchmarks/audit_catches.py [NAME...]

Each file is broken in about 20 planted ways and by 30 random edits. Where it is in doubt whether a mutant is broken,
audit_oracle.py decides. A mutant is caught if it is refused, or for lenient tests and telling hints if it gets the
right warning. The audit was tuned on disk, firewall, parcels and stock.
"""

import os
import sys
import time
from collections import Counter, defaultdict
from pathlib import Path
from random import Random

from audit_mutants import blind, planted
from audit_oracle import Oracle

from envrig.duels.audit import audit_source
from envrig.duels.audit.run import findings
from envrig.duels.audit.runner import ProbeRunner
from envrig.duels.pool import sound_sources
from envrig.envs.authored import Program, ProgramError

TUNED_ON = ("disk", "firewall", "parcels", "stock")
BLIND = 30
AUDITED_HARMLESS = 3
WARNED = {"weak": "weak_tests", "hint": "hint_leak"}


def descendants(pid):
    children = [
        child for task in Path(f"/proc/{pid}/task").iterdir() for child in (task / "children").read_text().split()
    ]
    return [*children, *(further for child in children for further in descendants(child))]


def cpu_seconds():
    """Of this process and the sandbox's workers. CPython sandboxes that have been stopped are left out."""
    workers = descendants("self")
    running = sum(time.clock_gettime(~int(pid) << 3 | 2) for pid in workers)
    return time.process_time() + running + os.times().children_user + os.times().children_system


def found(source):
    """The kinds of finding up to the first fault, which settles the verdict, and whether there is one."""
    try:
        runner, kinds = ProbeRunner(Program.of(source, "")), []
    except ProgramError:
        return ["invalid"], True
    for finding in findings(runner):
        kinds.append(finding.kind)
        if finding.is_fault:
            return kinds, True
    return kinds, False


def mutants(name, source):
    """(family, how, source, label), all labelled before the audit sees any."""
    oracle, rng = Oracle(source), Random(name)
    assert oracle.label(source, False) == "harmless"
    for how, text, label in planted(name, source, oracle.solutions, rng):
        assert text != source, how
        yield "planted", how, text, label or oracle.label(text, how.startswith("without"))
    for function, make in rng.sample(list(blind(source)), BLIND):
        how, text = make()
        yield "blind", f"{function}, {how}", text, oracle.label(text, function.startswith("test_"))


def main(names):
    table, seconds = defaultdict(Counter), {}
    for name in names:  # first, while no sandbox has been stopped yet
        began = cpu_seconds()
        audit_source(sound_sources()[name], name)
        seconds[name] = cpu_seconds() - began
    for name in names:
        source, half = sound_sources()[name], "tuned" if name in TUNED_ON else "held out"
        audit = audit_source(source, name)
        print(f"{name}: {seconds[name]:.2f} s, random play wins {audit.random_rate:.0%}", flush=True)
        table["sound", "refused"].update({half: not audit.ok, f"{half} of": 1})
        table["sound", "warned"].update({half: bool(audit.warnings), f"{half} of": 1})
        harmless = 0
        for family, how, text, label in list(mutants(name, source)):
            harmless += label == "harmless"
            if label == "altered" or (label == "harmless" and harmless > AUDITED_HARMLESS):
                table[label, "not audited"][f"{half} of"] += 1
                continue
            kinds, refused = found(text)
            hit = refused or WARNED.get(label) in kinds
            rows = [(family, label), ("all", "warnable" if label in WARNED else "refusable"), ("all", "broken")]
            for row in [("harmless", "refused")] if label == "harmless" else rows:
                table[row].update({half: hit, f"{half} of": 1})
            if hit == (label == "harmless"):
                print(f"  {'refused' if hit else 'missed'}: {label}: {how} {kinds or ''}", flush=True)
        print(f"  caught so far: {dict(table['all', 'broken'])}", flush=True)
    print(f"\n{'':28}{'tuned':>12}{'held out':>12}")
    for row, counts in sorted(table.items()):
        cells = (f"{counts[half]:d}/{counts[f'{half} of']}" for half in ("tuned", "held out"))
        print(f"{' '.join(row):28}" + "".join(f"{cell:>12}" for cell in cells))
    print(f"CPU seconds a sound file: {min(seconds.values()):.1f} to {max(seconds.values()):.1f}")


if __name__ == "__main__":
    main(sys.argv[1:] or list(sound_sources()))
