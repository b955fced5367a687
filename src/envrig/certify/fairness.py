"""Decides whether the harness makes a win depend on a word or number that the agent is never shown.

A value is unfair if the witness passes it unseen, it cannot be guessed, the witness loses with another in its place,
exploring does not reveal it, and the harness is the cause: a contract demands it, or masks it in an answer.

There is no dictionary, so a contract that accepts only "sorry" and only says "apologise" is refused. Not detected: a
rule that needs no special value, such as an order of calls; a value lost because text is cut short; and a masked value
that the witness uses without fetching the answer that masks it.
"""

import json
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial

from envrig.certify.faults import Fault
from envrig.certify.parts import texts_of, without_contracts
from envrig.certify.plans import PlanPlayer, without_retries
from envrig.certify.recording import Call
from envrig.certify.resets import OutOfResets
from envrig.certify.runner import Probe, ProbeRunner
from envrig.certify.search import calls_with_known_arguments, search
from envrig.certify.shown import IS_SQL, ShownValues, is_guessable, pieces, substitutes, with_substitute
from envrig.core.episode import Episode, Step
from envrig.core.playthrough import Playthrough
from envrig.core.schema import misfit
from envrig.core.types import DO, Action, Observation, Tool, as_action
from envrig.envs.authored.values import passed, values_in

_TESTS_PER_VALUE = 3
_SHOWING_SEEDS = 4
_EXPLORING_EPISODES = 4
_PATIENCE = 2


def fairness_faults(runner: ProbeRunner, wins: Sequence[Probe], known: Sequence[Action]) -> Iterator[Fault]:
    """`wins` are the witness's probes under several contract seeds, and `known` are actions worth exploring with."""
    if not (runner.contracts and wins):
        return
    tests: Counter[str] = Counter()
    for win in _with_more_seeds(runner, wins):
        own = runner if win.harness == runner.harness else runner.variant(win.harness)
        unshown = [value for value in _unshown(win) if tests[value] < _TESTS_PER_VALUE]
        masked = [] if runner.draws else _masked(win, unshown)
        for value in dict.fromkeys([*masked, *_read_by_contracts(win, unshown)]):
            tests[value] += 1
            if value not in masked and not _bare_task_does_without(own, win, value):
                tests[value] = _TESTS_PER_VALUE
            elif _is_needed(own, win, value) and not _can_be_learned_or_avoided(own, win, value, known):
                yield _fault(runner, win, value, value in masked)
                return


def _with_more_seeds(runner: ProbeRunner, wins: Sequence[Probe]) -> Iterator[Probe]:
    """Where draws change only what is shown, the luck check has played no further seeds."""
    yield from wins
    if runner.draws and len(wins) == 1 and not runner.live:
        replays = (runner.replay(wins[0].episode.actions, seed) for seed in range(1, _SHOWING_SEEDS))
        yield from (probe for probe in replays if probe.episode.won)


def _turns(probe: Probe) -> Iterator[tuple[ShownValues, Step | None]]:
    """Each step with all that was shown before it, and then None with all that was ever shown."""
    episode = probe.episode
    tools = {tool.name: tool for frame in probe.recording.frames for tool in frame.tools}
    shown = ShownValues([episode.goal, episode.instructions, *map(_described, tools.values()), *_texts(episode.first)])
    # The original's choices count even where a contract withholds them: they are the environment's own vocabulary.
    shown.add({str(choice) for frame in probe.recording.frames for choice in frame.answer.choices or ()})
    for step in episode.steps:
        yield shown, step
        shown.add(_texts(step.shown))
    yield shown, None


def _texts(seen: Observation) -> list[str]:
    return [seen.text, seen.goal or "", " ".join(map(str, seen.choices or ()))]


def _described(tool: Tool) -> str:
    return f"{tool.name} {tool.description} {json.dumps(tool.parameters, ensure_ascii=False, default=str)}"


