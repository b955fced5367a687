"""Finds the conversations, transcripts and trajectories in JSON and JSONL files."""

import json
import lzma
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from envrig.core.episode import Effect, Episode, InvalidTurn, Step, Stop
from envrig.core.errors import InputError
from envrig.core.rates import seed_of
from envrig.core.types import Action, Observation, Tool, Verdict
from envrig.diagnosis.words import clip
from envrig.interop.logs import tau_bench
from envrig.interop.logs.harbor import trial_of
from envrig.interop.logs.outcomes import SCORE_KEYS, SUCCESS_KEYS, mark_refusals, verdict_of
from envrig.interop.logs.trajectories import is_trajectory, read_trajectory
from envrig.interop.logs.turns import Turn, lowered, read_messages, read_transcript
from envrig.system.limits import read_text

MAX_BYTES = 500_000_000
_SUFFIXES = (".json", ".jsonl", ".ndjson")
_MESSAGES = ("messages", "conversation", "trajectory", "traj")
_TRANSCRIPTS = ("trace", "transcript")
_THREADS = ("conversation_id", "session_id", "episode_id", "thread_id")
_TASKS = ("task", "task_id", "instance_id")
_FACTS = (*SUCCESS_KEYS, *SCORE_KEYS, *_TASKS, "stop")
_DEEPEST = 4
_BETWEEN = re.compile(r"[\s\ufeff]*")
_TOO_DEEP = "what starts here is nested past the limit of Python's recursion. Mend or remove it."
_EXPECTED = 'Give one conversation a line, as {"messages": [{"role": ..., "content": ...}, ...], "success": true}.'


@dataclass(slots=True)
class _Record:
    place: str
    """The line, or the keys that lead to the record."""
    facts: dict[str, Any]
    messages: list[object] = field(default_factory=list)
    transcript: str | None = None
    key: str | None = None
    trajectory: Mapping[str, Any] | None = None


class _Log(NamedTuple):
    task: str
    goal: str
    opening: str
    turns: list[Turn]
    stop: Stop
    verdict: Verdict | None
    error: str | None


@dataclass(frozen=True, slots=True)
class Log:
    """What a file or folder of logs holds."""

    episodes: dict[str, Episode]
    """By `FILE:LINE` or `FILE:LINE:KEYS`. An episode whose outcome is not logged has no verdict."""
    references: dict[str, list[Action]]
    """The log's own gold actions, by task. An empty list means that the task needs no action."""
    answers: dict[str, list[str]]
    """What the agent should have told the user, by task."""
    tools: tuple[Tool, ...]
    """The agent's tools, where the log lists them."""
    skipped: dict[str, int]
    """How many items of each unknown kind were left out."""
    warnings: tuple[str, ...]
    """Sentences for the user, which also cover `skipped`."""


def read_logs(path: str | PathLike[str], outcome: str | None = None) -> Log:
    """Read a log file, or a folder of them. `outcome` is the dotted path of the field that says who won."""
    root = Path(path)
    references: dict[str, list[Action]] = {}
    answers: dict[str, list[str]] = {}
    logs: dict[str, _Log] = {}
    for file in _without_doubles(files_in(root)):
        name = file.relative_to(root).as_posix() if root.is_dir() else file.name
        seen: Counter[str] = Counter()
        for record in _records(file):
            seen[record.place] += 1  # joining files that lack a last newline puts two records on a line
            place = record.place if seen[record.place] == 1 else f"{record.place}#{seen[record.place]}"
            try:
                if outcome:
                    record.facts["score"] = _field(record.facts, outcome)
                    record.facts.update(dict.fromkeys(SUCCESS_KEYS) | {"reward": None})
                log = logs[f"{name}:{place}"] = _log(record, file)
                if tau_bench.recognizes(record.facts):
                    references[log.task], answers[log.task] = tau_bench.gold(record.facts)
            except ValueError as error:
                raise InputError(f"{file}:{record.place}: {error}.") from None
            except RecursionError:
                raise InputError(f"{file}:{record.place}: {_TOO_DEEP}") from None
    if not logs:
        raise InputError(f"{root} holds no conversation or transcript. {_EXPECTED}")
    mark_refusals(turn for log in logs.values() for turn in log.turns)
    episodes = {name: _episode(log) for name, log in logs.items()}
    warnings: tuple[str, ...] = ()
    if not any(episode.verdict for episode in episodes.values()):
        if outcome:
            raise InputError(f"--outcome {outcome}: no episode in {root} has that field.")
        warnings = (f"{root} gives no outcomes. If a field holds them, name it with --outcome FIELD.",)
    return Log(episodes, references, {task: said for task, said in answers.items() if said}, (), {}, warnings)


