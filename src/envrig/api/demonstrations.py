"""Reads demonstrations: actions that a person or another agent took on a task."""

import json
from collections import defaultdict
from pathlib import Path

from envrig.core.errors import InputError
from envrig.core.nouns import Action, as_action


def read_demonstrations(path: Path) -> dict[str, list[list[Action]]]:
    """Action lists by task, from JSON lines of `{"task": ID, "actions": [...]}`."""
    try:
        lines = path.read_text(encoding="utf-8-sig").split("\n")
    except (OSError, UnicodeError) as error:
        raise InputError(f"--demos {path}: {error}") from None
    found = defaultdict(list)
    for number, line in enumerate(lines, 1):
        try:
            if line.strip():
                row = json.loads(line)
                found[str(row["task"])].append([as_action(action) for action in row["actions"]])
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f'{path}, line {number}: expected {{"task": ID, "actions": [...]}} ({error}).') from None
    return dict(found)
