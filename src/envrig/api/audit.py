"""`envrig duel audit`: is an authored environment sound?"""

from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from pydantic import Field

from envrig.api.author import run_settings
from envrig.api.blocking import blocking
from envrig.api.keywords import Option, takes
from envrig.api.run import prepare
from envrig.api.settings import BudgetSettings, FolderSettings, ModelArg, PathArg, Timeout
from envrig.core.errors import InputError
from envrig.core.threads import run_in_thread
from envrig.duels.audit import Audit, audit_source
from envrig.duels.pool import files_at, read_source
from envrig.duels.review import reviewed
from envrig.runtime.pool import DEFAULT_TIMEOUT
from envrig.runtime.recorded_model import RecordedModel


class ReviewSettings(FolderSettings, BudgetSettings):
    model: Annotated[ModelArg | None, Option("a model that also compares the tests with the goal")] = None
    timeout: Timeout = DEFAULT_TIMEOUT
    out: Annotated[PathArg | None, Option("keeps the model's replies, to pay for none twice", metavar="RUN")] = None


class AuditSettings(ReviewSettings):
    file: Annotated[PathArg, Field(kw_only=False), Option("an authored file")]


@takes(AuditSettings)
async def audit_async(settings: AuditSettings) -> Audit:
    """Audit one authored file. Faults of its code are in the answer, and are never raised."""
    one, *more = files_at(settings.file)
    if more:
        raise InputError(f"{settings.file} holds {len(more) + 1} environments. Name one file.")
    found: list[Audit] = []
    await audit_files_async([one], settings, lambda _, audit: found.append(audit))
    return found[0]


async def audit_files_async(
    files: Sequence[Path], settings: ReviewSettings, on_audit: Callable[[Path, Audit], None]
) -> None:
    sources = {file: read_source(file) for file in files}
    async with AsyncExitStack() as stack:
        if settings.model is not None:
            ready = await stack.enter_async_context(prepare(run_settings("audit", settings, "")))
            model = ready.agents.model(settings.model, scope="judge")
            runner, _ = stack.enter_context(ready.run("audit", {"env": ["authored"]}, free=False))
            reviewer = RecordedModel(model, runner, "judge", variant=model.name)
        for file, text in sources.items():
            audit = await run_in_thread(False, audit_source, text, file.stem)
            if settings.model is not None:
                audit = replace(await reviewed(audit, reviewer), spending=runner.ledger.rows)
            on_audit(file, audit)


audit, audit_files = blocking(audit_async), blocking(audit_files_async)
