"""`envrig diagnose`: an agent's weaknesses, from a run or from logs."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from envrig.api.agents import AgentFactory
from envrig.api.blocking import blocking
from envrig.api.diagnose_inputs import Inputs
from envrig.api.environments import open_envs
from envrig.api.keywords import Option, takes
from envrig.api.profile import ProfileSettings
from envrig.api.report import report_file
from envrig.api.settings import (
    EnvArg,
    EnvSettings,
    ModelArg,
    ModelSettings,
    PathArg,
    RunOrLogs,
    RunSettings,
    Whole,
)
from envrig.core.args import arg
from envrig.core.errors import InputError
from envrig.core.threads import run_in_thread
from envrig.diagnosis import Analysis, Cause, EnvProfile, Finding, Rule, focus_on, read_with_model
from envrig.diagnosis.reading import Reading
from envrig.harness.kit.patterns import matches
from envrig.report.logs import logs_page
from envrig.report.page import write_html
from envrig.runtime.ledger import Ledger, Spending
from envrig.runtime.pool import EnvPool
from envrig.runtime.store import Store


@dataclass(frozen=True, slots=True)
class Diagnosis:
    """What `diagnose` found, the costliest first. Logs may lack outcomes, so `won` and `lost` need not add up."""

    episodes: int
    won: int
    lost: int
    findings: tuple[Finding, ...]
    spending: tuple[Spending, ...]
    causes: tuple[Cause, ...] = ()
    """One for each loss."""
    model_rules: tuple[Mapping[str, Any], ...] = ()
    """The weaknesses that the model named and the evidence bore out, as entries for a rules file."""
    skipped: Mapping[str, int] = field(default_factory=dict)
    """How many items of each unknown kind the logs held."""
    warnings: tuple[str, ...] = ()
    report: str | None = None
    """The HTML file, if one was asked for."""


class DiagnoseSettings(ProfileSettings, ModelSettings):
    path: RunOrLogs = Field(kw_only=False)
    outcome: Annotated[str | None, Option("the field of a log that says who won", metavar="FIELD")] = None
    env: Annotated[
        EnvArg | None, Option("take roles, rules and references from this environment", metavar="NAME[:WHERE]")
    ] = None
    options: Annotated[Mapping[str, Any], Option("options of the environment", "-o")] = {}
    task_seed: Annotated[Whole, Option("the environment's seed")] = 0
    demos: Annotated[PathArg | None, Option("actions that win each task, as references", metavar="PATH")] = None
    focus: Annotated[str | None, Option("a weakness to rank first, or words for the model", metavar="TEXT")] = None
    model: Annotated[ModelArg | None, Option("add this model's reading of the episodes")] = None
    report: Annotated[PathArg | None, Option("write an HTML report of the logs to this file", metavar="FILE")] = None


@takes(DiagnoseSettings)
async def diagnose_async(settings: DiagnoseSettings) -> Diagnosis:
    """Diagnose a run's folder, or a file or folder of logs. A `model` adds its own reading; `focus` ranks first."""
    report = report_file(settings.report)
    inputs = await run_in_thread(False, _inputs, settings)
    focus = _focus(settings, inputs.profile)
    analysis = Analysis(inputs.episodes, inputs.references, inputs.profile, answers=inputs.answers)
    findings, causes, rules = analysis.findings, analysis.causes, list[Rule]()
    with closing(Store(":memory:")) as store:
        ledger = Ledger(store, prices=settings.prices)
        if settings.model:
            reading = await _read(settings, inputs, findings)
            ledger.add("diagnosis", reading.tokens)
            findings, causes, rules = _with_reading(inputs, analysis, reading)
    # Words that name no weakness went to the model, whose findings then come first.
    findings.sort(key=lambda f: f.weakness not in focus if focus else bool(settings.focus) and f.source != "model")
    if report:
        page = logs_page(Path(settings.path), inputs.episodes, inputs.profile, findings, causes, inputs.warnings)
        write_html(report, page)
    verdicts = [episode.verdict.success for episode in inputs.episodes.values() if episode.verdict]
    return Diagnosis(
        len(inputs.episodes),
        sum(verdicts),
        verdicts.count(False),
        tuple(findings),
        ledger.rows,
        tuple(causes),
        tuple(rule.model_dump(exclude_defaults=True) for rule in rules),
        inputs.skipped,
        tuple(inputs.warnings),
        None if report is None else str(report),
    )