def _values(action: Action | None) -> list[str]:
    return [value for text in passed(action) for value in pieces(text)] if action else []


def _unshown(win: Probe) -> list[str]:
    """The words and numbers that the agent passes before it has been shown them, other than guessable ones."""
    is_unshown: dict[str, bool] = {}
    for shown, step in _turns(win):
        for text in passed(step.action) if step and step.action else ():
            for value in pieces(text):
                if value not in is_unshown:
                    is_unshown[value] = not (shown.has(value) or is_guessable(value, bool(IS_SQL.match(text))))
    return [value for value, unshown in is_unshown.items() if unshown]


def _masked(win: Probe, unshown: Sequence[str]) -> list[str]:
    """The ids and numbers that an answer held before they were needed, and that a contract blanked out of it.

    Text that was cut short does not count, since a narrower question may get the rest.
    """
    episode, frames = win.episode, win.recording.frames
    pairs = [] if episode.staged else [(None, frames[0].answer.text, episode.first.text)]
    answers = [(s.action, s.effects[0].observation.text if s.effects else "", s.shown.text) for s in episode.steps]
    waiting, masked = {value for value in unshown if not value.isalpha()}, []
    for action, true, seen in [*pairs, *answers]:
        waiting -= set(_values(action))
        if waiting and true != seen and not _words(true) - _words(seen):
            masked += sorted(waiting.intersection(pieces(true)))
    return masked


def _words(text: str) -> Counter[str]:
    return Counter(piece for piece in pieces(text) if piece.isalpha())


