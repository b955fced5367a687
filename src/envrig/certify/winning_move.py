"""Decides whether the harness, and not the agent, makes the move that wins."""

from collections.abc import Iterator

from envrig.certify.faults import Fault, quoted
from envrig.certify.runner import Probe, ProbeRunner
from envrig.core.env import Env
from envrig.core.playthrough import Playthrough
from envrig.core.types import Action

_WINS_EXAMINED = 6


def winning_move_faults(runner: ProbeRunner) -> Iterator[Fault]:
    """Replay the runner's assisted wins, asking the verifier after each action, to see whose action won."""
    by_ending = {tuple(probe.episode.actions[-1:]): probe for probe in runner.assisted_wins}
    for probe in list(by_ending.values())[: 1 if runner.live else _WINS_EXAMINED]:
        if message := _complaint(runner, probe):
            yield Fault("trivial", message)
            break
    runner.assisted_wins.clear()


def _complaint(runner: ProbeRunner, win: Probe) -> str | None:
    meant: list[Action] = []

    def replay(play: Playthrough) -> None:
        for action in win.episode.actions:
            if not play.stop:
                meant.append(play.env._to_original(action))  # a call under a new name is still the agent's own
                play.step(action)

    judged = runner.run(replay, win.seed, judge_each_step=True)
    if not judged.episode.won:
        return None
    # Effects and frames both list every action that reached an original environment, in order.
    turns: list[tuple[Action | None, bool]] = [(None, False)] * len(judged.episode.staged)
    for step, action in zip(judged.episode.steps, meant, strict=True):
        sent = [effect.action for effect in step.effects]
        own = sent.index(action) if action in sent else -1
        turns += [(step.action, index == own) for index in range(len(sent))]
    causes = iter(turns)
    complaints: list[str | None] = []
    # By instance, since an interrupted leg goes on in its own: the leg's place in `complaints`, and whether it is won.
    places: dict[Env, int] = {}
    was_won: dict[Env, bool] = {}
    mark = None if runner.harness.success_at is None else runner.harness.success_at - 1e-9
    for frame in judged.recording.frames:
        won = frame.verdict is not None and (frame.verdict.success if mark is None else frame.verdict.score >= mark)
        if not isinstance(frame.call, Action):
            places[frame.instance] = len(complaints)
            complaints.append(f"The task {frame.call[0]} is won before anybody acts. Pick another." if won else None)
        else:
            proposed, by_agent = next(causes, (None, False))
            if won != was_won[frame.instance]:
                complaint = _harness_won(runner, frame.call, proposed) if won and not by_agent else None
                complaints[places[frame.instance]] = complaint
        was_won[frame.instance] = won
    return next(filter(None, complaints), None)


def _harness_won(runner: ProbeRunner, move: Action, proposed: Action | None) -> str:
    cause = f", after the agent's {quoted([proposed])}" if proposed else ""
    detail = "" if runner.secret else f", {quoted([move])}{cause}"
    return (
        f"The harness itself makes the winning move{detail}. No Stage, Then or rewritten action may complete the "
        "task: leave that move to the agent."
    )
