"""Progress on stderr."""

import time
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.text import Text

from envrig.core.episode import Episode
from envrig.runtime.codec import Ending

_REDRAW_SECONDS = 0.2
_LOG_SECONDS = 30.0


def plain(text: object) -> str:
    """Text from users, models or environments, without the control characters that a terminal would obey."""
    return "".join(c if c in "\n\t" or unicodedata.category(c) not in ("Cc", "Cs") else "\ufffd" for c in str(text))


class Reporter:
    """Shows progress and warnings: a bar on a terminal, a line every 30 s in a log, and nothing if not `shown`."""

    def __init__(self, shown: bool) -> None:
        self.warnings: dict[str, None] = {}
        self._said: set[str] = set()
        self._console = Console(stderr=True, quiet=not shown)
        columns = (
            TextColumn("{task.description}"),
            BarColumn(),
            MofNCompleteColumn(),
            TextColumn("{task.fields[tally]}"),
        )
        self._live = shown and (self._console.is_terminal or self._console.is_jupyter)
        self._bar = Progress(
            *columns,
            TimeElapsedColumn(),
            console=self._console,
            auto_refresh=False,
            disable=not self._live,
            transient=True,
        )
        self._job = self._bar.add_task("", tally="")
        self._done = self._episodes = self._errors = 0
        self._drawn = time.monotonic()

    @contextmanager
    def counting(self, what: str, total: int) -> Iterator[None]:
        self._done = 0
        self._bar.update(self._job, description=what, total=total, completed=0)
        self._bar.start()
        try:
            yield
        finally:
            if self._live:
                self._bar.stop()

    def say(self, text: str) -> None:
        self._console.print(Text(plain(text)), soft_wrap=True)

    def say_once(self, text: str) -> None:
        """Show a notice once. Unlike a warning, it is not kept in the result."""
        if text not in self._said:
            self._said.add(text)
            self.say(text)

    def warn(self, warning: str) -> None:
        if warning not in self.warnings:
            self.warnings[warning] = None
            self.say(f"warning: {warning}")

    def advance(self) -> None:
        self._done += 1
        self._draw()

    def on_episode(self, episode: Episode | Ending) -> None:
        self._episodes += 1
        self._errors += episode.error is not None
        for warning in episode.warnings:
            self.warn(warning)
        self._draw()

    def _draw(self) -> None:
        if (now := time.monotonic()) - self._drawn < (_REDRAW_SECONDS if self._live else _LOG_SECONDS):
            return
        self._drawn = now
        tally = f"{self._episodes:,} episodes" + (f", {self._errors:,} errors" if self._errors else "")
        self._bar.update(self._job, completed=self._done, tally=tally, refresh=True)
        if not self._live:
            job = self._bar.tasks[0]
            self.say(f"{job.description} {job.completed:.0f}/{job.total}, {tally}")
