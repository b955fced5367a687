"""Encodes and decodes an episode as compressed JSON, the form in which a run stores it."""

import json
import re
import zlib
from collections.abc import Sequence
from typing import Any, NamedTuple

from envrig.core.episode import Effect, Episode, History, InvalidTurn, Step, Stop
from envrig.core.types import Action, Observation, Tokens, Verdict, as_action, as_data

_HEAD = re.compile(rb'{"stop":"(\w+)","warnings":\[]')
_HEAD_BYTES = 48


class Ending(NamedTuple):
    """The summary of an episode that rates and the progress bar need."""

    verdict: Verdict | None
    steps: int
    stop: Stop
    error: str | None
    warnings: tuple[str, ...]
    cut_offs: int = 0
    """Replies that were cut off at the token limit."""

    @classmethod
    def of(cls, episode: Episode) -> "Ending":
        return cls(
            episode.verdict, len(episode.steps), episode.stop, episode.error, episode.warnings, _cut_offs(episode)
        )


def _cut_offs(episode: Episode) -> int:
    return sum(step.slip is InvalidTurn.CUT_OFF for step in episode.steps)


def encode(episode: Episode) -> bytes:
    return zlib.compress(to_json(episode).encode(), 1)


def decode(blob: bytes) -> Episode:
    return from_data(json.loads(zlib.decompress(blob)))


def to_json(episode: Episode) -> str:
    # Most steps show the true observation, and most choices repeat, so each distinct list is written once.
    lists: dict[tuple[Any, ...], int] = {}

    def observation(seen: Observation) -> list[Any]:
        choices = None if seen.choices is None else lists.setdefault(tuple(seen.choices), len(lists))
        return [seen.text, choices, seen.refused, seen.done, seen.goal]

    def effects(done: Sequence[tuple[Action, Observation]]) -> list[Any]:
        return [[as_data(action), observation(answer)] for action, answer in done]

    data = {
        "stop": episode.stop,
        **({"cut_offs": count} if (count := _cut_offs(episode)) else {}),
        "warnings": episode.warnings,
        "task": episode.task,
        "goal": episode.goal,
        "first": observation(episode.first),
        "staged": effects(episode.staged),
        "steps": [
            [s.action and as_data(s.action), observation(s.shown), effects(s.effects), s.blocked, s.slip]
            for s in episode.steps
        ],
        "verdict": episode.verdict and [episode.verdict.success, episode.verdict.score],
        "error": episode.error,
        "harness_broke": episode.harness_broke,
        "tokens": [[t.model, t.input, t.output, t.cached, t.cache_written] for t in episode.tokens],
        "history": episode.history and [observation(episode.history.opening), effects(episode.history.turns)],
        "instructions": episode.instructions,
        "max_steps": episode.max_steps,
        "true_openings": episode.true_openings,
        "choices": list(lists),
    }
    return json.dumps(data, default=_plain, separators=(",", ":"))


def from_data(data: dict[str, Any]) -> Episode:
    """The episode that `to_json` wrote, once parsed."""
    lists = [tuple(c if isinstance(c, str) else as_action(c) for c in choices) for choices in data["choices"]]

    known: dict[tuple[Any, ...], Observation] = {}

    def observation(row: list[Any]) -> Observation:
        if (key := tuple(row)) not in known:
            known[key] = Observation(row[0], None if row[1] is None else lists[row[1]], *row[2:])
        return known[key]

    def effects(rows: list[Any]) -> tuple[Effect, ...]:
        return tuple(Effect(as_action(action), observation(answer)) for action, answer in rows)

    steps = tuple(
        Step(
            None if a is None else as_action(a), observation(shown), effects(done), blocked, slip and InvalidTurn(slip)
        )
        for a, shown, done, blocked, slip in data["steps"]
    )
    return Episode(
        data["task"],
        data["goal"],
        observation(data["first"]),
        steps,
        Stop(data["stop"]),
        data["verdict"] and Verdict(*data["verdict"]),
        data["error"],
        effects(data["staged"]),
        tuple(Tokens(*tokens) for tokens in data["tokens"]),
        tuple(data["warnings"]),
        data["harness_broke"],
        # Older records lack the rest.
        History(observation(history[0]), effects(history[1])) if (history := data.get("history")) else None,
        data.get("instructions", ""),
        data.get("max_steps"),
        tuple(data.get("true_openings", ())),
    )


def read_head(blob: bytes) -> tuple[Stop, tuple[str, ...], int]:
    """The stop, warnings and cut-offs. `encode` puts these first, so most records need only a few bytes unpacked."""
    if head := _HEAD.match(zlib.decompressobj().decompress(blob, _HEAD_BYTES)):
        return Stop(head[1].decode()), (), 0
    data = json.loads(zlib.decompress(blob))
    return Stop(data["stop"]), tuple(data["warnings"]), data.get("cut_offs", 0)


def _plain(value: object) -> object:
    return {"tool": value.tool, "args": value.args} if isinstance(value, Action) else str(value)
