"""Decides whether the harness wins for the agent."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from random import Random

from envrig.agents.blind import random_action
from envrig.certify.bench import Bench, Probe, give_up_leg, play_all
from envrig.certify.copying import Copier
from envrig.certify.faults import Fault, quoted
from envrig.core.playthrough import Playthrough
from envrig.core.types import Action

NEARLY_ALWAYS = 0.9
_JUDGED_WINS = 6
_DRY_STEPS = 3


@dataclass(frozen=True, slots=True)
class Blind:
    """How one blind player fared."""

    name: str
    probes: Sequence[Probe]

    @property
    def rate(self) -> float:
        return sum(probe.episode.won for probe in self.probes) / len(self.probes)


def play_blind(bench: Bench, offers_choices: bool) -> list[Blind]:
    """The players that need to know no command."""
    players = [_measure(bench, "random play", _random, varies=True)]
    if offers_choices:
        players.append(_measure(bench, "always taking the first choice", _first_choice, varies=bench.draws))
    return players


def play_copying(bench: Bench, known: Sequence[Action]) -> list[Blind]:
    copier = Copier(known)
    players = [_measure(bench, "copying commands out of the text", partial(_copy, copier, slice(None)), bench.draws)]
    if not bench.live:
        last = partial(_copy, copier, slice(-1, None))
        players.append(_measure(bench, "copying the last command in the text", last, bench.draws))
    return players


def blind_faults(bench: Bench, best: Blind) -> Iterator[Fault]:
    if best.rate >= NEARLY_ALWAYS:
        wins = [probe.episode for probe in best.probes if probe.episode.won]
        example = "" if bench.secret else f", for example with {quoted(wins[0].actions)}"
        yield Fault(
            "trivial",
            f"Blind play wins: {best.name} won {len(wins)} of {len(best.probes)} episodes{example}. Leave the agent "
            "something to decide: shorten the Stage, keep wrong choices on offer, and hint without giving commands.",
        )


def helping_faults(bench: Bench, witness: Probe | None) -> Iterator[Fault]:
    """Replays the wins in which the harness acted, asking the verifier after each action who made the winning move."""
    suspects = [*([witness] if witness and len(bench.places) > 1 else []), *bench.helped]
    by_ending = {tuple(probe.episode.actions[-1:]): probe for probe in suspects}
    for probe in list(by_ending.values())[: 1 if bench.live else _JUDGED_WINS]:
        if message := _winning_move(bench, probe):
            yield Fault("trivial", message)
            return


def _winning_move(bench: Bench, suspect: Probe) -> str | None:
    judged = bench.run(lambda play: play_all(play, suspect.episode.actions), suspect.seed, judged=True)
    if not judged.episode.won:
        return None
    # Effects and frames both list every action that reached an original environment, in order.
    turns: list[tuple[Action | None, bool]] = [(None, False)] * len(judged.episode.staged)
    for step in judged.episode.steps:
        sent = [effect.action for effect in step.effects]
        own = sent.index(step.action) if step.action in sent else -1
        turns += [(step.action, index == own) for index in range(len(sent))]
    causes = iter(turns)
    complaints: list[str | None] = []
    was_won = False
    mark = None if bench.harness.success_at is None else bench.harness.success_at - 1e-9
    for frame in judged.tape.frames:
        won = frame.verdict is not None and (frame.verdict.success if mark is None else frame.verdict.score >= mark)
        if not isinstance(frame.call, Action):
            complaints.append(f"The task {frame.call[0]} is won before anybody acts. Pick another." if won else None)
        else:
            proposed, by_agent = next(causes, (None, False))
            if won != was_won:
                complaints[-1] = _not_the_agents(bench, frame.call, proposed) if won and not by_agent else None
        was_won = won
    return next(filter(None, complaints), None)


def _not_the_agents(bench: Bench, move: Action, proposed: Action | None) -> str:
    cause = f", after the agent's {quoted([proposed])}" if proposed else ""
    detail = "" if bench.secret else f", {quoted([move])}{cause}"
    return (
        f"The harness itself makes the winning move{detail}. No Stage, Then or rewritten action may complete the "
        "task: leave that move to the agent."
    )


def _measure(bench: Bench, name: str, player: Callable[[int, Random, Playthrough], None], varies: bool) -> Blind:
    effort = bench.effort
    probes: list[Probe] = []
    enough = effort.blind_losses if varies else 1
    for seed in range(effort.blind_episodes):
        probes.append(bench.run(partial(player, effort.blind_steps, Random(seed)), seed))
        losses = sum(not probe.episode.won for probe in probes)
        if losses == len(probes) >= enough or (bench.live and losses):
            break
    return Blind(name, probes)


def _random(steps: int, rng: Random, play: Playthrough) -> None:
    text = f"{play.goal} {play.observation.text}"
    while not play.stop and len(play.steps) < steps:
        seen = play.step(random_action(play.env.tools, play.observation, text, rng))
        if not seen.choices:
            text += f" {seen.text}"


def _first_choice(steps: int, _: Random, play: Playthrough) -> None:
    while not play.stop and len(play.steps) < steps:
        if play.observation.choices:
            play.step(play.observation.choices[0])
        elif not give_up_leg(play):
            return


def _copy(copier: Copier, kept: slice, steps: int, rng: Random, play: Playthrough) -> None:
    queue: deque[Action] = deque()
    dry = 0
    while not play.stop and len(play.steps) < steps:
        seen = play.observation
        if not queue or seen.goal:
            queue = deque(copier.commands(f"{seen.goal or ''}\n{seen.text}", seen)[kept])
        if queue:
            play.step(queue[0])
            # A flaky tool yields to a retry, which takes no understanding either.
            if not play.steps[-1].blocked or (dry := dry + 1) > _DRY_STEPS * 3:
                queue.popleft()
            dry += play.steps[-1].refused
        elif (dry := dry + 1) <= _DRY_STEPS:
            play.step(random_action(play.env.tools, seen, seen.text, rng))
        elif give_up_leg(play):
            dry = 0
        else:
            return
