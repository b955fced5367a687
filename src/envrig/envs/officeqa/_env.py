"""The environment: three tools that look at the documents, and one that answers."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from envrig.core.args import arg, env_arg
from envrig.core.errors import EpisodeError, InputError
from envrig.core.types import Action, Observation, Verdict
from envrig.envs._splits import divided
from envrig.envs.officeqa._documents import Documents
from envrig.envs.officeqa._questions import UPSTREAM, Question, read_questions
from envrig.envs.officeqa._scorer import LONGEST, is_correct, spellings
from envrig.envs.typed_tools import ToolEnv, tool

_TRAIN_SHARE = 0.3  # of the 246 published questions, this leaves 172 to test on, as many as EnvHarness holds out
_MOST_CHARACTERS = 12_000
_MOST_NAMES = 200
_MOST_MATCHES = 50

_Short = Annotated[str, Field(max_length=500)]


@dataclass(frozen=True, slots=True)
class _Progress:
    question: Question
    read: tuple[str, ...] = ()
    searches: int = 0
    answer: str | None = None


class OfficeQA(ToolEnv):
    """`where` is the CSV of questions and `docs` the folder of documents. `sources` names a question's documents."""

    max_steps = 30
    secret_solution = True
    local_options = ("docs",)
    about = (
        "The agent answers one question from a folder of long text documents, mostly tables. glob lists them, grep "
        "searches them and read shows numbered lines; none of these changes anything. answer ends the episode, which "
        "is won if the value is right. The right value is secret, and no hint or Stage may give it. Agents go wrong "
        "by answering from a search result without its table's headings, or from the wrong year, column or unit."
    )
    _now: _Progress

    def __init__(
        self,
        where: str | PathLike[str] | None = None,
        docs: str | PathLike[str] | None = None,
        tolerance: float = 0.0,
        sources: bool = False,
    ) -> None:
        if where is None:
            raise InputError(
                f"Write {arg('env', 'officeqa:CSV')} {env_arg('docs', 'DIR')}. Request the questions and documents at "
                f"{UPSTREAM}."
            )
        if type(tolerance) not in (int, float) or not 0 <= tolerance <= 1:
            raise InputError(f"{env_arg('tolerance', tolerance)}: give a share from 0 to 1, such as 0.01 for 1%.")
        if not isinstance(sources, bool):
            raise InputError(f"{env_arg('sources', sources)}: give true or false.")
        self._file, self._tolerance, self._name_sources = Path(where).expanduser(), tolerance, sources
        self._questions = read_questions(self._file)
        if not docs:
            raise InputError(
                f"officeqa needs {env_arg('docs', 'DIR')}, a folder with the transformed bulletins of {UPSTREAM}."
            )
        self._documents = Documents(Path(str(docs)).expanduser(), self._file)
        self._splits = divided([question.uid for question in self._questions.values()], _TRAIN_SHARE)
        for level in ("easy", "hard"):
            if uids := [question.uid for question in self._questions.values() if question.difficulty == level]:
                self._splits[level] = uids
        self.splits = tuple(self._splits)
        self.held_out = ("test",) if "test" in self.splits else ()

    def tasks(self, split: str) -> list[str]:
        if split not in self._splits:
            raise InputError(f"{self._file} has no split {split!r}. Choose from {', '.join(self.splits)}.")
        return list(self._splits[split])

    def reset(self, task: str, seed: int) -> Observation:
        if (question := self._questions.get(task.strip().lower())) is None:
            raise InputError(f"{self._file} has no question with the uid {task!r:.80}. One is {self.tasks('all')[0]}.")
        sources = {cited: self._documents.source(cited) for cited in question.sources}
        if missing := [cited for cited, name in sources.items() if name is None]:
            raise EpisodeError(
                f"{self._file}, line {question.line}: {question.uid} needs {', '.join(missing):.200}, which the folder "
                f"of {env_arg('docs')} lacks. Get the transformed bulletins at {UPSTREAM}."
            )
        self._now = _Progress(question)
        names = self._documents.names
        text = f"There are {len(names):,} documents, from {names[0]} to {names[-1]}."
        if self._name_sources and sources:
            text += f" The answer comes from {', '.join(filter(None, sources.values()))}."
        return Observation(text, goal=f"Answer this question from the documents.\n\n{question.text}")

    @tool
    def glob(self, pattern: _Short) -> Observation:
        """List the documents whose names match a pattern, such as *1953*."""
        names = self._documents.matching(pattern)
        shown = _fitting(names[:_MOST_NAMES])
        if left := len(names) - len(shown):
            shown.append(f"[{left:,} more. Narrow the pattern.]")
        return Observation("\n".join(shown) or "No document matches.")

    @tool
    def read(
        self, path: _Short, start: Annotated[int, Field(ge=0)] = 1, limit: Annotated[int, Field(ge=1)] = 60
    ) -> Observation:
        """Show `limit` lines of a document, from line `start`. Lines count from 1."""
        names = self._documents.matching(path)
        if len(names) != 1:
            return Observation(f"{path!r} is not the name of a document. List them with glob.", refused=True)
        lines, start = self._documents.lines(names[0]), max(start, 1)
        if start > len(lines):
            return Observation(f"{names[0]} has only {len(lines)} lines.", refused=True)
        shown = _fitting(f"{n}: {line}" for n, line in enumerate(lines[start - 1 : start - 1 + limit], start))
        self._now = replace(self._now, read=tuple(dict.fromkeys([*self._now.read, names[0]])))
        return Observation("\n".join([f"{names[0]}, lines {start}-{start + len(shown) - 1} of {len(lines)}", *shown]))

    @tool
    def grep(self, pattern: _Short, path: _Short = "*") -> Observation:
        """Find the lines that match a regular expression, in any letter case. `path` is a document or a glob."""
        if not (names := self._documents.matching(path)):
            return Observation(f"No document matches {path!r}. List them with glob.", refused=True)
        try:
            found = list(islice(self._documents.search(pattern, names), _MOST_MATCHES + 1))
        except ValueError as error:
            advice = "Put \\ before a literal ( ) [ * + or ?. There is no look-around and no back-reference."
            return Observation(f"The pattern cannot be used: {error}. {advice}", refused=True)
        self._now = replace(self._now, searches=self._now.searches + 1)
        shown = _fitting(found[:_MOST_MATCHES])
        if len(shown) < len(found):
            shown.append("[There are more matches. Narrow the pattern or the path.]")
        return Observation("\n".join(shown) or "No line matches.")

    @tool
    def answer(
        self, text: Annotated[str, Field(description=f"One line of at most {LONGEST} characters.")]
    ) -> Observation:
        """Give the final answer and end the task: the value alone, in the unit and form that the question asks for."""
        self._now = replace(self._now, answer=text)
        return Observation("Your answer is recorded.", done=True)

    def evaluate(self) -> Verdict:
        right = is_correct(self._now.question.answer, self._now.answer or "", self._tolerance)
        return Verdict(right, float(right))

    def state(self) -> dict[str, Any]:
        return {"read": list(self._now.read), "searches": self._now.searches, "answered": self._now.answer is not None}

    def solution(self) -> list[Action] | None:
        """The first action wins. The others are never played: listing them makes those spellings secret too."""
        if self._now.answer is not None:
            return None
        return [Action("answer", {"text": text}) for text in spellings(self._now.question.answer)] or None

    def snapshot(self) -> _Progress:
        return self._now

    def restore(self, snapshot: _Progress) -> None:
        self._now = snapshot


def _fitting(lines: Iterable[str]) -> list[str]:
    """The first lines that fit one observation. Only a line that is too long by itself is cut."""
    kept: list[str] = []
    room = _MOST_CHARACTERS
    for line in lines:
        if (room := room - len(line) - 1) < 0:
            return kept or [f"{line[:_MOST_CHARACTERS]}…"]
        kept.append(line)
    return kept
