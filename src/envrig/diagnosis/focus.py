"""Reads `--focus`."""

import re
from collections.abc import Iterable

from envrig.diagnosis.finding import WEAKNESSES

_ALIASES = {"submits_without_running_tests": "unchecked_finish"}
"""The phrase that a released `--help` gave as its example, and that scripts may therefore hold."""


def focus_on(text: str, names: Iterable[str] = WEAKNESSES) -> list[str]:
    """The weaknesses that the text names exactly, with commas between them. Any other words name none."""
    parts = [re.sub(r"[\s-]+", "_", part.strip().lower()) for part in text.split(",")]
    parts = [_ALIASES.get(part, part) for part in parts]
    return list(dict.fromkeys(parts)) if set(parts) <= set(names) else []