def _field(value: object, path: str) -> object:
    for key in path.lower().split("."):
        value = lowered(value).get(key) if isinstance(value, Mapping) else None
    return value


def files_in(root: Path) -> list[Path]:
    if not root.exists():
        raise InputError(f"{root}: no such file or folder. Give a JSON or JSONL file, or a folder of them.")
    files = [root]
    if root.is_dir():
        visible = (f for f in root.rglob("*") if not any(part[0] == "." for part in f.relative_to(root).parts))
        files = sorted(file for file in visible if file.suffix.lower() in _SUFFIXES and file.is_file())
    if (size := sum(file.stat().st_size for file in files)) > MAX_BYTES:
        raise InputError(f"{root} holds {size // 10**6} MB of logs; the limit is {MAX_BYTES // 10**6}. Give a part.")
    return files


def values_in(file: Path) -> Iterator[tuple[int, object]]:
    """Each JSON value in the file with its line, whether there is one, one a line, or several laid out at length."""
    text = _unpacked(file) if file.suffix == ".xz" else read_text(file, MAX_BYTES)
    decoder, line, counted, end = json.JSONDecoder(strict=False), 1, 0, 0
    while (gap := _BETWEEN.match(text, end)) and (start := gap.end()) < len(text):
        line, counted = line + text.count("\n", counted, start), start
        try:
            value, end = decoder.raw_decode(text, start)
        except RecursionError:
            raise InputError(f"{file}:{line}: {_TOO_DEEP}") from None
        except ValueError as error:
            raise InputError(f"{file}:{line}: what starts here is not JSON ({error}). Mend or remove it.") from None
        yield line, value


def _unpacked(file: Path) -> str:
    with lzma.open(file) as stream:
        content = stream.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise InputError(f"{file}: unpacks to more than {MAX_BYTES:,} bytes, which is the limit.")
    return content.decode("utf-8-sig")


def _without_doubles(files: list[Path]) -> list[Path]:
    """Around a Harbor trial's trajectory lie the agent's and the verifier's own logs of the same episode."""
    trajectories = {file for file in files if trial_of(file)}
    trials = {file.absolute().parents[1] for file in trajectories}
    return [file for file in files if file in trajectories or trials.isdisjoint(file.absolute().parents)]


def _records(file: Path) -> list[_Record]:
    records: list[_Record] = []
    threads: dict[str, _Record] = {}
    stray: list[tuple[int, object]] = []
    for line, value in values_in(file):
        plain = lowered(value) if isinstance(value, Mapping) else {}
        thread = next((str(plain[key]) for key in _THREADS if key in plain), "")
        if "role" in plain:
            if thread not in threads or (not thread and _starts_over(plain, threads[thread])):
                records.append(_Record(str(line), {}))
                threads[thread] = records[-1]
            threads[thread].messages.append(value)
            # On a tool's message these keys would be about the call.
            if str(plain["role"]).lower() not in ("tool", "function"):
                threads[thread].facts.update({key: plain[key] for key in _FACTS if plain.get(key) is not None})
        elif found := list(_search(value, (str(line),))):
            records += found
        elif thread in threads and any(key in plain for key in (*SUCCESS_KEYS, *SCORE_KEYS)):
            threads.pop(thread).facts.update(plain)
        else:
            stray.append((line, value))
    if records and stray:
        raise InputError(f"{file}:{stray[0][0]}: {stray[0][1]!r:.80} is no conversation or message. {_EXPECTED}")
    return records


