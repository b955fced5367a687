"""The probes that look for crashes in a contract and for the effect of a component."""

import itertools
from collections.abc import Iterator, Sequence
from functools import partial
from random import Random

from envrig.agents.blind import random_action
from envrig.certify.parts import texts_of
from envrig.certify.plans import PlanPlayer
from envrig.certify.runner import Probe, ProbeRunner
from envrig.core.episode import Episode
from envrig.core.playthrough import Playthrough
from envrig.core.types import DO, Action, Choice, as_action

_LONGEST_COMMAND = 80


def probes(runner: ProbeRunner, witness: Sequence[Action], recorded: Sequence[Episode]) -> Iterator[Probe]:
    """An endless series, with the kinds of probe taking turns and a new contract seed for each."""
    plan = tuple(witness)
    seeds = itertools.count(1)
    yield runner.replay([action for action in reversed(plan) for _ in range(2)], next(seeds))
    yield runner.replay([action for action in plan for _ in range(2)], next(seeds))
    left_out = [plan[:n] + plan[n + 1 :] for n in reversed(range(len(plan)))]
    replays = list(dict.fromkeys(tuple(episode.actions) for episode in recorded))
    tried: set[Choice] = set()
    texts = _commands_in(runner)
    for turn in itertools.count():
        for actions in (*left_out[3 * turn : 3 * turn + 3], *replays[turn : turn + 1]):
            yield runner.replay(actions, next(seeds))
        opening = plan[: -turn % len(plan)] if plan else ()
        yield runner.run(partial(_explore, runner.effort.blind_steps, opening, tried, texts, Random(turn)), next(seeds))
        if runner.draws:
            yield runner.run(PlanPlayer(plan), next(seeds))


def edge_probes(
    runner: ProbeRunner, witness: Sequence[Action], known: Sequence[Action], opening: Probe
) -> Iterator[Probe]:
    """Probes that send the strings in the code as commands, or try another last move. Nonsense proves no effect."""
    typed = [as_action(text) for text in _commands_in(runner)] if _takes_text(opening) else []
    if typed:
        yield runner.replay(typed)
    if not witness:
        return
    last: list[Action] = []

    def look(play: Playthrough) -> None:
        play.step_through(witness[:-1])
        last.extend(map(as_action, play.observation.choices or known))
        play.step_through(typed)

    yield runner.run(look)
    texts = _commands_in(runner)
    for action in dict.fromkeys([*(a for a in last if _named(a, texts)), *typed, *last]):
        yield runner.replay([*witness[:-1], action])


def _takes_text(probe: Probe) -> bool:
    return any(tool.name == DO.name for frame in probe.recording.frames for tool in frame.tools)


def _commands_in(runner: ProbeRunner) -> list[str]:
    texts = (text for contract in runner.contracts for text in texts_of(contract))
    return list(dict.fromkeys(text for text in texts if 2 < len(text) <= _LONGEST_COMMAND))


def _named(choice: Choice, texts: Sequence[str]) -> bool:
    name = str(choice)
    return any(text in name for text in texts)


def _explore(
    steps: int, opening: Sequence[Action], tried: set[Choice], texts: Sequence[str], rng: Random, play: Playthrough
) -> None:
    """Random play that favours choices not yet `tried`, and among them those that a contract names."""
    play.step_through(opening)
    text = f"{play.goal} {play.first.text}"
    while not play.stop and len(play.steps) < len(opening) + steps:
        seen = play.observation
        text += f" {seen.text}"
        fresh = [choice for choice in seen.choices or () if choice not in tried]
        if fresh:
            choice = rng.choice([choice for choice in fresh if _named(choice, texts)] or fresh)
            tried.add(choice)
        else:
            choice = random_action(play.env.tools, seen, text, rng)
        play.step(choice)