diagnose = blocking(diagnose_async)


def _inputs(settings: DiagnoseSettings) -> Inputs:
    given = settings.profile()
    inputs = Inputs.read(Path(settings.path), settings.outcome)
    if settings.report and inputs.is_run:
        raise InputError(f"{arg('report')} is for logs. `envrig report {settings.path}` writes this run's report.")
    if settings.demos:
        inputs.add_demonstrations(Path(settings.demos))
    if settings.env:
        with open_envs(settings.as_a(EnvSettings)) as envs:
            inputs.add_environment(envs, settings.task_seed)
    elif settings.options:
        raise InputError(f"{arg('options')} is for an environment. Give {arg('env')} too.")
    kinds = {*inputs.profile.tools}
    for action in (action for episode in inputs.episodes.values() for action in episode.actions) if given.roles else ():
        kinds |= {action.tool, given.normalizer(action).kind}
    if unknown := [tool for tool in given.roles if tool not in kinds]:
        inputs.warnings.append(f"A role is given for {', '.join(unknown):.200}, which no episode calls.")
    inputs.add_profile(given)
    inputs.warnings += _unmatched_patterns(given.rules, inputs)
    return inputs


def _unmatched_patterns(rules: Sequence[Rule], inputs: Inputs) -> list[str]:
    """A mistyped `action` would hide every breach, and a mistyped `first` would make a breach of every change."""
    if not rules:
        return []
    texts = {str(action) for episode in inputs.episodes.values() for action in episode.actions}
    texts |= {str(effect.action) for episode in inputs.episodes.values() for effect in episode.staged}
    texts |= {f"{tool}()" for tool in inputs.profile.tools}
    return [
        f'No action matches `{key}: {pattern:.80}` of the rule "{rule.text:.80}". Check that it is not mistyped.'
        for rule in rules
        if not rule.never  # no match is what such a rule asks for
        for key, pattern in (("action", rule.action), ("first", rule.first))
        if pattern and not any(matches(pattern, text) for text in texts)
    ]


def _focus(settings: DiagnoseSettings, profile: EnvProfile) -> list[str]:
    names = focus_on(settings.focus, profile.weaknesses) if settings.focus else []
    if settings.focus and not names and not settings.model:
        raise InputError(
            f"{arg('focus', settings.focus)} is not the name of a weakness. Give {arg('model')} to have a model look "
            f"for it, or name one of: {', '.join(profile.weaknesses)}."
        )
    return names


async def _read(settings: DiagnoseSettings, inputs: Inputs, findings: Sequence[Finding]) -> Reading:
    agents = AgentFactory(settings.as_a(RunSettings), EnvPool([]))
    model = agents.model(settings.model)
    agents.check_options()
    try:
        return await read_with_model(model, inputs.episodes, findings, settings.focus)
    finally:
        await agents.close()


def _with_reading(
    inputs: Inputs, analysis: Analysis, reading: Reading
) -> tuple[list[Finding], list[Cause], list[Rule]]:
    """Add the model's findings. One that it named itself must go with losing in the episodes that it was not shown."""
    own = inputs.profile
    rules = [rule for rule in reading.rules if rule.name not in own.weaknesses]

    def with_rules(added: Sequence[Rule], seen: Sequence[str] = ()) -> Analysis:
        profile = replace(own, rules=(*own.rules, *added))
        return Analysis(inputs.episodes, inputs.references, profile, answers=inputs.answers, seen=seen)

    supported = with_rules(rules, reading.seen).associated if rules else set()
    if dropped := [rule.name for rule in rules if rule.name not in supported]:
        inputs.warnings.append(f"The model also named {', '.join(dropped)}, which the other episodes do not bear out.")
    rules = [rule for rule in rules if rule.name in supported]
    analysis = with_rules(rules) if rules else analysis
    names = {rule.name for rule in rules}
    findings = [replace(f, source="model") if f.weakness in names else f for f in analysis.findings]
    return findings + reading.findings, analysis.causes, rules
