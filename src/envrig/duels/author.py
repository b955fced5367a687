"""A model as author: it writes an environment, repairs it, revises it once, and judges episodes."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Literal

from envrig.core.episode import Episode
from envrig.core.errors import EpisodeError
from envrig.core.threads import run_in_thread
from envrig.duels import prompting
from envrig.duels.audit import Finding, audit_source
from envrig.duels.prompting import Brief
from envrig.duels.record import Draft, Entry, Play, StoredFinding
from envrig.duels.replies import file_in, judgement_in
from envrig.duels.review import reviewed
from envrig.duels.tally import Tally
from envrig.envs.authored.engines import default_engine
from envrig.models.chat import ContextFull, Model
from envrig.models.lookup import describe_cap
from envrig.runtime.recorded_model import RecordedModel
from envrig.runtime.runner import Runner

_FREE_REWRITES = 2
_COPIED = 0.9
"""The share of a file's lines that may stand in the prompt's example."""
_VERDICT = {
    "type": "object",
    "properties": {"success": {"type": "boolean"}},
    "required": ["success"],
    "additionalProperties": False,
}
_NO_CODE = StoredFinding("invalid", "The reply holds no file. Write it in one ```python block.")
_CUT_OFF = StoredFinding("invalid", "The reply was cut off before its code block ended. Write a shorter file.")
_COPY = StoredFinding("copied", "The file repeats the example. Write an environment of your own, on the topic.")
_NO_ROOM = StoredFinding("invalid", "The request for a countermove does not fit the author's context.")


class Author:
    """Writes and judges through recorded calls, so a resumed run asks the same questions and pays for none again."""

    def __init__(self, writer: Model, judge: Model, runner: Runner, reviewer: RecordedModel | None = None) -> None:
        self.name, self._reviewer = writer.name, reviewer
        self._writer = RecordedModel(writer, runner, "author", variant=self.name)
        self._judge = RecordedModel(judge, runner, "judge", variant=self.name)
        asked = [note for note in runner.store.notes("reply").values() if note.get("variant") == self.name]
        self._asked = {json.dumps(n["messages"][1:]): n["messages"] for n in asked if n["role"] == "author"}
        """Earlier requests without their system prompt, whose replies are kept even if that prompt has changed."""
        self._why_incomplete = {
            "cut_off": f"The reply was cut off at {describe_cap(writer)}. Think less, or write a shorter file.",
            "refusal": "The model refused to write the file.",
            "content_filter": "The provider's filter blocked the request or the reply.",
        }

    async def write(self, brief: Brief, rounds: int) -> Entry:
        """A first try and up to `rounds` repairs. An outage raises EpisodeError, and counts against nobody."""
        try:
            drafts = [await self._draft(brief, prompting.first_try(brief))]
        except ContextFull:
            raise EpisodeError(f"The brief does not fit the context of {self.name}. Give it a larger one.") from None
        while not (drafts[-1].ok or drafts[-1].unsupported) and len(drafts) <= rounds:
            try:
                drafts.append(await self._draft(brief, prompting.repair(brief, drafts[-1], len(drafts))))
            except ContextFull:
                break
        return Entry(self.name, brief.name, tuple(drafts))

    async def counter(self, brief: Brief, draft: Draft, tally: Tally, shown: Sequence[tuple[Play, Episode]]) -> Draft:
        for traces in (shown, shown[:1]):
            try:
                return await self._draft(brief, prompting.countermove(brief, draft, tally, traces))
            except ContextFull:
                continue
        return Draft("", (_NO_ROOM,))

    async def judge(self, draft: Draft, episode: Episode) -> Literal["won", "lost", "unreadable"]:
        for source in (draft.source, ""):
            try:
                return judgement_in(await self._judge.ask(prompting.judgement(source, episode), _VERDICT))
            except ContextFull:
                continue
        return "unreadable"

    async def _draft(self, brief: Brief, messages: prompting.Messages) -> Draft:
        """A file that needs Python which the engine lacks goes back to its author without using up a repair."""
        draft = await self._audited_reply(brief, messages)
        for _ in range(_FREE_REWRITES):
            if draft.unsupported:
                with suppress(ContextFull):
                    draft = await self._audited_reply(brief, prompting.rewrite(brief, draft))
        return draft

    async def _audited_reply(self, brief: Brief, messages: prompting.Messages) -> Draft:
        answer = await self._writer.answer(self._asked.get(json.dumps(messages[1:]), messages))
        source, cut_off = file_in(answer.text)
        if answer.incomplete and (cut_off or not source.strip()):
            return Draft(source, (StoredFinding(answer.incomplete, self._why_incomplete[answer.incomplete]),))
        if not source.strip():
            return Draft("", (_NO_CODE,))
        draft = await audited(source, brief.name, self._reviewer)
        copied = _copies(source, brief.example) or _copies(source, brief.bundled_example)
        faults = [_CUT_OFF] * (cut_off and not draft.ok) + [_COPY] * copied
        if brief.kind_binds and draft.kind not in (None, brief.kind):
            faults.append(
                StoredFinding("invalid", f'KIND is "{draft.kind}". Write an environment of the kind "{brief.kind}".')
            )
        return replace(draft, faults=(*faults, *draft.faults))


async def audited(source: str, name: str, reviewer: RecordedModel | None = None) -> Draft:
    """Raises EpisodeError if the audit itself failed, which counts against nobody and is tried again on resuming."""
    engine = default_engine()
    audit = await run_in_thread(False, audit_source, source, name, engine)
    if reviewer:
        audit = await reviewed(audit, reviewer)
    if failure := next((fault for fault in audit.faults if fault.kind == "audit_failed"), None):
        raise EpisodeError(f"{name} was not audited. {failure.message}")
    faults, warnings = (tuple(map(stored_finding, found)) for found in (audit.faults, audit.warnings))
    draft = Draft(source, faults, warnings, engine=engine)
    return replace(draft, kind=p.kind, goal=p.goal, hint=p.hint) if (p := audit.program) else draft


def stored_finding(finding: Finding) -> StoredFinding:
    replay = tuple((str(call.action), call.text) for call in finding.replay)
    return StoredFinding(finding.kind, finding.message, finding.seed, replay)


def _copies(source: str, example: str) -> bool:
    ours, theirs = ({line.strip() for line in text.splitlines()} - {""} for text in (source, example))
    return len(ours & theirs) >= _COPIED * max(len(ours), len(theirs))
