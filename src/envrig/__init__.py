"""Reshape frozen agent environments around an agent's weaknesses, and prove the result solvable."""

from typing import TYPE_CHECKING

# The public names. Each is imported when it is first used, so that `envrig --help` and workers start quickly.
if TYPE_CHECKING:
    from envrig.agents.learner import Learner as Learner
    from envrig.api.auditing import audit as audit
    from envrig.api.auditing import audit_async as audit_async
    from envrig.api.authoring import author as author
    from envrig.api.authoring import author_async as author_async
    from envrig.api.check import check as check
    from envrig.api.check import play as play
    from envrig.api.comparing import compare as compare
    from envrig.api.comparing_result import Comparison as Comparison
    from envrig.api.curriculum import Curriculum as Curriculum
    from envrig.api.diagnosing import Diagnosis as Diagnosis
    from envrig.api.diagnosing import diagnose as diagnose
    from envrig.api.diagnosing import diagnose_async as diagnose_async
    from envrig.api.duelling import duel as duel
    from envrig.api.duelling import duel_async as duel_async
    from envrig.api.evaluate import evaluate as evaluate
    from envrig.api.evaluate import evaluate_async as evaluate_async
    from envrig.api.evolving import evolve as evolve
    from envrig.api.evolving import evolve_async as evolve_async
    from envrig.api.evolving_result import EvolveResult as EvolveResult
    from envrig.api.export import export_episodes as export_episodes
    from envrig.api.import_envharness import import_envharness as import_envharness
    from envrig.api.report import write_report as write_report
    from envrig.api.rig_result import RiggedTask as RiggedTask
    from envrig.api.rig_result import RigResult as RigResult
    from envrig.api.rigging import rig as rig
    from envrig.api.rigging import rig_async as rig_async
    from envrig.api.serve import serve as serve
    from envrig.api.serve import serve_async as serve_async
    from envrig.api.serve import to_gym as to_gym
    from envrig.api.skills import induce_skills as induce_skills
    from envrig.api.skills import induce_skills_async as induce_skills_async
    from envrig.certify import Check as Check
    from envrig.certify import Fault as Fault
    from envrig.core.env import Env as Env
    from envrig.core.episode import Episode as Episode
    from envrig.core.episode import Step as Step
    from envrig.core.episode import Stop as Stop
    from envrig.core.errors import EnvrigError as EnvrigError
    from envrig.core.errors import EpisodeError as EpisodeError
    from envrig.core.errors import InputError as InputError
    from envrig.core.errors import RunStopped as RunStopped
    from envrig.core.session import Agent as Agent
    from envrig.core.session import Session as Session
    from envrig.core.types import Action as Action
    from envrig.core.types import Observation as Observation
    from envrig.core.types import Tokens as Tokens
    from envrig.core.types import Tool as Tool
    from envrig.core.types import Verdict as Verdict
    from envrig.design.brief import Brief as Brief
    from envrig.design.brief import Designer as Designer
    from envrig.design.brief import Draft as Draft
    from envrig.diagnosis import Cause as Cause
    from envrig.diagnosis import Detection as Detection
    from envrig.diagnosis import Detector as Detector
    from envrig.diagnosis import Evidence as Evidence
    from envrig.diagnosis import Finding as Finding
    from envrig.diagnosis import Trace as Trace
    from envrig.duels.audit import Audit as Audit
    from envrig.duels.output import AuthoringResult as AuthoringResult
    from envrig.duels.output import WrittenEnvironment as WrittenEnvironment
    from envrig.duels.result import DuelResult as DuelResult
    from envrig.envs.typed_tools import ToolEnv as ToolEnv
    from envrig.envs.typed_tools import tool as tool
    from envrig.harness.chain import Chain as Chain
    from envrig.harness.contract import Contract as Contract
    from envrig.harness.file import load_harness as load_harness
    from envrig.harness.file import save_harness as save_harness
    from envrig.harness.kit import KitContract as KitContract
    from envrig.harness.kit import register_kit as register_kit
    from envrig.harness.rules import Block as Block
    from envrig.harness.rules import End as End
    from envrig.harness.spec import ChainSpec as ChainSpec
    from envrig.harness.spec import Component as Component
    from envrig.harness.spec import ContractSpec as ContractSpec
    from envrig.harness.spec import Harness as Harness
    from envrig.harness.spec import Leg as Leg
    from envrig.harness.spec import StageSpec as StageSpec
    from envrig.harness.spec import Tied as Tied
    from envrig.harness.stage import Stage as Stage
    from envrig.interop.envharness_import import ImportResult as ImportResult
    from envrig.interop.export import ExportResult as ExportResult
    from envrig.models.chat import Call as Call
    from envrig.models.chat import ContextFull as ContextFull
    from envrig.models.chat import Model as Model
    from envrig.models.chat import Reply as Reply
    from envrig.runtime.conformance import check_env as check_env
    from envrig.runtime.error_ranges import ErrorRange as ErrorRange
    from envrig.runtime.eval_result import EvalResult as EvalResult
    from envrig.runtime.eval_result import TaskResult as TaskResult
    from envrig.runtime.ledger import Spending as Spending
    from envrig.runtime.template_result import TemplateResult as TemplateResult
    from envrig.train.skills.from_episodes import SkillsResult as SkillsResult
    from envrig.train.skills.from_episodes import WrittenSkill as WrittenSkill
    from envrig.train.trainer import Trainer as Trainer
else:
    import re
    from importlib import import_module

    _LINES = re.findall(
        r"^    from (envrig\S*) import \w+ as (\w+)", __spec__.loader.get_source(__name__), re.MULTILINE
    )
    _MODULES = {name: module for module, name in _LINES}
    __all__ = sorted(_MODULES)

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module 'envrig' has no attribute {name!r}")
        return getattr(import_module(_MODULES[name]), name)

    def __dir__() -> list[str]:
        return __all__
