"""`envrig skills`: a bank of skills from a run or from logs."""

from collections import defaultdict
from collections.abc import Collection
from contextlib import closing
from pathlib import Path
from typing import Annotated

from pydantic import Field

from envrig.api.agents import AgentFactory
from envrig.api.blocking import blocking
from envrig.api.keywords import Option, takes
from envrig.api.progress import Reporter
from envrig.api.settings import (
    BudgetSettings,
    Count,
    ModelArg,
    OutcomeArg,
    PathArg,
    RunOrLogs,
    RunSettings,
    Several,
    listed,
)
from envrig.core.episode import Episode
from envrig.interop.logs import read_logs
from envrig.runtime.keys import EpisodeKey
from envrig.runtime.ledger import Ledger
from envrig.runtime.pool import EnvPool
from envrig.runtime.project_files import own_code
from envrig.runtime.runner import Runner
from envrig.runtime.store import FILE_NAME, Store, run_folder
from envrig.train.skills.from_episodes import SkillsResult, induce_bank, pick_examples, require_no_foreign_skills

_CONCURRENCY = 16


class SkillsSettings(BudgetSettings):
    path: RunOrLogs = Field(kw_only=False)
    model: Annotated[ModelArg, Option("the model that writes the skills")]
    out: Annotated[PathArg, Option("the folder for the skills; name it again to resume", metavar="DIR")]
    task: Annotated[Several[str], Option("only this task")] = ()
    limit: Annotated[Count | None, Option("only this many tasks, from the first")] = None
    outcome: OutcomeArg = None


@takes(SkillsSettings)
async def induce_skills_async(settings: SkillsSettings) -> SkillsResult:
    """Have a model write skills for each task of an `eval` or `rig` run, or of logs, and keep them in `out`."""
    agents, folder = AgentFactory(settings.as_a(RunSettings), EnvPool([])), Path(settings.out)
    writer, reporter = agents.model(settings.model, scope="inducer"), Reporter(settings.progress)
    agents.check_options()
    path = Path(settings.path)
    by_task = _by_task(path, settings.outcome, reporter)
    examples = dict(list(pick_examples(by_task, listed(settings.task), path).items())[: settings.limit])
    require_no_foreign_skills(folder)
    stored = {"command": "skills", "model": writer.name, **agents.stored()}
    with closing(Store.begin(folder, stored, own_code([settings.model]))) as store:
        ledger = Ledger(store, settings.max_tokens, settings.max_cost, settings.prices)
        runner = Runner(EnvPool([]), store, ledger, 0, settings.concurrency or _CONCURRENCY)
        try:
            with reporter.counting("tasks", len(examples)):
                return await induce_bank(examples, writer, runner, folder, reporter.advance)
        finally:
            await agents.close()


induce_skills = blocking(induce_skills_async)


def _by_task(path: Path, outcome: str | None, reporter: Reporter) -> dict[str, Collection[list[Episode]]]:
    """The episodes of a run or of logs, by task, in one group for each harness."""
    folder = run_folder(path)
    if (folder / FILE_NAME).is_file():
        with closing(Store.read(folder)) as store:
            found = store.episodes(purposes=["eval", "baseline", "measure"])
        episodes = [(EpisodeKey.parse(episode_id).harness, episode) for episode_id, episode in found.items()]
    else:
        log = read_logs(path, outcome)
        for warning in log.warnings:
            reporter.warn(warning)
        episodes = [("", episode) for episode in log.episodes.values()]
    tasks: defaultdict[str, dict[str, list[Episode]]] = defaultdict(dict)
    for harness, episode in episodes:
        tasks[episode.task].setdefault(harness, []).append(episode)
    return {task: groups.values() for task, groups in tasks.items()}
