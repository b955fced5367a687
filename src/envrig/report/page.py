"""Puts a run's data, the style and the script into one file."""

import base64
import hashlib
import json
from collections.abc import Callable, Collection
from contextlib import closing
from dataclasses import asdict
from html import escape
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any

from pydantic import BaseModel

from envrig.core.errors import InputError
from envrig.report.cost import cost
from envrig.report.duel import duel_section
from envrig.report.episodes import viewer
from envrig.report.examples import examples
from envrig.report.learning import evolve_section
from envrig.report.run import Json, Run
from envrig.report.tasks import eval_section, rig_section
from envrig.report.weaknesses import weaknesses
from envrig.runtime.error_ranges import describe_ranges
from envrig.runtime.store import Store
from envrig.system.files import write_whole

FILE_NAME = "report.html"
EPISODES = 500
_BY_COMMAND: dict[str, Callable[[Run], Json]] = {
    "rig": rig_section,
    "evolve": evolve_section,
    "duel": duel_section,
    "author": duel_section,
}
_STYLES = ("theme", "page", "tables", "charts", "weaknesses", "viewer", "search")
_SHARED_SCRIPTS = ("dom", "format", "lists", "charts", "frame")
_SCRIPTS = (
    *("address", "history", "query", "highlight", "search"),
    *("episodes", "transcript", "alignment", "pair", "viewer"),
    *("weaknesses", "harness_card", "harnesses", "tasks", "templates", "learning", "duel", "audits", "cost", "about"),
    "main",
)


def write_page(folder: Path, tasks: Collection[str] = (), episodes: int = EPISODES) -> Path:
    """Write the report of a run, finished or not. Its viewer holds up to `episodes`, of `tasks` if any are given."""
    with (
        closing(Store.read(folder)) as store,
        store.together(),
    ):  # a consistent snapshot, since the run may still be going
        page = run_page(Run(folder, store), set(tasks), episodes)
    write_whole(folder / FILE_NAME, page.encode())
    return folder / FILE_NAME


def write_html(path: Path, page: str) -> None:
    """Write a page to a file that the user named."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_whole(path, page.encode())
    except OSError as error:
        raise InputError(f"{path}: cannot write the report there ({error.strerror}).") from None


def run_page(run: Run, tasks: Collection[str] = (), episodes: int = EPISODES, given: Json | None = None) -> str:
    """`given` adds to the page's data. With a `diagnosis` in it, none is made."""
    return html_page(_gather(run, tasks, episodes, given or {}), _SCRIPTS)


def _gather(run: Run, tasks: Collection[str], episodes: int, given: Json) -> Json:
    data = _BY_COMMAND.get(run.settings.get("command", ""), eval_section)(run) | given
    data["examples"] = examples(run, [card["id"] for card in data["harnesses"]])
    linked = {example["episode"] for example in data["examples"].values()}
    labels = data.pop("cells", {})
    if "duel" not in data:  # a tournament mixes many agents, so it gets no diagnosis
        data["diagnosis"] = given.get("diagnosis") or weaknesses(run)
        linked |= {evidence.episode for finding in data["diagnosis"]["findings"] for evidence in finding.evidence}
        labels = {
            cause.episode: {"cause": {"weakness": cause.weakness, "step": cause.step, "summary": cause.summary}}
            for cause in data["diagnosis"].pop("causes")
        }
    settings = {name: _abbreviated(value) for name, value in run.settings.items() if value not in (None, {}, [])}
    return {
        **viewer(run, linked, set(data.pop("kept")), labels, tasks, episodes),
        **data,
        "error_ranges": describe_ranges(data["error_ranges"]),
        "name": run.folder.resolve().name,
        "settings": settings,
        "cost": cost(run),
        "left_out": run.left_out,
    }


def _abbreviated(value: object) -> object:
    return f"{len(value):,} in all" if isinstance(value, list) and len(value) > 12 else value


def html_page(data: Json, scripts: Collection[str]) -> str:
    """A page that holds `data`, and the named scripts of assets/ that lay it out."""
    assets = files(__package__) / "assets"
    style = "\n".join((assets / f"{name}.css").read_text("utf-8") for name in _STYLES)
    sources = [(assets / f"{name}.js").read_text("utf-8") for name in (*_SHARED_SCRIPTS, *scripts)]
    script = "\n".join(['"use strict";', *sources])
    # With no `<` in it, no text can end its element. The policy is a second guard: only our own script may run.
    payload = json.dumps(data, default=_to_json, separators=(",", ":")).replace("<", "\\u003c")
    return Template((assets / "page.html").read_text("utf-8")).substitute(
        title=escape(data["name"].encode(errors="replace").decode()),
        policy=f"default-src 'none'; img-src data:; style-src {_digest(style)}; script-src {_digest(script)}",
        style=style,
        script=script,
        data=payload,
    )


def _to_json(value: Any) -> object:
    """A model or dataclass as a dict. Pydantic's own JSON refuses lone surrogates, which program output can hold."""
    return dict(value) if isinstance(value, BaseModel) else asdict(value)


def _digest(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
