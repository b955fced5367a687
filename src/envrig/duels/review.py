"""The checks that need English: do the tests accept what the goal asks for, and nothing else?

A model proposes episodes, and each is replayed for the tests' verdict. A separate request, which shows neither the
code, the proposal's idea nor that verdict, asks whether the replay meets the goal. A finding is a disagreement.
"""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from envrig.core.errors import EpisodeError
from envrig.core.threads import run_in_thread
from envrig.core.types import Action
from envrig.duels import prompting
from envrig.duels.audit import Audit, Finding
from envrig.duels.audit.findings import with_replay
from envrig.duels.audit.runner import Crashed, ProbeRunner, Run, TooSlow, changed
from envrig.duels.audit.solution import Solution
from envrig.duels.replies import judgement_in
from envrig.envs.authored import Program
from envrig.envs.authored.program import SUBMIT
from envrig.envs.authored.world import Call
from envrig.models.chat import ContextFull
from envrig.runtime.recorded_model import RecordedModel

_MOST_EPISODES = 4
_SEED = 0


def _object(**properties: object) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


_TEXT = {"type": "string"}
_CALLS = {"type": "array", "items": _object(tool=_TEXT, arguments=_TEXT)}
_PROPOSALS = _object(episodes={"type": "array", "items": _object(idea=_TEXT, calls=_CALLS)})
_VERDICT = _object(reason=_TEXT, success={"type": "boolean"})


class _Unreliable(Exception):
    """The model's replies cannot support a finding."""


async def reviewed(audit: Audit, model: RecordedModel) -> Audit:
    """The audit with the model's findings. A file that is refused already costs no call."""
    if not audit.ok or audit.program is None:
        return audit
    try:
        review = await run_in_thread(False, _Review, audit.program, model)
        return replace(audit, faults=await review.findings())
    except (_Unreliable, TooSlow, ContextFull) as error:
        why = str(error) if isinstance(error, _Unreliable) else "The file is too slow, or too long for its context."
        warning = Finding("partly_audited", f"The review by {model.name} has no result. {why}")
        return replace(audit, warnings=(*audit.warnings, warning))
    except EpisodeError as error:
        return replace(
            audit, faults=(Finding("audit_failed", f"The review met an error, and can be repeated: {error}"),)
        )


class _Review:
    def __init__(self, program: Program, model: RecordedModel) -> None:
        self._program, self._model = program, model
        runner = ProbeRunner(program)
        runner.solved.append(runner.solve(_SEED)[0])
        self._solution = solution = Solution(runner)
        self._solved = solution.runs[_SEED]
        self._start, self._end = (solution.end_state(_SEED, actions) for actions in ([], self._solved.actions))
        self._facts = solution.replies(_SEED, [step.action for step in solution.reads[_SEED]])

    async def findings(self) -> tuple[Finding, ...]:
        reply = await self._model.ask(prompting.proposals(self._program, self._solved.calls, self._start), _PROPOSALS)
        episodes = await run_in_thread(False, lambda: list(self._replayed(reply)))
        found: dict[str, Finding] = {}
        for run, state in episodes:
            if (finding := await self._disagreement(run, state)) is not None:
                found.setdefault(finding.kind, finding)
        if found and not await self._meets_goal(self._solved.calls, self._end):
            raise _Unreliable("It does not accept the author's own solution, so either that or the model is wrong.")
        if found and await self._meets_goal((), self._start) is not False:
            raise _Unreliable("It does not refuse an episode that does nothing.")
        return tuple(found.values())

    def _replayed(self, reply: str) -> Iterator[tuple[Run, dict[str, str]]]:
        """The proposals that can be played, and that end otherwise than the solution and than doing nothing."""
        for actions in _episodes_in(reply)[:_MOST_EPISODES]:
            with suppress(Crashed):
                run = self._solution.play(_SEED, actions)
                if run and (state := self._solution.end_state(_SEED, actions)) not in (self._start, self._end):
                    yield run, state

    async def _disagreement(self, run: Run, state: dict[str, str]) -> Finding | None:
        meets, name = await self._meets_goal(run.calls, state), self._model.name
        if meets is False and not run.failed:
            message = f"These calls pass every test, but {name} finds that they do not meet GOAL. Test the whole goal."
            return with_replay("lax_tests", message, _SEED, run.calls)
        if not (meets and run.failed):
            return None
        message = f"These calls fail {next(iter(run.failed))}, but {name} finds that they meet GOAL"
        if self._program.hint and await self._meets_goal(run.calls, state, hinted=True) is False:
            return with_replay(
                "hidden_rule", f"{message} and break a rule of HINT. State it in GOAL.", _SEED, run.calls
            )
        return with_replay("strict_tests", f"{message}. Accept them, or narrow GOAL.", _SEED, run.calls)

    async def _meets_goal(self, calls: tuple[Call, ...], state: dict[str, str], hinted: bool = False) -> bool | None:
        changes = [(p, self._start.get(p, "nothing"), state.get(p, "nothing")) for p in changed(self._start, state)]
        reply = await self._model.ask(
            prompting.goal_check(self._program, hinted, self._facts, calls, changes), _VERDICT
        )
        return {"won": True, "lost": False}.get(judgement_in(reply))


def _episodes_in(reply: str) -> list[list[Action]]:
    """The JSON may have words or a code fence around it. An episode with a malformed call is left out."""
    for start in list(re.finditer(r'\{\s*"episodes"', reply))[::-1][:5]:
        with suppress(ValueError, RecursionError):
            match json.JSONDecoder().raw_decode(reply, start.start())[0]:
                case {"episodes": list(episodes)}:
                    return [actions for episode in episodes if (actions := _actions_in(episode))]
    raise _Unreliable("Its reply holds no list of episodes.")


def _actions_in(episode: Any) -> list[Action]:
    try:
        given = [(str(call["tool"]), call.get("arguments") or {}) for call in episode["calls"]]
        actions = [Action(tool, dict(json.loads(args) if isinstance(args, str) else args)) for tool, args in given]
    except (LookupError, TypeError, ValueError, RecursionError):
        return []
    return [action for action in actions if action.tool != SUBMIT.tool]
