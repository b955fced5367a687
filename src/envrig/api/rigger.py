"""The rigger's settings, which `rig`, `evolve` and `Curriculum` share, and their way into a `RigConfig`."""

from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, TypeAlias

from envrig.api.agents import names_model
from envrig.api.demonstrations import fitted, read_demonstrations
from envrig.api.keywords import Option
from envrig.api.profile import ProfileSettings
from envrig.api.run import RunContext
from envrig.api.settings import AgentArg, Count, NameOr, PathArg, Rates, Word
from envrig.core.args import arg
from envrig.core.band import Band
from envrig.core.errors import InputError
from envrig.core.rates import seed_of
from envrig.core.types import Action
from envrig.curriculum.config import RigConfig
from envrig.curriculum.rules import DialRule
from envrig.curriculum.rules.curve import CurveRule
from envrig.curriculum.rules.fewer_steps import FewerStepsRule
from envrig.curriculum.rules.paper import PaperRule
from envrig.curriculum.rules.staircase import Staircase
from envrig.design.brief import Designer
from envrig.design.search import SearchDesigner
from envrig.diagnosis import EnvProfile, focus_on
from envrig.diagnosis.profile import rules_from
from envrig.harness.spec import Harness
from envrig.models.chat import Model
from envrig.runtime.conformance import reset_problem
from envrig.runtime.pool import EnvPool
from envrig.runtime.recorded_model import RecordedModel
from envrig.runtime.resolve import loaded, resolve
from envrig.runtime.runner import NamedAgent, Runner
from envrig.runtime.storable import code_digest
from envrig.runtime.store import FILE_NAME, Store

ROUNDS = 5
_RULES: Mapping[str, DialRule] = {"curve": CurveRule(), "paper": PaperRule(), "staircase": Staircase()}
DesignerArg: TypeAlias = Annotated[
    NameOr[Designer | type[Designer] | Model | type[Model]] | None,
    Option("search, a model, or py:FILE:NAME (default: the agent's model, else search)"),
]


class RiggerSettings(ProfileSettings):
    designer: DesignerArg = None
    band: Annotated[Rates, Option("the rates to aim for", nargs=2, metavar=("LO", "HI"))] = (0.3, 0.7)
    rounds: Annotated[Count, Option("drafts that the designer may write for a task")] = ROUNDS
    objective: Annotated[Word[Literal["band", "steps"]], Option("steps: shorten wasteful wins")] = "band"
    focus: Annotated[str | None, Option("the weakness to aim at, by name, or in words for a model", metavar="TEXT")] = (
        None
    )
    prover: Annotated[AgentArg | None, Option("a stronger agent that looks for witnesses", metavar="AGENT")] = None
    demos: Annotated[PathArg | None, Option("demonstrations to take witnesses from", metavar="FILE")] = None


