"""`envrig check`."""

from argparse import ArgumentParser
from typing import Any

from envrig.api.environments import open_envs
from envrig.api.settings import EnvSettings
from envrig.certify import Check, certify
from envrig.cli.flags import add_settings
from envrig.cli.output import Output
from envrig.core.errors import InputError
from envrig.core.types import as_data
from envrig.runtime.tasks import read_harnesses


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE_OR_DIR", help="harness files, or a folder or run of them")
    add_settings(parser, EnvSettings)


def run(given: dict[str, Any], output: Output) -> int:
    files = read_harnesses(given.pop("files"))
    checks: list[tuple[str | None, Check]] = []
    with open_envs(EnvSettings.of(given), [harness for _, harness in files]) as envs:
        for file, harness in files:
            try:
                checks.append((file, certify(harness, envs)))
            except InputError as error:
                raise InputError(f"{file}: {error}") from None
            if not output.as_json:
                _show(*checks[-1], output)
                if harness.certificate and (skipped := ", ".join(harness.certificate.skipped)):
                    output.line(f"{file}: to save resets, its certificate had skipped {skipped}; all ran now")
    ok = all(check.ok for _, check in checks)
    if output.as_json:
        faults = [{"kind": f.kind, "message": f.message, "file": file} for file, check in checks for f in check.faults]
        output.json({"ok": ok, "faults": faults, "files": [_data(file, check) for file, check in checks]})
    return 0 if ok else 1


def _data(file: str | None, check: Check) -> dict[str, object]:
    witness = check.witness and [as_data(action) for action in check.witness]
    return {"file": file, "ok": check.ok, "witness": witness, "certificate": check.certificate}


def _show(file: str | None, check: Check, output: Output) -> None:
    for fault in check.faults:
        output.line(f"{file}: {fault.kind}: {fault.message}")
    if check.ok and (certificate := check.certificate):
        weaker = " by a recorded live win (the weaker kind)" if certificate.kind == "live" else ""
        witness = f"witness from {certificate.witness_from}" + (
            f", {len(check.witness)} steps" if check.witness else ""
        )
        output.line(f"{file}: certified{weaker}; {witness}; blind play wins {certificate.blind_rate:.0%}")
