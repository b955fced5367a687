"""Case-insensitive regular expressions on RE2, whose time is linear in the text whatever a model writes."""

from functools import lru_cache
from typing import Annotated, Any, TypeAlias

import re2  # type: ignore[import-untyped]
from pydantic import AfterValidator, Field

MAX_PATTERN = 5_000
MAX_REPLACEMENTS = 1_000
_CACHED_LENGTH = 200


def matches(pattern: str, text: str) -> bool:
    """Whether the pattern is found anywhere in the text."""
    return not pattern or (_cached_search if len(text) <= _CACHED_LENGTH else _search)(pattern, text)


def replace(pattern: str, replacement: str, text: str) -> str:
    """The text with a literal replacement for each match."""
    return (_cached_replace if len(text) <= 10 * _CACHED_LENGTH else _replace)(pattern, replacement, text)


@lru_cache(maxsize=256)
def _compiled(pattern: str) -> Any:
    options = re2.Options()
    options.case_sensitive = options.log_errors = False
    options.never_capture = True
    options.max_mem = 2**20
    return re2.compile(_bytes(pattern), options)


def _bytes(text: str) -> bytes:
    return text.encode(errors="replace")


def _search(pattern: str, text: str) -> bool:
    return _compiled(pattern).search(_bytes(text)) is not None


def _replace(pattern: str, replacement: str, text: str) -> str:
    data, end = _bytes(text), 0
    kept: list[bytes] = []
    for match in _compiled(pattern).finditer(data):
        if match.end() > match.start():
            kept.append(data[end : match.start()])
            # Each search may read all that is left, so their number is bounded; the rest counts as matched.
            end = match.end() if len(kept) < MAX_REPLACEMENTS else len(data)
        if end == len(data):
            break
    return _bytes(replacement).join([*kept, data[end:]]).decode(errors="replace") if kept else text


def checked(pattern: str) -> str:
    try:
        _compiled(pattern)
    except re2.error as error:
        reason = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else error.args[0]
        raise ValueError(
            f"not a usable regular expression ({reason:.200}). Put \\ before a literal ( ) [ * + or ?; "
            "look-ahead, look-behind and back-references are not available"
        ) from None
    return pattern


_cached_search = lru_cache(maxsize=2**16)(_search)
_cached_replace = lru_cache(maxsize=2**12)(_replace)

Pattern: TypeAlias = Annotated[str, Field(max_length=MAX_PATTERN), AfterValidator(checked)]
