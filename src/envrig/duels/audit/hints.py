"""Does the hint give the answer, where it should point to the trap?"""

from collections.abc import Iterator

from envrig.certify.shown import is_guessable
from envrig.duels.audit.findings import Finding, with_replay
from envrig.duels.audit.random_player import described
from envrig.duels.audit.runner import ProbeRunner
from envrig.envs.authored.values import passed, values_in

_SEEDS = 20
_QUOTED_WORDS = 6
_COMMAND_WORDS = 3


def hint_leak(runner: ProbeRunner) -> Iterator[Finding]:
    program = runner.program
    hint = _spaced(program.hint)
    public = _spaced(" ".join([program.goal, *map(described, program.tools)]))
    for run in runner.wins[:_SEEDS]:
        for place, call in enumerate(run.calls):
            for text in passed(call.action):
                if leak := next((part for part in _answers(text) if part in hint and part not in public), None):
                    message = (
                        f"HINT contains {leak.strip()!r:.80}, which call {place + 1} of solve passes. "
                        "Let it name the trap, and leave the answer to be found."
                    )
                    yield with_replay("hint_leak", message, run.seed, run.calls[: place + 1])
                    return


def _answers(argument: str) -> Iterator[str]:
    """Its ids, file names and amounts, a good stretch of it, or all of it."""
    words = _spaced(argument).split()[:200]
    if len(words) >= _COMMAND_WORDS or (len(words) == 1 and not is_guessable(words[0])):
        yield f" {' '.join(words)} "
    yield from (f" {' '.join(words[n : n + _QUOTED_WORDS])} " for n in range(len(words) - _QUOTED_WORDS + 1))
    yield from (f" {word} " for word in words if not word.replace("_", "").isalpha() and not is_guessable(word))


def _spaced(text: str) -> str:
    return f" {' '.join(values_in(text.lower()))} "
