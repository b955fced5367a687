"""Reads the examples out of the manual, so that tests run the very text that users copy."""

import re
import shlex
import textwrap
from pathlib import Path

ROOT = Path(__file__).parent.parent


def text_of(page):
    """A page, such as "docs/guides/rig.md", or one of its `## ` sections, such as "docs/guides/rig.md#Witnesses"."""
    path, _, heading = page.partition("#")
    text = (ROOT / path).read_text(encoding="utf-8")
    if heading:
        (text,) = (section for section in text.split("\n## ") if section.startswith(f"{heading}\n"))
    return text


def blocks(page, language):
    """The code blocks of `page` that are fenced as `language`, in order."""
    found = re.findall(rf"^ *```{language}\n(.*?)^ *```$", text_of(page), re.MULTILINE | re.DOTALL)
    return [textwrap.dedent(block) for block in found]


def commands(page):
    """The arguments of each `envrig` command in the shell blocks of `page`, in order."""
    lines = "".join(blocks(page, "(?:sh|bash)")).replace("\\\n", " ").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("envrig ")]
