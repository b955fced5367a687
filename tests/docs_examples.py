"""Reads the examples out of the manual, so that tests run the very text that users copy."""

import re
import shlex
import textwrap
from pathlib import Path

ROOT = Path(__file__).parent.parent


def blocks(page, language):
    """The code blocks of `page` (such as "docs/rig.md") that are fenced as `language`, in order."""
    text = (ROOT / page).read_text(encoding="utf-8")
    found = re.findall(rf"^ *```{language}\n(.*?)^ *```$", text, re.MULTILINE | re.DOTALL)
    return [textwrap.dedent(block) for block in found]


def commands(page):
    """The arguments of each `envrig` command in the shell blocks of `page`, in order."""
    lines = "".join(blocks(page, "(?:sh|bash)")).replace("\\\n", " ").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("envrig ")]
