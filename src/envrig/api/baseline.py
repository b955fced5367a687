"""The baseline of `rig`, taken from an earlier `eval` run or from logs."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeAlias

from envrig.api.demonstrations import addressed
from envrig.api.settings import PathArg
from envrig.core.args import arg
from envrig.core.episode import Episode, InvalidTurn, Stop
from envrig.core.errors import InputError
from envrig.core.rates import seed_of
from envrig.core.session import Session
from envrig.harness.spec import Harness
from envrig.interop.logs import read_logs
from envrig.models.options import options_of_agent
from envrig.runtime.pool import EnvPool
from envrig.runtime.runner import NamedAgent, Runner, all_of, harness_id
from envrig.runtime.store import FILE_NAME, Store, differences, run_folder

_MUST_MATCH = (
    *("env", "options", "max_steps", "success_at"),
    *("agent", "action_format", "model_options", "skills", "embedder"),
)
_MOST_LEFT_OUT = 0.1
"""The share of a task's logged episodes that may fail to replay. Leaving out more would bias its rate."""
_NAMED = 3
Episodes: TypeAlias = dict[str, Episode]


@dataclass(frozen=True, slots=True)
class Baseline:
    """Episodes of the bare tasks that `rig` need not pay its agent for."""

    from_run: dict[str, Episodes] = field(default_factory=dict)
    """By harness id."""
    logged: Sequence[tuple[Harness, Episodes]] = ()
    notes: Sequence[str] = ()
    """What the user is told about the log."""

    def stored(self) -> dict[str, Any]:
        """The settings that a resumed run must share."""
        settings: dict[str, Any] = {"baseline": sum(map(len, self.from_run.values())) or None}
        if self.logged:
            episodes = [episode for _, logged in self.logged for episode in logged.values()]
            settings["baseline_log"] = seed_of([(e.task, e.won, [str(s.action) for s in e.steps]) for e in episodes])
        return settings

    async def episodes(self, runner: Runner, warn: Callable[[str], None]) -> dict[str, Episodes]:
        """The episodes by harness id.

        A logged episode is never returned itself. Its actions are replayed, and the replay stands in for it, so every
        verdict and every witness that follows comes from the environment's own verifier.
        """
        if not self.logged:
            return self.from_run
        for note in self.notes:
            warn(note)
        used: dict[str, Episodes] = {}
        differing: list[str] = []
        unused: list[str] = []
        results = await all_of(_replayed(runner, bare, logged) for bare, logged in self.logged)
        for (bare, logged), (replays, problems) in zip(self.logged, results, strict=True):
            differing += problems
            if len(problems) > _MOST_LEFT_OUT * len(logged):
                unused.append(bare.task)
            else:
                used[harness_id(bare)] = replays
        count = sum(map(len, used.values()))
        if differing:
            afresh = f" These tasks are measured afresh: {_some(unused)}." if unused else ""
            warn(f"{len(differing):,} logged episodes go otherwise on replay. For example, {differing[0]}.{afresh}")
        warn(
            f"The baseline uses {count:,} logged episodes of {len(used):,} tasks, each replayed to the same outcome. "
            "envrig cannot verify that they are of this agent, with these settings."
        )
        return used


def read_baseline(
    path: PathArg | None,
    outcome: str | None,
    envs: EnvPool,
    tasks: Sequence[Harness],
    settings: Mapping[str, Any],
    most: int,
) -> Baseline:
    """The episodes of these bare tasks in a run with the same `settings`, or up to `most` of each task in logs."""
    if path is not None and not is_run(Path(path)):
        return _from_logs(Path(path), outcome, envs, tasks, most)
    if outcome:
        raise InputError(f"{arg('outcome', outcome)} names a field of logs, and {arg('baseline')} names no logs.")
    return Baseline() if path is None else Baseline(_from_run(run_folder(Path(path)), tasks, settings))


def is_run(path: Path) -> bool:
    return (run_folder(path) / FILE_NAME).is_file()


def _from_run(folder: Path, tasks: Sequence[Harness], settings: Mapping[str, Any]) -> dict[str, Episodes]:
    with closing(Store.read(folder)) as store:
        theirs = store.note("run", "settings") or {}
        theirs, settings = _for_agent(theirs), _for_agent(settings)
        shared = [name for name in _MUST_MATCH if name in theirs and name in settings]
        if changes := differences({k: theirs[k] for k in shared}, {k: settings[k] for k in shared}):
            raise InputError(f"{arg('baseline', folder)} measured something else:\n  " + "\n  ".join(changes))
        found = {key: store.episodes(harness=key, purposes=["eval"]) for key in map(harness_id, tasks)}
    if not any(found.values()):
        raise InputError(f"{arg('baseline', folder)} holds no `envrig eval` episode of these tasks without a harness.")
    return found