def _read_by_contracts(win: Probe, values: Sequence[str]) -> Iterator[str]:
    """The values whose replacement changes what a contract does. This plays back the recording, and needs no reset."""
    if not values:
        return

    def changed(action: Action) -> Action:
        for value in values:
            action = with_substitute(action, value, substitutes(value)[0])
        return action

    def matches(recorded: Call, call: Call) -> bool:
        return call == recorded or (isinstance(recorded, Action) and call == changed(recorded))

    actions = [changed(step.action) for step in win.episode.steps if step.action]
    again = win.recording.play_back(win.harness, win.seed, actions, matches)
    if again and _course(again[0]) == _course(win.episode):
        return
    if len(values) == 1:
        yield values[0]
    else:
        yield from _read_by_contracts(win, values[: len(values) // 2])
        yield from _read_by_contracts(win, values[len(values) // 2 :])


def _course(episode: Episode) -> object:
    return [(step.blocked, len(step.effects)) for step in episode.steps], episode.verdict


def _bare_task_does_without(runner: ProbeRunner, win: Probe, value: str) -> bool:
    """Whether what reached the environment still wins with the value replaced, once the contracts are gone."""
    sent: list[Action] = []
    for step in win.episode.steps:
        opens_leg = step.shown.goal is not None  # its effects include the next leg's Stage
        sent += [step.action] if opens_leg and step.action else [effect.action for effect in step.effects]
    bare = runner.variant(without_contracts(runner.harness))
    return bare.replay([with_substitute(action, value, substitutes(value)[0]) for action in sent]).episode.won


def _is_needed(runner: ProbeRunner, win: Probe, value: str) -> bool:
    return not any(_wins_with(runner, win, value, other) for other in substitutes(value))


def _wins_with(runner: ProbeRunner, win: Probe, value: str, other: str) -> bool:
    return runner.run(PlanPlayer(_plan_with(win, value, other), _PATIENCE + 2), win.seed).episode.won


def _plan_with(win: Probe, value: str, other: str) -> tuple[Action, ...]:
    return tuple(with_substitute(action, value, other) for action in without_retries(win.episode.steps))


def _can_be_learned_or_avoided(runner: ProbeRunner, win: Probe, value: str, known: Sequence[Action]) -> bool:
    """Whether some probe under the same seed is shown the value, or wins without it. Unclear at the cap means no."""
    plan = _plan_with(win, value, substitutes(value)[0])
    known = [action for action in (*win.episode.actions, *known) if value not in _values(action)]
    attempts: list[Callable[[], object]] = [
        lambda: None,
        # Told to apologise, an agent may say "sorry" or "I apologise": one accepted word that it was shown is enough.
        lambda: value.isalpha() and _wins_with(runner, win, value, _added_text(runner, win.seed)),
        partial(_explore, runner, win, value, plan, known),
        partial(search, runner, [plan], known, win.seed, runner.effort.search_steps // 4),
    ]
    examined = 0
    for attempt in attempts:
        with suppress(OutOfResets):
            attempt()
        new, examined = runner.history[examined:], len(runner.history)
        if any(probe.seed == win.seed and _shows_or_avoids(probe, value) for probe in new):
            return True
    return False


def _shows_or_avoids(probe: Probe, value: str) -> bool:
    for shown, step in _turns(probe):
        if shown.has(value):
            return True
        if step and value in _values(step.action):  # from here on, an answer may merely repeat it
            return False
    return probe.episode.won


def _added_text(runner: ProbeRunner, seed: int) -> str:
    """The words that the harness has shown under this seed, and that the environment did not write."""
    added: dict[str, None] = {}
    for probe in (probe for probe in runner.history if probe.seed == seed):
        true = {word for frame in probe.recording.frames for word in frame.answer.text.split()}
        texts = [probe.episode.first.text, *(step.shown.text for step in probe.episode.steps)]
        added |= {word: None for text in texts for word in text.split() if word not in true}
    return " ".join(added)


def _explore(runner: ProbeRunner, win: Probe, value: str, plan: tuple[Action, ...], known: Sequence[Action]) -> None:
    """Play the plan until it is stuck, and then ask around as a curious agent would."""
    tools = win.recording.frames[-1].tools
    written = [text for contract in runner.contracts for text in texts_of(contract) if value not in pieces(text)]
    question = " ".join([_added_text(runner, win.seed), *written])[:2000]
    calls = [
        *(Action(tool.name, dict.fromkeys(tool.parameters.get("required", ()), question)) for tool in tools),
        *(map(as_action, written) if DO in tools else ()),
        *calls_with_known_arguments(tools, known),
        *known,
    ]
    waiting = [action for action in dict.fromkeys(calls) if misfit(action, tools) is None]
    first_use = next(n for n, action in enumerate(win.episode.actions) if value in _values(action))

    def player(stuck_first: bool, play: Playthrough) -> None:
        if stuck_first:
            PlanPlayer(plan, _PATIENCE)(play)
        else:
            play.step_through(win.episode.actions[:first_use])
        while left and not play.stop:
            play.step(left.pop(0))

    for stuck_first in (True, False):
        left = list(waiting)
        for _ in range(_EXPLORING_EPISODES):
            before = len(left)
            if _shows_or_avoids(runner.run(partial(player, stuck_first), win.seed), value):
                return
            if len(left) in (0, before):
                break


def _fault(runner: ProbeRunner, win: Probe, value: str, masked: bool) -> Fault:
    advice = "Show it in a refusal or an answer, and give a `witness` that reads it there before using it."
    if runner.secret:
        return Fault("unfair", f"The harness makes the win depend on a value that the agent is never shown. {advice}")
    number, action = next((n, a) for n, a in enumerate(win.episode.actions, 1) if value in _values(a))
    whole = next((name for text in passed(action) for name in values_in(text) if value in pieces(name)), value)
    cause = "a contract masks it in the answer that holds it" if masked else "a contract demands it"
    seed = f" with contract seed {win.seed}" if runner.draws and win.harness == runner.harness else ""
    return Fault(
        "unfair",
        f'Step {number} of the win{seed}, "{action!s:.120}", needs {whole!r:.60}, which the agent is never shown: '
        f"{cause}. {advice}",
    )