def _starts_over(message: Mapping[str, Any], record: _Record) -> bool:
    """Where messages name no conversation, a system message after an assistant's or a tool's opens the next."""
    before = record.messages[-1]
    roles = [str(lowered(m).get("role")).lower() for m in (before, message) if isinstance(m, Mapping)]
    return roles[0] not in ("system", "developer") and roles[-1] in ("system", "developer")


def _search(value: object, keys: tuple[str, ...], name: str | None = None) -> Iterator[_Record]:
    """The records in a value, which may be one itself or hold them under keys and in lists."""
    place = keys[0] if len(keys) == 1 else f"{keys[0]}:{'/'.join(keys[1:])}"
    if isinstance(value, list):
        if any(isinstance(item, Mapping) and "role" in lowered(item) for item in value):
            yield _Record(place, {}, value)
        elif len(keys) <= _DEEPEST:
            for number, item in enumerate(value, 1):
                yield from _search(item, (*keys, str(number)))
    elif isinstance(value, Mapping):
        plain = lowered(value)
        nested = [lowered(plain[key]) for key in ("metadata", "info") if isinstance(plain.get(key), Mapping)]
        facts = {key: fact for source in (*nested, plain) for key, fact in source.items()}
        if is_trajectory(plain):
            yield _Record(place, {}, trajectory=plain)
        elif lists := [plain[key] for key in _MESSAGES if isinstance(plain.get(key), list)]:
            yield _Record(place, facts, lists[0])
        elif texts := [plain[key] for key in _TRANSCRIPTS if isinstance(plain.get(key), str)]:
            yield _Record(place, facts, transcript=texts[0], key=name)
        elif len(keys) <= _DEEPEST:
            for key, item in value.items():
                yield from _search(item, (*keys, key), key)


def _log(record: _Record, file: Path) -> _Log:
    facts = record.facts
    if tau_bench.recognizes(facts):
        facts = facts | tau_bench.facts_of(facts)
    if record.trajectory is not None:
        goal, opening, turns, facts = read_trajectory(record.trajectory, file)
    elif record.transcript is None:
        opening, (goal, turns) = "", read_messages(record.messages)
    else:
        goal, opening, turns = read_transcript(str(facts.get("problem") or ""), record.transcript)
    task = next((str(facts[key]).strip() for key in _TASKS if facts.get(key) not in (None, "")), record.key)
    if task is None:  # conversations that open with the same words are tries at one task
        task = f"{clip(goal, 40)} #{seed_of(opening, goal):08x}"
    error = facts["error"] if isinstance(facts.get("error"), str) and facts["error"].strip() else None
    stop = {stop.value: stop for stop in Stop}.get(str(facts.get("stop")).strip().lower(), Stop.AGENT)
    if error or stop is Stop.ERROR:
        return _Log(task, goal, opening, turns, Stop.ERROR, None, error or "The log marks this episode as an error.")
    return _Log(task, goal, opening, turns, stop, verdict_of(facts), None)


def _episode(log: _Log) -> Episode:
    steps = tuple(map(_step, log.turns))
    return Episode(log.task, log.goal, Observation(log.opening, goal=log.goal), steps, log.stop, log.verdict, log.error)


def _step(turn: Turn) -> Step:
    shown = Observation(turn.answer)
    if turn.slip or turn.blocked:
        return Step(
            turn.action if turn.slip in (None, InvalidTurn.INVALID) else None, shown, (), turn.blocked, turn.slip
        )
    return Step(turn.action, shown, (Effect(turn.action, Observation(turn.answer, refused=turn.failed)),))
