"""`envrig export`: a run's episodes in other tools' formats."""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from envrig.api.keywords import Option, Settings, takes
from envrig.api.settings import ActionFormat, EnvArg, PathArg, RunFolder, Several, Word, listed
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
from envrig.runtime.store import Store, run_folder
from envrig.system.files import writing

_LINES = (".jsonl", ".ndjson")


@dataclass(frozen=True, slots=True)
class Export:
    """What was written. `left_out` counts the other episodes by reason."""

    out: str
    format: str
    episodes: int
    won: int
    left_out: Mapping[str, int]
    without_tools: int
    """Episodes whose tools' schemas are not known."""
    other_files: int = 0
    """JSON files that were in the folder already and are no part of this export, such as an earlier one's losses."""


class ExportSettings(Settings):
    run: RunFolder = Field(kw_only=False)
    format: Annotated[Word[Literal["atif", "chat"]] | None, Option("default: chat for a .jsonl file, else atif")] = None
    out: Annotated[
        PathArg | None, Option("default: the folder RUN/atif, or the file RUN/chat.jsonl", metavar="PATH")
    ] = None
    overwrite: Annotated[bool, Option("replace files that have other content")] = False
    wins: Annotated[bool, Option("only episodes that were won")] = False
    task: Annotated[Several[str], Option("only this task")] = ()
    purpose: Annotated[Several[str], Option("only this purpose, such as eval, baseline, measure or held-out")] = ()
    secret_solutions: Annotated[bool, Option("also episodes that play an environment's secret solution")] = False
    action_format: Annotated[ActionFormat | None, Option("of chats (default: the run's, else tools)")] = None
    env: Annotated[
        Several[EnvArg] | None,
        Option("reset each task to learn its tools, where the run lacks them", metavar="NAME[:WHERE]"),
    ] = None


@takes(ExportSettings)
def export_episodes(settings: ExportSettings) -> Export:
    """Write what the agent saw and did: ATIF as a folder of JSON files, or chats as one JSONL file."""
    folder, out, overwrite = run_folder(Path(settings.run)), settings.out, settings.overwrite
    form = settings.format or ("chat" if Path(out or "").suffix.lower() in _LINES else "atif")
    target = _target(folder, form, out)
    counts = {"episodes": 0, "won": 0, "without_tools": 0}
    with closing(Store.read(folder)) as store, _open_envs(store, listed(settings.env)) as envs:
        acting = settings.action_format or (store.note("run", "settings") or {}).get("action_format") or "tools"
        declared = lru_cache(maxsize=256)(partial(_declared, store, envs))
        chosen = Selection(
            store, declared, settings.wins, listed(settings.task), listed(settings.purpose), settings.secret_solutions
        )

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

        if form == "chat" or target.suffix.lower() in _LINES:
            _write(target, (_json(row, None) for _, row in rows()), overwrite)
        else:
            for name, row in rows():
                _write(target / f"{re.sub('[^a-z0-9]+', '-', name.lower())}.json", [_json(row, 2)], overwrite)
            counts["other_files"] = sum(1 for _ in target.glob("*.json")) - counts["episodes"]
    return Export(str(target), form, left_out=dict(chosen.left_out), **counts)


def _target(run: Path, form: str, out: PathArg | None) -> Path:
    if out is None:
        return run / ("atif" if form == "atif" else "chat.jsonl")
    if form == "chat" and (Path(out).is_dir() or str(out).endswith("/")):
        return Path(out, "chat.jsonl")
    if (
        form == "atif"
        and Path(out).suffix.lower() not in _LINES
        and (Path(out).is_file() or str(out).endswith(".json"))
    ):
        raise InputError(
            f"{arg('out', out)}: ATIF is one file an episode. Name a folder, or a .jsonl file for one a line."
        )
    return Path(out)


def _open_envs(store: Store, given: Sequence[EnvArg]) -> EnvPool:
    """A tournament holds its environments' files, which run in the sandbox."""
    if (store.note("run", "settings") or {}).get("command") == "duel":
        from envrig.duels.contest import Contest

        given = [Contest]
    return EnvPool([Source.of(target) for target in given])


def _declared(store: Store, envs: EnvPool, leg: Leg) -> Declared:
    """From --env, else from the run, else from a built-in class. No name in a run imports a user's code."""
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
    """Repeating an export changes nothing, so only a file with other content is in the way."""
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
