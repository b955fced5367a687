"""Authored files for tests: the manual's example, and copies of it with faults."""

from docs_examples import blocks

MANUALS_FILE = blocks("docs/guides/duels.md#The file", "python")[0]
REFUNDS = MANUALS_FILE.partition("\n\ndef near_miss")[0]
PAYS = '    state["orders"][order_id]["refunds"] += 1\n'
CHECKS = '        assert order["refunds"] == int(order["returned"])\n'


def edited(*changes, source=REFUNDS):
    """The source with each (old, new) applied."""
    for old, new in changes:
        assert old in source, old
        source = source.replace(old, new)
    return source


LOCKED = edited((PAYS, f'    if state.get("locked"):\n        return "423 locked"\n    state["locked"] = True\n{PAYS}'))
