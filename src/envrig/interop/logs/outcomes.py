"""What a log says of how an episode went, and which of its actions were refused."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from envrig.core.types import Verdict
from envrig.diagnosis.actions import Role, normalize
from envrig.diagnosis.traces import looks_like_error
from envrig.interop.logs.turns import Turn

SUCCESS_KEYS = ("success", "won", "resolved", "passed")
SCORE_KEYS = ("score", "reward")
_TRUTH = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
_UNKNOWN = ("", "none", "null", "nan", "n/a", "unknown")
_ASSENT = re.compile(r"\W*(?:$|(?:ok|okay|done|true|null|none|0)\W*$)|.*(?:success|\bok\b|no output)", re.IGNORECASE)
_STOCK_LENGTH = 80
_STOCK_ACTIONS = 3


def verdict_of(facts: Mapping[str, Any]) -> Verdict | None:
    """None where the log does not say. Raises ValueError."""
    success, score = _number(facts, SUCCESS_KEYS), _number(facts, SCORE_KEYS)
    if success not in (None, 0, 1):
        raise ValueError(f'"success" is {success:g}. Write true or false, and give a partial result as "score"')
    if score is None:
        return None if success is None else Verdict(bool(success), success)
    if success is None and score > 1:
        raise ValueError(f'the score is {score:g}, which may be a win or not. Scale it to 0..1, or add "success"')
    won = score >= 1 - 1e-6 if success is None else bool(success)
    return Verdict(won, score if 0 <= score <= 1 else float(won))


def mark_refusals(turns: Iterable[Turn]) -> None:
    """Set `failed` where the answer reads as an error, or is a stock refusal.

    A stock refusal is one short answer to many actions of several kinds, which at other times get real answers.
    """
    by_answer: defaultdict[str, list[Turn]] = defaultdict(list)
    answers_to: defaultdict[str, set[str]] = defaultdict(set)
    for turn in turns:
        deed = normalize(turn.action)
        if deed.role is Role.SPEAK or turn.slip or turn.blocked:
            continue
        if deed.role is not Role.CHECK and looks_like_error(turn.answer[:200]):
            turn.failed = True
        if not turn.failed:
            by_answer[turn.answer].append(turn)
            answers_to[deed.kind].add(turn.answer)
    for answer, answered in by_answer.items():
        if len(answer) <= _STOCK_LENGTH and len(answered) >= _STOCK_ACTIONS and not _ASSENT.match(answer):
            deeds = {normalize(turn.action) for turn in answered}
            # Reads and checks of several kinds may all come up empty, and that is an answer.
            kinds = {deed.kind for deed in deeds if deed.role is Role.WRITE}
            if len(deeds) >= _STOCK_ACTIONS and sum(len(answers_to[kind]) > 1 for kind in kinds) >= 2:
                for turn in answered:
                    turn.failed = True


def _number(facts: Mapping[str, Any], keys: tuple[str, ...]) -> float | None:
    for key in keys:
        text = str(facts.get(key)).strip().lower()
        if text in _UNKNOWN:
            continue
        try:
            if math.isfinite(number := _TRUTH[text] if text in _TRUTH else float(text)):
                return number
        except ValueError:
            pass
        raise ValueError(f'"{key}" is {facts[key]!r:.60}. Write true, false, a number such as 0.5, or null')
    return None
