"""`envrig duel audit`."""

from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from envrig.api.audit import ReviewSettings, audit_files
from envrig.cli.costs import show_spending
from envrig.cli.flags import add_settings
from envrig.cli.output import Output
from envrig.core.types import as_data
from envrig.duels.audit import Audit, Finding
from envrig.duels.pool import files_at


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE_OR_DIR", help="authored files, or folders of them")
    add_settings(parser, ReviewSettings)


def run(given: dict[str, Any], output: Output) -> int:
    paths = [file for path in given.pop("files") for file in files_at(path)]
    audits: dict[str, Audit] = {}

    def on_audit(file: Path, audit: Audit) -> None:
        audits[str(file)] = audit
        if not output.as_json:
            _show(str(file), audit, output)

    audit_files(paths, ReviewSettings.of(given), on_audit)
    spending = list(audits.values())[-1].spending
    ok = all(audit.ok for audit in audits.values())
    if output.as_json:
        faults = [_data(file, fault) for file, audit in audits.items() for fault in audit.faults]
        warnings = [_data(file, warning) for file, audit in audits.items() for warning in audit.warnings]
        files = [{"file": f, "ok": a.ok, "seeds": a.seeds, "random_rate": a.random_rate} for f, a in audits.items()]
        output.json({"ok": ok, "faults": faults, "warnings": warnings, "files": files, "spending": spending})
    else:
        show_spending(output, spending)
    return 0 if ok else 1


def _data(file: str, finding: Finding) -> dict[str, object]:
    replay = [{"action": as_data(call.action), "text": call.text} for call in finding.replay]
    return {"kind": finding.kind, "message": finding.message, "file": file, "seed": finding.seed, "replay": replay}


def _show(file: str, audit: Audit, output: Output) -> None:
    labelled = [(fault.kind, fault) for fault in audit.faults] + [(f"warning: {w.kind}", w) for w in audit.warnings]
    for label, finding in labelled:
        for line in f"{file}: {label}: {finding.message}".split("\n"):
            output.line(line)
    if audit.ok:
        output.line(f"{file}: sound; solved on {audit.seeds} seeds; random play wins {audit.random_rate or 0:.0%}")
