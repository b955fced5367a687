"""The environment: a user with a fixed list of requests, and the tools of the task."""

from os import PathLike
from pathlib import Path
from typing import Any

from envrig.core.env import Env
from envrig.core.errors import InputError
from envrig.core.types import Action, Observation, Verdict
from envrig.envs.bfcl._backend import Backend
from envrig.envs.bfcl._package import find_package
from envrig.envs.bfcl._play import Play
from envrig.envs.bfcl._tasks import CATEGORIES, read_dataset
from envrig.envs.bfcl._tools import REPLY


class Bfcl(Env):
    """BFCL's multi-turn tasks. `where` is a folder with the unpacked `bfcl-eval` wheel, if that is not installed."""

    max_steps = 60
    self_contained = tools_by_task = True
    runs_in = "inline"
    splits = ("train", "test", "all", *CATEGORIES)
    held_out = ("test",)
    judges_reads = True
    reply_tool = REPLY.name
    instructions = (
        "Carry out the user's requests with the tools, one request at a time. When a request is done, reply to the "
        "user. If it needs a tool that you lack or a value that you cannot find out, say so and do not guess. More "
        "requests may follow any reply, so leave it to the user to end the conversation."
    )
    about = (
        "A user makes several requests, one at a time. The agent carries each out with tools (files, vehicle, trading, "
        "travel, messages, tickets, posts, math) and then calls reply, whose answer is the next request. The words of "
        "a reply are not judged. After each request the state must equal that of the ground truth, and the ground "
        "truth's results must be among the agent's; a request that was failed cannot be made up for later. Extra "
        "reads do no harm, and a wrong or extra write usually loses. Most results are JSON."
    )
    _play: Play

    def __init__(self, where: str | PathLike[str] | None = None) -> None:
        self._dataset = read_dataset(find_package(None if where is None else Path(where).expanduser()))
        self.tools = self._dataset.tools

    def tasks(self, split: str) -> list[str]:
        if split not in self._dataset.splits:
            raise InputError(f"bfcl has no split {split!r}. Choose from {', '.join(self.splits)}.")
        return list(self._dataset.splits[split])

    def reset(self, task: str, seed: int) -> Observation:
        if (found := self._dataset.tasks.get(task.strip().lower())) is None:
            raise InputError(f"bfcl has no task {task!r:.80}. One is {self.tasks('all')[0]}.")
        self._play = Play(found, Backend.from_bytes(found.start))
        self.tools = self._play.turn.tools
        return Observation("The user is waiting.", goal=self._play.turn.message)

    def step(self, action: Action) -> Observation:
        if not any(tool.name == action.tool for tool in self.tools):  # or any attribute of BFCL's objects would do
            return Observation(f"There is no tool {action.tool!r:.80}.", refused=True)
        answer = self._play.step(action)
        self.tools = self._play.turn.tools
        return answer

    def evaluate(self) -> Verdict:
        won = self._play.won()
        return Verdict(won, float(won))

    def state(self) -> dict[str, Any]:
        play = self._play
        return {
            "turn": play.number + 1,
            "calls": play.calls,
            "folder": list(play.backend.folder()),
        } | play.backend.state()

    def solution(self) -> list[Action] | None:
        return self._play.solution()

    def snapshot(self) -> Play:
        return self._play.copy()

    def restore(self, snapshot: Play) -> None:
        self._play = snapshot.copy()
        self.tools = self._play.turn.tools

    def _end_lease(self) -> None:
        self.tools = self._dataset.tools  # whoever reads them without a reset must not get the last task's
