"""`envrig skills`: a bank of skills from a run or from logs."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from pydantic import Field

from envrig.api.agents import AgentFactory
from envrig.api.blocking import blocking
from envrig.api.keywords import Option, takes
from envrig.api.progress import Reporter
from envrig.api.settings import BudgetSettings, Count, ModelArg, PathArg, RunOrLogs, RunSettings, Several, listed
from envrig.core.args import arg
from envrig.core.episode import Episode
from envrig.core.errors import InputError, RunStopped
from envrig.interop.logs import read_logs
from envrig.runtime.keys import EpisodeKey
from envrig.runtime.ledger import Ledger, Spending
from envrig.runtime.pool import EnvPool
from envrig.runtime.recorded_model import RecordedModel
from envrig.runtime.runner import Runner, all_of
from envrig.runtime.store import FILE_NAME, Store, run_folder
from envrig.train.skills.folder import skill_files, write_bank
from envrig.train.skills.induction import contrast, induce
from envrig.train.skills.merge import merged
from envrig.train.skills.skill import Skill, digest_of

_CONCURRENCY = 16


@dataclass(frozen=True, slots=True)
class WrittenSkill:
    file: str
    title: str
    description: str
    tasks: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class SkillsResult:
    """Of the `tasks` that the model was asked about, `contrasted` had both a better and a worse episode."""

    skills: tuple[WrittenSkill, ...]
    tasks: int
    contrasted: int
    merged: int
    """Near duplicates that were folded into another skill."""
    unanswered: tuple[str, ...]
    """Tasks that did not fit the model's context, or for which it twice gave no usable answer."""
    digest: str
    spending: tuple[Spending, ...]
    bank: str


class SkillsSettings(BudgetSettings):
    path: RunOrLogs = Field(kw_only=False)
    model: Annotated[ModelArg, Option("the model that writes the skills")]
    out: Annotated[PathArg, Option("the folder for the skills; name it again to resume", metavar="DIR")]
    task: Annotated[Several[str], Option("only this task")] = ()
    limit: Annotated[Count | None, Option("only this many tasks, from the first")] = None


@takes(SkillsSettings)
async def induce_skills_async(settings: SkillsSettings) -> SkillsResult:
    """Have a model write skills for each task of an `eval` or `rig` run, or of logs, and keep them in `out`."""
    agents, folder = AgentFactory(settings.as_a(RunSettings), EnvPool([])), Path(settings.out)
    writer, reporter = agents.model(settings.model), Reporter(settings.progress)
    lessons = dict(list(_lessons(Path(settings.path), listed(settings.task)).items())[: settings.limit])
    _require_ours(folder)
    answers: dict[str, list[Skill] | None] = {}
    with closing(Store.begin(folder, {"command": "skills", "model": writer.name, **agents.stored()})) as store:
        ledger = Ledger(store, settings.max_tokens, settings.max_cost)
        runner = Runner(EnvPool([]), store, ledger, 0, settings.concurrency or _CONCURRENCY)

        async def ask(task: str) -> None:
            answers[task] = await induce(RecordedModel(writer, runner, "inducer"), lessons[task])
            reporter.advance()

        try:
            with reporter.counting("tasks", len(lessons)):
                await all_of(map(ask, lessons))
        except RunStopped as stop:
            raise RunStopped(str(stop), _written(folder, lessons, answers, runner.ledger)) from None
        finally:
            await agents.close()
        return _written(folder, lessons, answers, runner.ledger)


induce_skills = blocking(induce_skills_async)


def _require_ours(folder: Path) -> None:
    if folder.is_dir() and not (folder / FILE_NAME).exists() and skill_files(folder):
        raise InputError(f"{arg('out', folder)} already holds skills from elsewhere. Choose an empty folder.")


def _lessons(path: Path, wanted: Sequence[str]) -> dict[str, list[Episode]]:
    """For each task, the one or two episodes to show."""
    lessons = {task: shown for task, settings in _by_task(path).items() if (shown := contrast(settings, _standing))}
    if not lessons:
        raise InputError(
            f"{path} holds no episode with steps and a known outcome. Give an `eval` or `rig` run, or logs in which "
            'each conversation has "success": true or false.'
        )
    if missing := [task for task in wanted if task not in lessons]:
        raise InputError(
            f"{arg('task', missing[0])}: {path} holds no episode of it with steps and a known outcome. Its tasks are "
            f"named like {next(iter(lessons))!r:.200}."
        )
    return {task: lessons[task] for task in wanted} or lessons


def _by_task(path: Path) -> dict[str, Collection[list[Episode]]]:
    folder = run_folder(path)
    if (folder / FILE_NAME).is_file():
        with closing(Store.read(folder)) as store:
            found = store.episodes(purposes=["eval", "baseline", "measure"])
        episodes = [(EpisodeKey.parse(episode_id).harness, episode) for episode_id, episode in found.items()]
    else:
        episodes = [("", episode) for episode in read_logs(path).episodes.values()]
    tasks: defaultdict[str, dict[str, list[Episode]]] = defaultdict(dict)
    for harness, episode in episodes:
        tasks[episode.task].setdefault(harness, []).append(episode)
    return {task: settings.values() for task, settings in tasks.items()}


def _standing(episode: Episode) -> float:
    """Wins rank together, and losses by their scores."""
    return 1.0 if episode.won or episode.verdict is None else min(episode.verdict.score, 1.0) - 1


def _written(
    folder: Path, lessons: Mapping[str, list[Episode]], answers: Mapping[str, list[Skill] | None], ledger: Ledger
) -> SkillsResult:
    asked = [task for task in lessons if task in answers]
    induced = [skill for task in asked for skill in answers[task] or ()]
    skills = merged([], induced)
    files = zip(write_bank(folder, skills), skills, strict=True)
    return SkillsResult(
        skills=tuple(WrittenSkill(str(file), skill.title, skill.description, skill.tasks) for file, skill in files),
        tasks=len(asked),
        contrasted=sum(len(lessons[task]) == 2 for task in asked),
        merged=len(induced) - len(skills),
        unanswered=tuple(task for task in asked if answers[task] is None),
        digest=digest_of(skills),
        spending=ledger.rows,
        bank=str(folder),
    )
