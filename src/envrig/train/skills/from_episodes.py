"""Writes a bank of skills from recorded episodes."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from envrig.core.args import arg
from envrig.core.episode import Episode
from envrig.core.errors import InputError, RunStopped
from envrig.models.chat import Model
from envrig.runtime.ledger import Ledger, Spending
from envrig.runtime.recorded_model import RecordedModel
from envrig.runtime.runner import Runner, all_of
from envrig.runtime.store import FILE_NAME
from envrig.train.skills.folder import skill_files, write_bank
from envrig.train.skills.induction import contrast, induce
from envrig.train.skills.merge import merged
from envrig.train.skills.skill import Skill, digest_of


@dataclass(frozen=True, slots=True)
class WrittenSkill:
    """A skill, its file, and the tasks that it came from."""

    file: str
    title: str
    description: str
    tasks: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class SkillsResult:
    """What `induce_skills` wrote. Of its `tasks`, `contrasted` had both a better and a worse episode."""

    skills: tuple[WrittenSkill, ...]
    tasks: int
    contrasted: int
    merged: int
    """Near duplicates that were merged into another skill."""
    unanswered: tuple[str, ...]
    """Tasks that did not fit the model's context, or for which it twice gave no usable answer."""
    digest: str
    spending: tuple[Spending, ...]
    bank: str


async def induce_bank(
    examples: Mapping[str, list[Episode]], model: Model, runner: Runner, folder: Path, on_task: Callable[[], None]
) -> SkillsResult:
    """Ask the model for skills from each task's examples, and write them into the folder."""
    answers: dict[str, list[Skill] | None] = {}

    async def ask(task: str) -> None:
        answers[task] = await induce(RecordedModel(model, runner, "inducer"), examples[task])
        on_task()

    try:
        await all_of(map(ask, examples))
    except RunStopped as stop:
        raise RunStopped(str(stop), _write_result(folder, examples, answers, runner.ledger)) from None
    return _write_result(folder, examples, answers, runner.ledger)


def require_no_foreign_skills(folder: Path) -> None:
    if folder.is_dir() and not (folder / FILE_NAME).exists() and skill_files(folder):
        raise InputError(f"{arg('out', folder)} already holds skills from elsewhere. Choose an empty folder.")


def pick_examples(
    episodes: Mapping[str, Collection[list[Episode]]], wanted: Sequence[str], path: Path
) -> dict[str, list[Episode]]:
    """For each task, the one or two episodes to show the model. `path` is where they were read."""
    examples = {task: shown for task, groups in episodes.items() if (shown := contrast(groups, _rank))}
    if not examples:
        raise InputError(
            f"{path} holds no episode with steps and a known outcome. Give an `eval` or `rig` run, or logs in which "
            f'each conversation has "success": true or false, or the field that {arg("outcome", "FIELD")} names.'
        )
    if missing := [task for task in wanted if task not in examples]:
        raise InputError(
            f"{arg('task', missing[0])}: {path} holds no episode of it with steps and a known outcome. Its tasks are "
            f"named like {next(iter(examples))!r:.200}."
        )
    return {task: examples[task] for task in wanted} or examples


def _rank(episode: Episode) -> float:
    """A sort key under which all wins are equal, and losses are ordered by score below them."""
    return 1.0 if episode.won or episode.verdict is None else min(episode.verdict.score, 1.0) - 1


def _write_result(
    folder: Path, examples: Mapping[str, list[Episode]], answers: Mapping[str, list[Skill] | None], ledger: Ledger
) -> SkillsResult:
    asked = [task for task in examples if task in answers]
    induced = [skill for task in asked for skill in answers[task] or ()]
    skills = merged([], induced)
    files = zip(write_bank(folder, skills), skills, strict=True)
    return SkillsResult(
        skills=tuple(WrittenSkill(str(file), skill.title, skill.description, skill.tasks) for file, skill in files),
        tasks=len(asked),
        contrasted=sum(len(examples[task]) == 2 for task in asked),
        merged=len(induced) - len(skills),
        unanswered=tuple(task for task in asked if answers[task] is None),
        digest=digest_of(skills),
        spending=ledger.rows,
        bank=str(folder),
    )