@dataclass(frozen=True, slots=True)
class Rigger:
    """The designer, prover and demonstrations that the settings name, before the run is open."""

    settings: RiggerSettings
    ready: RunContext
    designer_name: str
    model: Model | None
    own: Designer | None
    profile: EnvProfile
    weaknesses: tuple[str, ...]
    prover: NamedAgent | None
    demonstrations: Mapping[str, Sequence[Sequence[Action]]]

    @classmethod
    def of(cls, settings: RiggerSettings, ready: RunContext, tasks: Sequence[Harness]) -> "Rigger":
        given = designer_for(ready.settings.agent, settings.designer)
        model = ready.agents.model(given, "designer") if names_model(given) else None
        own = None if model or given == "search" else resolve(given, Designer, "designer")
        name = model.name if model else type(own).__name__ + code_digest(own) if own else "search"
        if settings.prover == "reference":
            _refuse_secret(ready.envs)
        prover = ready.agents.player(settings.prover, "prover") if settings.prover else None
        demos = fitted(read_demonstrations(Path(settings.demos)), ready.envs, tasks) if settings.demos else {}
        profile = settings.profile()
        with ready.envs.lease() as acquire:
            known = EnvProfile(rules=rules_from(acquire(ready.envs.main.name).policy_rules, "policy_rules"))
        weaknesses = tuple(focus_on(settings.focus or "", known.merged(profile).weaknesses))
        if settings.focus and not weaknesses and given == "search" and not _was_started_with(ready, settings.focus):
            raise InputError(
                f"{arg('focus', settings.focus)} is not the name of a weakness. Give a model as {arg('designer')}, or "
                f"name one of: {', '.join(known.merged(profile).weaknesses)}."
            )
        return cls(settings, ready, name, model, own, profile, weaknesses, prover, demos)

    @property
    def is_free(self) -> bool:
        return self.model is None and self.prover is None

    def stored(self) -> dict[str, Any]:
        """What a resumed run must keep the same."""
        demos = seed_of(self.demonstrations) if self.demonstrations else None
        stored = {"designer": self.designer_name, "prover": self.prover and self.prover.name, "demos": demos}
        profile = self.profile
        told = [
            sorted(profile.roles.items()),
            profile.rules,
            [one.name + code_digest(one) for one in profile.detectors],
        ]
        return stored | ({"diagnosis": seed_of(told)} if any(told) else {})

    def config(self, runner: Runner, envs: EnvPool, rule: DialRule, agent: str, **more: Any) -> RigConfig:
        return RigConfig(
            runner=runner,
            envs=envs,
            agent=agent,
            designer=self._designer(runner, envs),
            rule=rule,
            band=Band(*self.settings.band),
            warn=self.ready.reporter.warn,
            rounds=self.settings.rounds,
            metric=self.ready.settings.metric,
            focus=self.settings.focus,
            profile=self.profile,
            focus_weaknesses=self.weaknesses,
            prover=self.prover,
            demonstrations=self.demonstrations,
            **more,
        )

    def _designer(self, runner: Runner, envs: EnvPool) -> Designer:
        if self.model is None:
            return self.own or SearchDesigner(envs)
        from envrig.design.model import ModelDesigner

        return ModelDesigner(RecordedModel(self.model, runner, "designer"), envs)


def rule_for(rule: str, objective: str) -> DialRule:
    return FewerStepsRule() if objective == "steps" else _RULES[rule]


def designer_for(agent: object, designer: object) -> Any:
    """What `designer` stands for: `search`, a model, or a designer of the user's."""
    if designer is None:
        return agent if names_model(agent) else "search"
    if isinstance(loaded(designer), str) and designer != "search" and not names_model(designer):
        shown = arg("designer", str(designer).partition("://")[0])
        raise InputError(f"{shown}: give search, a model such as NAME@URL, or py:FILE:NAME.")
    return designer


def require_clean_resets(envs: EnvPool, tasks: Sequence[Harness], most_inline: int = 2) -> None:
    """Every replay rests on this test. An environment that is not inline gets it on two tasks."""
    with envs.lease() as acquire:
        inline = acquire(tasks[0].env, tasks[0].options).runs_in == "inline"
        for bare in tasks[: most_inline if inline else 2]:
            if problem := reset_problem(acquire(bare.env, bare.options), bare.task, bare.seed):
                raise InputError(f"The environment {bare.env} fails the reset test, so nothing was run. {problem}")


def _was_started_with(ready: RunContext, focus: str) -> bool:
    """The first release took a focus in words, and a run that it began must still resume."""
    out, runs = ready.settings.out, ready.settings.runs
    for file in [Path(out, FILE_NAME)] if out else Path(runs).glob(f"rig-*/{FILE_NAME}") if runs else ():
        with suppress(InputError), closing(Store.read(file.parent)) as store:
            settings = store.note("run", "settings") or {}
            if (settings.get("focus"), settings.get("designer")) == (focus, "search"):
                ready.reporter.warn(f"{arg('focus', focus)} names no weakness, so the rest is rigged without it.")
                return True
    return False


def _refuse_secret(envs: EnvPool) -> None:
    """Stages, hints and diagnoses are cut from a prover's wins."""
    with envs.lease() as acquire:
        if acquire(envs.main.name).secret_solution:
            raise InputError(
                f"{arg('prover', 'reference')} would put the secret solution of {envs.main.name} into drafts. Leave it "
                "out: the certifier already uses that solution."
            )
