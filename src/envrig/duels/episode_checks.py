"""What a tournament's own episodes suggest about an environment. These are warnings, since a trap can look the same."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress

from envrig.core.episode import Episode
from envrig.core.schema import misfit
from envrig.core.types import Action
from envrig.duels.audit import Finding
from envrig.duels.audit.findings import with_replay
from envrig.duels.audit.patterns import is_general_sql
from envrig.duels.audit.runner import Crashed, ProbeRunner, TooSlow, always_changed
from envrig.duels.record import Play
from envrig.envs.authored import Program
from envrig.envs.authored.program import SUBMIT

_FEWEST_CALLS = 4
"""Of a solution that a win can be much shorter than."""


def episode_findings(program: Program, episodes: Sequence[tuple[Play, Episode]]) -> list[Finding]:
    runner, found = ProbeRunner(program), list[Finding]()
    played = [(play, _actions(program, episode)) for play, episode in episodes if play.solver != "reference"]
    with suppress(Crashed, TooSlow):
        found += _short_win(runner, played)
        found += _agreed_loss(runner, played)
    return found


def _actions(program: Program, episode: Episode) -> list[Action]:
    actions = [step.action for step in episode.steps if step.action and step.action.tool != SUBMIT.tool]
    return [action for action in actions if not misfit(action, program.tools)]


def _short_win(runner: ProbeRunner, played: Sequence[tuple[Play, list[Action]]]) -> Iterator[Finding]:
    """Wins without the hint in under half of the solution's calls. One alone may be a lucky guess."""
    wins = [(p, actions) for p, actions in played if p.won and not p.hinted and not any(map(is_general_sql, actions))]
    needed = {seed: len(runner.solve(seed)[0].calls) for seed in {play.seed for play, _ in wins}}
    short = [
        (p, actions) for p, actions in wins if needed[p.seed] >= _FEWEST_CALLS and 2 * len(actions) < needed[p.seed]
    ]
    if len(short) > 1:
        play, actions = min(short, key=lambda win: len(win[1]))
        if not (run := runner.replay(play.seed, actions)).failed:
            message = (
                f"{len(short)} of {len(wins)} wins without the hint took under half of solve's calls. {play.solver} "
                f"won with {len(actions)}, where solve makes {needed[play.seed]}. Look for a shortcut or a leak."
            )
            yield with_replay("short_win", message, play.seed, run.calls)


def _agreed_loss(runner: ProbeRunner, played: Sequence[tuple[Play, list[Action]]]) -> Iterator[Finding]:
    """Solvers who have the hint, and end in one state that the tests refuse, on a seed that nobody won.

    Without the hint, agreeing on a wrong state is what a good trap causes.
    """
    won = {play.seed for play, _ in played if play.won}
    for seed in sorted({play.seed for play, _ in played} - won):
        losses = [(play, actions) for play, actions in played if play.seed == seed and play.hinted and actions]
        if len(losses) < 2:
            continue
        states = runner.states(seed, runner.solve(seed)[0].actions)
        noise, alike = always_changed(states), defaultdict[frozenset[tuple[str, str]], list[int]](list)
        start = frozenset(item for item in states[0].items() if item[0] not in noise)
        for number, (_, actions) in enumerate(losses):
            with runner.playing(seed, actions) as play:
                alike[frozenset(item for item in play.world.contents().items() if item[0] not in noise)].append(number)
        if group := next((group for state, group in alike.items() if len(group) > 1 and state != start), None):
            run = runner.replay(seed, losses[group[0]][1])
            message = (
                f"With the hint, {' and '.join(losses[n][0].solver for n in group)} end in the same state, which "
                f"{next(iter(run.failed), 'a test')} refuses, and nobody won this seed. See whether it meets GOAL."
            )
            yield with_replay("agreed_loss", message, seed, run.calls)
            return
