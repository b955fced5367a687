"""Infers which actions were refused, where a log does not say."""

import re
from collections import defaultdict
from collections.abc import Iterable

from envrig.diagnosis.actions import Role, normalize
from envrig.diagnosis.traces import looks_like_error
from envrig.interop.logs.reader import Turn
from envrig.interop.logs.turns import is_reply

_ASSENT = re.compile(r"\W*(?:$|(?:ok|okay|done|true|null|none|0)\W*$)|.*(?:success|\bok\b|no output)", re.IGNORECASE)
_STOCK_LENGTH = 80
_STOCK_ACTIONS = 3


def mark_refusals(turns: Iterable[Turn]) -> None:
    """Set `failed`, where it is None, from an exit code, an answer that reads as an error, or a stock refusal.

    A stock refusal is one short answer to many actions of several kinds, which at other times get real answers.
    """
    by_answer: defaultdict[str, list[Turn]] = defaultdict(list)
    answers_to: defaultdict[str, set[str]] = defaultdict(set)
    for turn in turns:
        if turn.failed is not None or turn.slip or turn.blocked or is_reply(turn):
            continue
        if (action := normalize(turn.action)).role is Role.SPEAK:
            continue
        if turn.exit_code is not None:
            # A failing test has done its job, and so has a search that ends with 1 for finding nothing.
            found_nothing = turn.exit_code == 1 and not turn.answer
            turn.failed = turn.exit_code != 0 and action.role is not Role.CHECK and not found_nothing
        elif action.role is not Role.CHECK and looks_like_error(turn.answer[:200]):
            turn.failed = True
        else:
            by_answer[turn.answer].append(turn)
            answers_to[action.kind].add(turn.answer)
    for answer, answered in by_answer.items():
        if len(answer) <= _STOCK_LENGTH and len(answered) >= _STOCK_ACTIONS and not _ASSENT.match(answer):
            actions = {normalize(turn.action) for turn in answered}
            # Reads and checks of several kinds may all come up empty, and that is an answer.
            kinds = {action.kind for action in actions if action.role is Role.WRITE}
            if len(actions) >= _STOCK_ACTIONS and sum(len(answers_to[kind]) > 1 for kind in kinds) >= 2:
                for turn in answered:
                    turn.failed = True
