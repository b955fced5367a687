"""ALFWorld on TextWorld, the engine behind published results."""

import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from os import PathLike
from typing import Any

from envrig.core.args import env_arg
from envrig.core.errors import InputError
from envrig.core.types import Action, Observation, Verdict
from envrig.envs.alfworld._folder import NOTHING_HAPPENS, TASK_LEAD, Alfworld, GameFile
from envrig.envs.alfworld._rules import load
from envrig.envs.alfworld._solver import solve
from envrig.envs.alfworld._world import Room, World, as_state, build


class OfficialAlfworld(Alfworld):
    # TextWorld keeps parser state in globals and crashes in threads.
    runs_in = "process"

    def __init__(self, where: str | PathLike[str]) -> None:
        super().__init__(where)
        if missing := [name for name in ("textworld", "fast_downward", "alfworld") if not find_spec(name)]:
            raise InputError(
                f"{env_arg('engine', 'official')} needs {', '.join(missing)}. Run: pip install 'envrig[alfworld]' (it "
                "compiles for some minutes), or leave the option out."
            )
        self._engine: Any = None
        self._loaded: GameFile | None = None

    def reset(self, task: str, seed: int) -> Observation:
        file = self._file(task)
        with _own_argv():
            if file != self._loaded:
                self._load(file)
            seen = self._engine.reset()
        goal = seen.feedback.partition(TASK_LEAD)[2] or seen.feedback
        return Observation(seen.feedback, tuple(seen.admissible_commands), goal=goal)

    def step(self, action: Action) -> Observation:
        seen, _, done = self._engine.step(action.args["text"])
        refused = seen.feedback == NOTHING_HAPPENS
        return Observation(seen.feedback, tuple(seen.admissible_commands), refused, bool(done))

    def evaluate(self) -> Verdict:
        won = bool(self._engine.state["won"])
        return Verdict(won, float(won))

    def state(self) -> dict[str, Any]:
        return as_state(*self._now())

    def solution(self) -> list[str] | None:
        if self.evaluate().success:
            return []
        # The planner takes seconds, and its other plans would make a run's Stages depend on the engine.
        with suppress(InputError):
            if self._loaded and (commands := solve(load(self._loaded), self._now()[1])):
                return commands
        return list(self._engine._pddl_state.replan(self._engine._entity_infos)) or None

    def _now(self) -> tuple[Room, World]:
        facts = defaultdict(list)
        for fact in self._engine.state["_facts"]:
            facts[fact.name].append(tuple(variable.name for variable in fact.arguments))
        names = {id_: info.name for id_, info in sorted(self._engine._entity_infos.items())}
        return build(facts, names)

    def _load(self, file: GameFile) -> None:
        parts = file.playable()
        from alfworld.agents.utils.misc import Demangler
        from textworld.envs.pddl import PddlEnv

        # Each PddlEnv maps its own 34 MB copy of the planner, so one serves every game.
        self._engine = self._engine or PddlEnv()
        self._loaded = None
        try:
            self._engine.load(parts)
        except (Exception, SystemExit) as error:  # the PDDL translator exits on some bad input
            raise file.broken(f"TextWorld says {type(error).__name__}: {error!s:.300}") from None
        things = self._engine._entity_infos
        demangler = Demangler(game_infos=things)
        for id_, info in things.items():
            info.name = demangler.demangle_alfred_name(id_)
        self._loaded = file


@contextmanager
def _own_argv() -> Iterator[None]:
    """The PDDL translator overwrites `sys.argv`."""
    argv = sys.argv
    try:
        yield
    finally:
        sys.argv = argv
