"""Finds the file, or the judgement, in what an author replies."""

import re
import textwrap
from typing import Literal, NamedTuple

_FENCE = re.compile(r"(.*?)(`{3,}|~{3,})[ \t]*([\w+-]*)[ \t]*")
_STARTS = re.compile(
    r"^(?:(?:KIND|GOAL|HINT|MAX_STEPS|[A-Z_]+) ?[=:]|import \w|from [\w.]+ import|def \w)", re.MULTILINE
)
_PROSE = re.compile(r"^[A-Z][a-z']*[,:!]? [A-Za-z`]", re.MULTILINE)
_PARTS = ("KIND", "def setup", "def tool_", "def test_", "def solve")
_SUCCESS = re.compile(r"""success["'*]*\s*[:=]\s*["'*]*(true|false|yes|no)\b""", re.IGNORECASE)
_WORD = re.compile(r"\W*(true|false|yes|no|success|failure|pass|fail)(?:ed)?[*\"'`]*\s*(?:[.,!\n]|\Z)", re.IGNORECASE)


class Written(NamedTuple):
    source: str
    cut_off: bool = False
    """Whether its code block never closes."""


def file_in(reply: str) -> Written:
    """The last block that is a whole file; else all blocks of code together; else the code among the words."""
    reply = reply.replace("\r\n", "\n").encode(errors="replace").decode()
    blocks = [block for block in _blocks(reply) if _STARTS.search(block.source)]
    if whole := [block for block in blocks if all(part in block.source for part in _PARTS)]:
        # A model that goes on after its file, and is cut off in a second one, has still given the first.
        return ([block for block in whole if not block.cut_off] or whole)[-1]
    if blocks:
        return Written("\n\n".join(block.source for block in blocks), blocks[-1].cut_off)
    if not (start := _STARTS.search(reply)):
        return Written("")
    code = reply[start.start() :]
    words = _PROSE.search(code, max(code.rfind("\ndef "), 0))
    return Written(code[: words.start() if words else None].strip().removesuffix("```").rstrip() + "\n")


def judgement_in(reply: str) -> Literal["won", "lost", "unreadable"]:
    """A reply that says both is unreadable."""
    words = _SUCCESS.findall(reply) or ([found[1]] if (found := _WORD.match(reply)) else [])
    said = {word.lower() in ("true", "yes", "success", "pass") for word in words}
    return "unreadable" if len(said) != 1 else "won" if said.pop() else "lost"


def _blocks(reply: str) -> list[Written]:
    blocks: list[Written] = []
    opening, lines = "", list[str]()

    def close(cut_off: bool) -> None:
        blocks.append(Written(textwrap.dedent("\n".join(lines)).strip("\n") + "\n", cut_off))
        lines.clear()

    for line in reply.split("\n"):
        fence = _FENCE.fullmatch(line[-200:])
        if not opening:
            opening = fence[2] if fence else ""
        elif line.strip().startswith(opening) and not line.strip().strip(opening[0]):
            close(False)
            opening = ""
        else:
            lines.append(line)
    if opening:
        close(True)
    return blocks
