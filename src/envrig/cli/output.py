"""Prints results on stdout, as tables or as JSON."""

import json
import sys
from collections.abc import Callable, Iterable, Sequence
from io import TextIOWrapper
from typing import TextIO, TypeVar

from pydantic_core import to_jsonable_python
from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from envrig.api.progress import plain
from envrig.core.errors import RunStopped

T = TypeVar("T")
_PIPED_WIDTH = 400


class Output:
    """Where a command prints, and whether `--json` was given."""

    def __init__(self, stream: TextIO, as_json: bool) -> None:
        self.as_json = as_json
        if isinstance(stream, TextIOWrapper):  # its encoding may lack a character, as in a pipe on Windows
            stream.reconfigure(errors="backslashreplace")
        self._stream = stream
        self._console = Console(file=stream, width=None if stream.isatty() else _PIPED_WIDTH)

    def json(self, result: object, without: set[str] | None = None) -> None:
        data = to_jsonable_python(result, exclude=without, inf_nan_mode="null", fallback=str)
        print(json.dumps(data, indent=2), file=self._stream)

    def line(self, text: str = "", style: str = "") -> None:
        self._console.print(Text(plain(text), style=style), soft_wrap=True)

    def table(self, headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
        """Columns whose header ends in a space hold figures, which never wrap."""
        columns = [Column(h.strip(), no_wrap=h.endswith(" "), overflow="fold") for h in headers]
        table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
        for row in rows:
            table.add_row(*(Text("" if cell is None else plain(cell)) for cell in row))
        self._console.print(table)

    @staticmethod
    def complain(message: str) -> None:
        print(f"envrig: {plain(message)}", file=sys.stderr)


def shown_even_if_stopped(command: Callable[[], T], show: Callable[[T], None]) -> T:
    """Show a run's result, or as much of it as there was when it had to stop."""
    try:
        result = command()
    except RunStopped as stop:
        if stop.result is not None:
            show(stop.result)  # type: ignore[arg-type]
        raise
    show(result)
    return result


def share(rate: float | None, interval: tuple[float, float] | None = None) -> str:
    if rate is None:
        return "-"
    return f"{rate:.2f}" + (f" [{interval[0]:.2f}, {interval[1]:.2f}]" if interval else "")
