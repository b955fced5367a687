"""`envrig diagnose`: an agent's weaknesses, from a run or from logs."""

from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from pydantic import Field

from envrig import diagnosis
from envrig.api.agents import AgentFactory
from envrig.api.blocking import blocking
from envrig.api.keywords import Option, takes
from envrig.api.settings import ModelArg, ModelSettings, RunOrLogs, RunSettings
from envrig.core.episode import Episode
from envrig.core.errors import InputError
from envrig.core.types import Action, as_action
from envrig.diagnosis import Finding
from envrig.interop.logs import read_logs
from envrig.runtime.ledger import Ledger, Spending
from envrig.runtime.pool import EnvPool
from envrig.runtime.store import FILE_NAME, Store, run_folder


@dataclass(frozen=True, slots=True)
class Diagnosis:
    """Findings, the costliest first. Logs may not say how an episode ended, so `won` and `lost` need not add up."""

    episodes: int
    won: int
    lost: int
    findings: tuple[Finding, ...]
    spending: tuple[Spending, ...]


class DiagnoseSettings(ModelSettings):
    path: RunOrLogs = Field(kw_only=False)
    focus: Annotated[str | None, Option("rank this weakness first", metavar="TEXT")] = None
    model: Annotated[ModelArg | None, Option("add this model's reading of the episodes")] = None


@takes(DiagnoseSettings)
async def diagnose_async(settings: DiagnoseSettings) -> Diagnosis:
    """Diagnose a run's folder, or a file or folder of logs. A `model` adds its own reading; `focus` ranks first."""
    focus = settings.focus
    episodes, references = _read(Path(settings.path))
    findings = diagnosis.diagnose(episodes, references)
    with closing(Store(":memory:")) as store:
        ledger = Ledger(store, prices=settings.prices)
        if settings.model:
            agents = AgentFactory(settings.as_a(RunSettings), EnvPool([]))
            reader = agents.model(settings.model)
            agents.check_options()
            try:
                read, tokens = await diagnosis.read_with_model(reader, episodes, findings, focus)
            finally:
                await agents.close()
            findings += read
            ledger.add("diagnosis", tokens)
    wanted = diagnosis.focus_on(focus) if focus else []
    findings.sort(key=lambda finding: finding.weakness not in wanted)
    verdicts = [episode.verdict.success for episode in episodes.values() if episode.verdict]
    return Diagnosis(len(episodes), sum(verdicts), verdicts.count(False), tuple(findings), ledger.rows)


diagnose = blocking(diagnose_async)


def _read(path: Path) -> tuple[dict[str, Episode], dict[str, list[Action]]]:
    folder = run_folder(path)
    if not (folder / FILE_NAME).is_file():
        return read_logs(path).episodes, {}
    with closing(Store.read(folder)) as store:
        # A rig run's harnessed episodes show what its drafts did to the agent, which is no diagnosis of the tasks.
        episodes = store.episodes(purposes=["eval", "baseline"])
        references = {key.partition(" ")[2]: list(map(as_action, v)) for key, v in store.notes("reference").items()}
    if not episodes:
        raise InputError(f"{folder} holds no finished episode to diagnose.")
    return episodes, references
