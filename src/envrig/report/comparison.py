"""The page for two runs."""

from pathlib import Path

from envrig.core.errors import InputError
from envrig.report.page import html_page
from envrig.system.files import write_whole


def write_comparison(path: Path, name: str, comparison: object) -> None:
    """Write the result of `compare`. The page holds no episode, so it cannot reveal a secret solution."""
    page = html_page({"name": name, "settings": {}, "comparison": comparison}, ["comparison"])
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_whole(path, page.encode())
    except OSError as error:
        raise InputError(f"{path}: cannot write the report there ({error.strerror}).") from None