def _for_agent(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The settings without the model options of other roles, such as the designer."""
    return {key: options_of_agent(value or {}) if key == "model_options" else value for key, value in settings.items()}


def _from_logs(path: Path, outcome: str | None, envs: EnvPool, tasks: Sequence[Harness], most: int) -> Baseline:
    log = read_logs(path, outcome)
    chosen = {bare.task for bare in tasks}
    known = chosen | (_tasks_of(envs) if any(e.task not in chosen for e in log.episodes.values()) else set())
    found: defaultdict[str, Episodes] = defaultdict(dict)
    left_out: defaultdict[str, list[str]] = defaultdict(list)
    for name, episode in log.episodes.items():
        if episode.task not in known:
            left_out[f"of tasks that {envs.main.name} does not list"].append(episode.task)
        elif episode.task not in chosen:
            left_out["of tasks that this run does not rig"].append(episode.task)
        elif episode.verdict is None:
            left_out["with an error" if episode.error else "without an outcome"].append(episode.task)
        elif len(found[episode.task]) >= most:
            left_out[f"beyond the first {most} of a task"].append(episode.task)
        else:
            found[episode.task][name] = episode
    notes = list(log.warnings)
    if left_out:
        reasons = "; ".join(f"{len(names):,} {reason} ({_some(names)})" for reason, names in left_out.items())
        notes.append(f"Logged episodes that the baseline does not use: {reasons}.")
    if not found:
        raise InputError(
            f"{arg('baseline', path)} holds no episode of these tasks with an outcome. {' '.join(notes)} "
            f"The tasks of this run have ids like {tasks[0].task!r}."
        )
    if missing := [bare.task for bare in tasks if bare.task not in found]:
        notes.append(f"The log has nothing to use for these tasks, which are measured afresh: {_some(missing)}.")
    return Baseline(logged=[(bare, found[bare.task]) for bare in tasks if bare.task in found], notes=notes)


def _tasks_of(envs: EnvPool) -> set[str]:
    tasks: set[str] = set()
    with envs.lease() as acquire:
        env = acquire(envs.main.name)
        for split in env.splits:
            with suppress(Exception):  # the data of a split that this run does not use may be absent
                tasks.update(env.tasks(split))
    return tasks


async def _replayed(runner: Runner, bare: Harness, logged: Episodes) -> tuple[Episodes, list[str]]:
    """The replays that went as logged, and a clause about each that did not."""
    played = await all_of(
        runner.play(bare, _replaying(episode), "logged", [number]) for number, episode in enumerate(logged.values())
    )
    replays, problems = {}, []
    for (name, episode), one in zip(logged.items(), played, strict=True):
        ((key, replay),) = one.items()
        if problem := _difference(episode, replay):
            problems.append(f"{name} {problem}")
        else:
            ran_out = replay.stop is Stop.AGENT and episode.stop in (Stop.MAX_STEPS, Stop.CONTEXT)
            replays[key] = replace(replay, stop=episode.stop) if ran_out else replay
    return replays, problems


def _replaying(episode: Episode) -> NamedAgent:
    steps = episode.steps

    async def agent(session: Session) -> None:
        for step in steps:
            if step.slip:
                await session.invalid_turn(step.slip, step.shown.text, step.action)
            elif step.action and not step.blocked:
                for action in addressed([step.action], session.tools, session.reply_tool):
                    await session.step(action)

    return NamedAgent("logged", agent)


def _difference(logged: Episode, replay: Episode) -> str | None:
    if replay.error:
        return f"ends in an error ({replay.error.strip().splitlines()[-1]:.200})"
    # Without this, the losses in another environment's log would all replay as losses.
    carried_out = {step.action for step in logged.steps if step.worked}
    for step in replay.steps:
        if step.slip is InvalidTurn.INVALID and step.action in carried_out:
            return f"takes an action that the environment lacks ({step.action!s:.80})"
    if replay.won != logged.won:
        return "is logged as a win, and loses" if logged.won else "is logged as a loss, and wins"
    return None


def _some(tasks: Sequence[str]) -> str:
    names = list(dict.fromkeys(tasks))
    more = f" and {len(names) - _NAMED:,} more" if len(names) > _NAMED else ""
    return ", ".join(f"{name!r:.60}" for name in names[:_NAMED]) + more
