"""How one of a tournament's episodes is set up."""

from base64 import b64decode, b64encode
from dataclasses import dataclass
from functools import lru_cache
from random import Random

from envrig.core.errors import ContractError, EpisodeError
from envrig.core.session import Agent, Session
from envrig.duels.record import Draft
from envrig.envs.authored import Authored, Program
from envrig.envs.authored.engines import Engine
from envrig.envs.authored.faults import ProgramError
from envrig.harness.spec import Harness

_program = lru_cache(maxsize=64)(Program.of)
_NO_FILE = Program("none", "", "service", "", "", 1, (), (), frozenset())
"""For a run that asks what its environment declares. No one list of tools holds for all of its episodes."""


class Contest(Authored):
    """Takes its file from the harness's options, since files are written while the run goes on.

    No `--env` names it: a harness file that could bring its own tests would put the verifier within reach.
    """

    def __init__(self, name: str = "", code: str = "", hint: bool = False, engine: Engine = "monty") -> None:
        super().__init__([_program(b64decode(code).decode(), name, engine) if code else _NO_FILE], hint=hint)

    def _end_lease(self) -> None:
        self.close()  # or every file that is finished would keep its sandboxes, here and in each worker
        super()._end_lease()

    def _redacted(self, part: str, error: ProgramError) -> EpisodeError:
        # Like a broken contract, a broken entry says nothing of the next one, and must not stop the run.
        return ContractError(str(super()._redacted(part, error)))


def contest(name: str, draft: Draft, seed: int, hinted: bool) -> Harness:
    # Encoded, because an option that holds an address is refused, and a simulated service is full of them.
    options = {"name": name, "code": b64encode(draft.source.encode()).decode(), "hint": hinted}
    if draft.engine != "monty":  # the options are part of an episode's id, and stored ones name no engine
        options["engine"] = draft.engine
    return Harness(env=Contest.__name__, task=f"{name}/{seed}", options=options)


@dataclass(frozen=True, slots=True)
class Paired:
    """An agent whose own seed is fixed, so that two episodes differ by the hint alone."""

    agent: Agent
    seed: int

    async def __call__(self, session: Session) -> None:
        session.seed, session.random = self.seed, Random(self.seed)
        await self.agent(session)
