"""Reads a file or a folder of logs into episodes."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import NamedTuple

from envrig.core.args import arg
from envrig.core.episode import Effect, Episode, InvalidTurn, Step, Stop
from envrig.core.errors import InputError
from envrig.core.rates import seed_of
from envrig.core.types import Action, Observation, Tool, Verdict
from envrig.diagnosis.words import clip
from envrig.interop.logs.entries import EMPTY_FILE, entries_in
from envrig.interop.logs.files import LOG_SUFFIXES, TOO_DEEP, ByteBudget, files_in, values_in
from envrig.interop.logs.formats import harbor, transcript
from envrig.interop.logs.outcomes import error_of, fields_found, verdict_at, verdict_of
from envrig.interop.logs.reader import Record, Source, Turn
from envrig.interop.logs.refusals import mark_refusals
from envrig.interop.logs.values import task_id, word_of

_STOPS = {stop.value: stop for stop in Stop}
_EXPECTED = 'Give one conversation a line, as {"messages": [{"role": ..., "content": ...}, ...], "success": true}.'
_WARNINGS, _KINDS_NAMED = 3, 10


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


class _Read(NamedTuple):
    source: Source
    place: str
    record: Record
    task: str | None


def read_logs(path: str | PathLike[str], outcome: str | None = None) -> Log:
    """Read a log file, or a folder of them. `outcome` is the dotted path of the field that says who won."""
    root, budget = Path(path), ByteBudget()
    sources = [Source(file) for file in harbor.without_doubles(files_in(root, LOG_SUFFIXES))]
    read: dict[str, _Read] = {}
    for source in sources:
        name = source.file.relative_to(root).as_posix() if root.is_dir() else source.file.name
        read |= {f"{name}:{each.place}": each for each in _read_file(source, budget, outcome)}
    skipped = sum((source.skipped for source in sources), Counter[str]())
    counts = "; ".join(f"{kind} ({count})" for kind, count in skipped.most_common(_KINDS_NAMED))
    if not read:
        left_out = f" Skipped: {counts}." if skipped.keys() - {EMPTY_FILE} else ""
        raise InputError(f"{root} holds no conversation or transcript in a known format.{left_out} {_EXPECTED}")
    mark_refusals(turn for each in read.values() for turn in each.record.turns)
    several = len({source.suite for source in sources if source.suite}) > 1
    prefixes = {source.file: f"{source.suite}/" if several and source.suite else "" for source in sources}
    reported = {task: won for source in sources for task, won in source.outcomes.items()}
    episodes = {name: _episode(each, prefixes[each.source.file], outcome, reported) for name, each in read.items()}
    warnings = list(dict.fromkeys(warning for source in sources for warning in source.warnings))[:_WARNINGS]
    if skipped:
        warnings.append(f"Skipped in {root}: {counts}.")
    return Log(
        episodes,
        {prefixes[source.file] + task: gold for source in sources for task, gold in source.references.items()},
        {prefixes[source.file] + task: said for source in sources for task, said in source.answers.items() if said},
        tuple({name: tool for source in sources for name, tool in source.tools.items()}.values()),
        dict(skipped),
        (*_outcome_warnings(root, list(episodes.values()), list(read.values()), outcome), *warnings),
    )


def _read_file(source: Source, budget: ByteBudget, outcome: str | None) -> Iterator[_Read]:
    seen: Counter[str] = Counter()
    for found, reader in entries_in(values_in(source.file, budget), source, outcome):
        try:
            records = list(reader.read(found.entry, source))
        except ValueError as error:
            raise InputError(f"{source.file}:{_place(found.keys)}: {error}.") from None
        except RecursionError:
            raise InputError(f"{source.file}:{_place(found.keys)}: {TOO_DEEP}") from None
        for record in records:
            if found.around:
                record.fields = {**found.around, **record.fields}
            place = _place((*found.keys, record.key) if record.key else found.keys)
            seen[place] += 1  # joining files that lack a last newline puts two records on a line
            # Transcripts are often kept in an object, by task.
            task = task_id(record.facts) or (found.name if reader is transcript else None)
            yield _Read(source, place if seen[place] == 1 else f"{place}#{seen[place]}", record, task)


def _place(keys: Sequence[str]) -> str:
    return keys[0] if len(keys) == 1 else f"{keys[0]}:{'/'.join(keys[1:])}"


def _episode(read: _Read, prefix: str, outcome: str | None, reported: Mapping[str, bool]) -> Episode:
    record, verdict = read.record, None
    # Conversations that name no task and open with the same words are tries at one task.
    task = read.task or f"{clip(record.goal, 40)} #{seed_of(record.opening, record.goal):08x}"
    stop, error = _STOPS.get(word_of(record.facts.get("stop")), Stop.AGENT), error_of(record.facts)
    if error or stop is Stop.ERROR:
        stop, error = Stop.ERROR, error or "The log marks this episode as an error."
    else:
        try:
            verdict = verdict_at(record.fields, outcome) if outcome else verdict_of(record.facts)
        except ValueError as problem:
            advice = f"Or name another field with {arg('outcome', 'FIELD')}. {fields_found([record.fields])}"
            raise InputError(f"{read.source.file}:{read.place}: {problem}. {advice}") from None
        if verdict is None and task in reported:
            verdict = Verdict(reported[task], float(reported[task]))
    first = Observation(record.opening, goal=record.goal)
    return Episode(prefix + task, record.goal, first, tuple(map(_step, record.turns)), stop, verdict, error)


def _step(turn: Turn) -> Step:
    shown = Observation(turn.answer)
    if turn.slip or turn.blocked:
        action = turn.action if turn.slip in (None, InvalidTurn.INVALID) else None
        return Step(action, shown, (), turn.blocked, turn.slip)
    return Step(
        turn.action, shown, (Effect(turn.action, Observation(turn.answer, refused=True) if turn.failed else shown),)
    )


def _outcome_warnings(root: Path, episodes: list[Episode], read: list[_Read], outcome: str | None) -> Iterator[str]:
    """What the user should know of the outcomes. Raises InputError if `outcome` names a field that none has."""
    errors = [episode.error for episode in episodes if episode.error]
    verdicts = [episode.verdict for episode in episodes if episode.verdict]
    unknown = [each.record.fields for each, e in zip(read, episodes, strict=True) if not e.verdict and not e.error]
    option, among = arg("outcome", outcome or "FIELD"), f"of {len(episodes)} episodes in {root}"
    if unknown and outcome and not verdicts:
        raise InputError(f"{option}: no episode in {root} has a value there. {fields_found(unknown)}")
    if unknown and outcome:
        yield f"{len(unknown)} {among} have no value under {option}, and count as neither won nor lost."
    elif unknown:
        which = f"{len(unknown)} {among} have" if verdicts else f"The log {root} has"
        fields = fields_found(unknown, varying=True)
        yield f"{which} no outcome that envrig knows. If a field holds it, give {option}. {fields}".strip()
    if errors:
        yield f"{len(errors)} {among} ended in an error, and count as neither won nor lost: {clip(errors[0], 120)}"
    if not any(verdict.success for verdict in verdicts) and (best := max((v.score for v in verdicts), default=0)):
        other = arg("outcome", "FIELD")
        yield f"No episode in {root} won: the best score is {best:g} of 1. If another field says who won, give {other}."
