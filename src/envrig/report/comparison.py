"""The page for two runs."""

from pathlib import Path

from envrig.report.page import html_page, write_html


def write_comparison(path: Path, name: str, comparison: object) -> None:
    """Write the result of `compare`. The page holds no episode, so it cannot reveal a secret solution."""
    page = html_page({"name": name, "settings": {}, "comparison": comparison}, ["comparison"])
    write_html(path, page)
