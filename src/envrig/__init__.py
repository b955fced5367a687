"""Reshape frozen agent environments around an agent's weaknesses, and prove the result solvable."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from envrig.agents.learner import Learner
    from envrig.api.auditing import audit
    from envrig.api.authoring import author, author_async
    from envrig.api.checking import check, play
    from envrig.api.diagnosing import diagnose, diagnose_async
    from envrig.api.duelling import duel, duel_async
    from envrig.api.evaluating import evaluate, evaluate_async
    from envrig.api.evolving import evolve, evolve_async
    from envrig.api.exporting import export_episodes
    from envrig.api.importing import import_envharness
    from envrig.api.inducing import induce_skills, induce_skills_async
    from envrig.api.reporting import write_report
    from envrig.api.rigging import rig, rig_async
    from envrig.api.serving import serve, serve_async, to_gym
    from envrig.core.env import Env
    from envrig.core.errors import EnvrigError, InputError, RunStopped
    from envrig.core.session import Session
    from envrig.core.types import Action, Observation, Tool, Verdict
    from envrig.envs.typed_tools import ToolEnv, tool
    from envrig.harness.chain import Chain
    from envrig.harness.contract import Contract
    from envrig.harness.file import load_harness, save_harness
    from envrig.harness.spec import Harness
    from envrig.harness.stage import Stage
    from envrig.runtime.conformance import check_env

# Names are imported when first used, which keeps `envrig --help` and worker processes quick to start.
_HOMES = {
    "agents.learner": ("Learner",),
    "api.auditing": ("audit",),
    "api.authoring": ("author", "author_async"),
    "api.checking": ("check", "play"),
    "api.diagnosing": ("diagnose", "diagnose_async"),
    "api.duelling": ("duel", "duel_async"),
    "api.evaluating": ("evaluate", "evaluate_async"),
    "api.evolving": ("evolve", "evolve_async"),
    "api.exporting": ("export_episodes",),
    "api.importing": ("import_envharness",),
    "api.inducing": ("induce_skills", "induce_skills_async"),
    "api.reporting": ("write_report",),
    "api.rigging": ("rig", "rig_async"),
    "api.serving": ("serve", "serve_async", "to_gym"),
    "runtime.conformance": ("check_env",),
    "core.env": ("Env",),
    "core.errors": ("EnvrigError", "InputError", "RunStopped"),
    "core.types": ("Action", "Observation", "Tool", "Verdict"),
    "core.session": ("Session",),
    "envs.typed_tools": ("ToolEnv", "tool"),
    "harness.chain": ("Chain",),
    "harness.contract": ("Contract",),
    "harness.file": ("load_harness", "save_harness"),
    "harness.spec": ("Harness",),
    "harness.stage": ("Stage",),
}

__all__ = [
    "Action",
    "Chain",
    "Contract",
    "Env",
    "EnvrigError",
    "Harness",
    "InputError",
    "Learner",
    "Observation",
    "RunStopped",
    "Session",
    "Stage",
    "Tool",
    "ToolEnv",
    "Verdict",
    "audit",
    "author",
    "author_async",
    "check",
    "check_env",
    "diagnose",
    "diagnose_async",
    "duel",
    "duel_async",
    "evaluate",
    "evaluate_async",
    "evolve",
    "evolve_async",
    "export_episodes",
    "import_envharness",
    "induce_skills",
    "induce_skills_async",
    "load_harness",
    "play",
    "rig",
    "rig_async",
    "save_harness",
    "serve",
    "serve_async",
    "to_gym",
    "tool",
    "write_report",
]


def __dir__() -> list[str]:
    return __all__


if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        for home, names in _HOMES.items():
            if name in names:
                return getattr(import_module(f"envrig.{home}"), name)
        raise AttributeError(f"module 'envrig' has no attribute {name!r}")
