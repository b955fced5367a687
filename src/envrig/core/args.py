"""Names an argument in a message as the user wrote it: a flag on the command line, a keyword in Python."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager

_VARIABLE = "ENVRIG_NAME_FLAGS"  # an environment variable, so that threads and child processes see it too
_IRREGULAR = {"options": "--option", "model_options": "--model-option", "author_options": "--author-option"}


def flag_of(keyword: str) -> str:
    return _IRREGULAR.get(keyword) or "--" + keyword.replace("_", "-")


def names_flags() -> bool:
    """Whether envrig was called from the command line."""
    return bool(os.environ.get(_VARIABLE))


def arg(keyword: str, value: object = None, *, key: str | None = None) -> str:
    """`arg("max_cost", 5)` is `--max-cost 5` or `max_cost=5`. `key` names one entry of a mapping argument.

    Call it when the message is made, and not on import.
    """
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    if not names_flags():
        if key is not None:
            return f"{keyword}[{key!r}]" if value is None else f"{keyword}={ {key: value}!r}"
        return f"{keyword}=" + ("" if value is None else f"{value!r:.300}")
    flag = "-o" if keyword == "options" else flag_of(keyword)
    if key is not None:
        return f"{flag} {key}" + ("" if value is None else f"={json.dumps(value) if value is True else value}")
    words = [] if value is None or value is True else value if isinstance(value, list | tuple) else [value]
    return " ".join([flag, *(f"{word!s:.300}" for word in words)])


def env_arg(key: str, value: object = None) -> str:
    """An option of the environment: `-o docs=DIR` or `options={'docs': 'DIR'}`."""
    return arg("options", value, key=key)


@contextmanager
def naming_flags() -> Iterator[None]:
    """Make `arg` name flags while a command runs."""
    os.environ[_VARIABLE] = "1"
    try:
        yield
    finally:
        os.environ.pop(_VARIABLE, None)
