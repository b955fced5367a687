"""Reads `--focus`."""

import re
from collections.abc import Iterable

from envrig.diagnosis.finding import WEAKNESSES


def focus_on(text: str, names: Iterable[str] = WEAKNESSES) -> list[str]:
    """The weaknesses that the text names exactly, with commas between them. Any other words name none."""
    parts = [re.sub(r"[\s-]+", "_", part.strip().lower()) for part in text.split(",")]
    return list(dict.fromkeys(parts)) if set(parts) <= set(names) else []
