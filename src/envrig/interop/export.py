"""Writes a run's episodes as ATIF or as chats."""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple

from envrig.core.args import arg
from envrig.core.errors import InputError
from envrig.core.playthrough import describe
from envrig.core.types import Tool
from envrig.envs.registry import declaring_class
from envrig.interop.atif import trajectory
from envrig.interop.chats import chat
from envrig.interop.selection import Declared, Leg, Selection
from envrig.runtime.lookup import Source
from envrig.runtime.pool import EnvPool
from envrig.runtime.store import Store
from envrig.system.files import writing


@dataclass(frozen=True, slots=True)
class ExportResult:
    """What `export_episodes` wrote. `left_out` counts the other episodes by reason."""

    out: str
    format: str
    episodes: int
    won: int
    left_out: Mapping[str, int]
    without_tools: int
    """Episodes whose tools' schemas are not known."""
    other_files: int = 0
    """JSON files that were in the folder already and are not part of this export."""


class EpisodeFilter(NamedTuple):
    wins: bool
    tasks: Sequence[str]
    purposes: Sequence[str]
    secret_solutions: bool


def export_run(
    folder: Path,
    out: str | None,
    wanted: EpisodeFilter,
    sources: list[Source],
    *,
    form: str | None,
    action_format: str | None,
    overwrite: bool,
) -> ExportResult:
    """Write a run's episodes. `sources` are environments to read the tools from, where the run does not hold them."""
    form = form or ("chat" if _is_jsonl(out or "") else "atif")
    target = _target(folder, form, out)
    counts = {"episodes": 0, "won": 0, "without_tools": 0}
    with closing(Store.read(folder)) as store, _open_envs(store, sources) as envs:
        acting: Any = action_format or (store.note("run", "settings") or {}).get("action_format") or "tools"
        declared = lru_cache(maxsize=256)(partial(_declared, store, envs))
        chosen = Selection(store, declared, *wanted)

        def rows() -> Iterator[tuple[str, dict[str, Any]]]:
            for picked in chosen:
                if (row := trajectory(picked) if form == "atif" else chat(picked, acting)) is None:
                    chosen.left_out["no_action"] += 1
                    continue
                counts["episodes"] += 1
                counts["won"] += picked.episode.won
                counts["without_tools"] += not picked.tools
                yield picked.id, row
            if not counts["episodes"]:
                reasons = "".join(f" {count:,} {why_left_out()[why]}." for why, count in chosen.left_out.items())
                raise InputError(f"{folder} holds no episode to export.{reasons}")

        if form == "chat" or _is_jsonl(target):
            _write(target, (_json(row, None) for _, row in rows()), overwrite)
        else:
            for name, row in rows():
                _write(target / f"{re.sub('[^a-z0-9]+', '-', name.lower())}.json", [_json(row, 2)], overwrite)
            counts["other_files"] = sum(1 for _ in target.glob("*.json")) - counts["episodes"]
    return ExportResult(str(target), form, left_out=dict(chosen.left_out), **counts)


def _is_jsonl(path: str | Path) -> bool:
    return Path(path).suffix.lower() in (".jsonl", ".ndjson")


def _target(run: Path, form: str, out: str | None) -> Path:
    if out is None:
        return run / ("atif" if form == "atif" else "chat.jsonl")
    if form == "chat" and (Path(out).is_dir() or out.endswith("/")):
        return Path(out, "chat.jsonl")
    if form == "atif" and not _is_jsonl(out) and (Path(out).is_file() or out.endswith(".json")):
        raise InputError(f"{arg('out', out)}: ATIF is one file an episode. Name a folder, or a .jsonl file.")
    return Path(out)


def _open_envs(store: Store, sources: list[Source]) -> EnvPool:
    """The environments to read tools from. A tournament stores its own, which run in the sandbox."""
    if (store.note("run", "settings") or {}).get("command") == "duel":
        from envrig.duels.contest import Contest

        sources = [Source.of(Contest)]
    return EnvPool(sources)


def _declared(store: Store, envs: EnvPool, leg: Leg) -> Declared:
    """A task's tools: from `envs`, else from the run, else from a built-in class. A run never imports user code."""
    name = leg.env
    if any(name == source.name.lower() or (name == "py" and source.is_own) for source in envs.sources):
        with envs.lease() as acquire:
            env = acquire(name, json.loads(leg.options))
            try:
                env.reset(leg.task, leg.seed)  # tools may depend on the task
            except Exception as error:
                raise InputError(
                    f"{arg('env', name)} cannot start the run's task {leg.task}: {describe(error)}"
                ) from None
            return Declared(tuple(env.tools), env.secret_solution, env.reply_tool)
    built_in = declaring_class(name)
    by_task = built_in is not None and built_in.tools_by_task
    if noted := store.note("run", f"env {name}"):
        tools = [] if by_task else [Tool(*tool) for tool in noted["tools"]]
        return Declared(tools, noted["secret_solution"], noted.get("reply_tool"))
    if built_in and not by_task:  # a further leg of a Chain, or a run that stored no declarations
        return Declared(tuple(built_in.tools), built_in.secret_solution, built_in.reply_tool)
    return Declared()


def _json(row: Mapping[str, Any], indent: int | None) -> bytes:
    return json.dumps(row, ensure_ascii=False, indent=indent).encode(errors="replace") + b"\n"


def _write(path: Path, parts: Iterable[bytes], overwrite: bool) -> None:
    """Write a file. Without `overwrite`, refuse to replace one that has other content."""
    digest = hashlib.sha256()
    with writing(path) as file:
        for part in parts:
            digest.update(part)
            file.write(part)
        if not overwrite and path.is_file() and path.stat().st_size:
            with path.open("rb") as old:
                if hashlib.file_digest(old, "sha256").digest() != digest.digest():
                    raise InputError(
                        f"{path} exists, with other content. Choose another {arg('out')}, or add "
                        f"{arg('overwrite', True)}."
                    )


def why_left_out() -> dict[str, str]:
    """The words for each key of `ExportResult.left_out`."""
    return {
        "error": "ended in an error",
        "lost": "were lost",
        "not_chosen": "are of other tasks or purposes",
        "no_action": "hold no action",
        "held_out": f"are of held-out tasks ({arg('purpose', 'held-out')} exports them)",
        "not_the_agent": f"were played to find a witness, and not by the agent ({arg('purpose')} names them)",
        "secret_solution": f"play a solution that is or may be secret ({arg('env')} tells which; "
        f"{arg('secret_solutions', True)} exports them)",
    }
