"""Untrusted code as text and as a syntax tree. Nothing here runs it."""

import ast
import re
import threading
import warnings

_WARNINGS = threading.Lock()


def parse(code: str) -> ast.Module:
    """Raises SyntaxError for whatever this Python cannot parse."""
    with _WARNINGS, warnings.catch_warnings(action="ignore"):
        try:
            return ast.parse(code)
        except (ValueError, RecursionError, MemoryError) as error:
            raise SyntaxError(str(error) or "the code is nested too deeply") from None


def line_of(code: str, number: int) -> str:
    lines = re.split(r"\r\n?|\n", code)
    return lines[number - 1].strip() if 0 < number <= len(lines) else ""


def quoted(code: str, number: int) -> str:
    return f"line {number}, `{line_of(code, number):.160}`"
