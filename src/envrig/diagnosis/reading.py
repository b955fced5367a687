"""A model's reading of the episodes. A claim is kept only if its cited steps say what the model quotes."""

import json
from collections.abc import Iterator, Mapping, Sequence
from importlib.resources import files
from itertools import zip_longest
from string import Template
from typing import Any, NamedTuple

from pydantic import BaseModel, ValidationError

from envrig.core.episode import SERVER_SLIPS, Episode
from envrig.core.types import Tokens
from envrig.diagnosis.finding import WEAKNESSES, Evidence, Finding
from envrig.diagnosis.profile import Rule
from envrig.diagnosis.words import clip
from envrig.models.chat import ContextFull, Model
from envrig.models.reading import unfenced

_CHARACTERS = 14_000
_MOST_EPISODES = 6
_MOST_FINDINGS = 3
_SHORTEST_QUOTE = 4


class _Citation(BaseModel):
    episode: str
    step: int
    quote: str


class _Claim(BaseModel):
    citations: list[Any]
    summary: str
    weakness: str
    action: str | None = None
    first: str | None = None


class _Reply(BaseModel):
    findings: list[Any]


class Reading(NamedTuple):
    """What a model made of the episodes."""

    findings: list[Finding]
    """Claims of built-in weaknesses. Their counts are of the checked citations, and they are the cause of no loss."""
    rules: list[Rule]
    """Weaknesses that it named itself, as rules that can be checked on every episode. They are still untested."""
    seen: list[str]
    """The episodes that it was shown."""
    tokens: list[Tokens]


async def read_with_model(
    model: Model, episodes: Mapping[str, Episode], findings: Sequence[Finding], focus: str | None = None
) -> Reading:
    """Make one call that shows the model a sample of the episodes. A reply that cannot be read gives nothing."""
    sample = _sample(episodes, findings)
    if not sample:
        return Reading([], [], [], [])
    names = "\n".join(f"  - {name}: {meaning}" for name, meaning in WEAKNESSES.items())
    system = Template(files(__package__).joinpath("reading.md").read_text(encoding="utf-8"))
    rules = {"role": "system", "content": system.substitute(most=_MOST_FINDINGS, weaknesses=names)}

    async def ask(characters: int) -> Reading:
        data = {
            "episodes": [_shown(alias, episodes[name], characters // len(sample)) for alias, name in sample.items()],
            "already_found": [clip(finding.summary, 240) for finding in findings[:4]],
        } | ({"focus": clip(focus, 300)} if focus else {})
        messages = [rules, {"role": "user", "content": json.dumps(data, ensure_ascii=False)}]
        reply = await model.complete(messages, schema=_schema(list(sample)))
        claims = list(_checked(reply.text, sample, episodes))[:_MOST_FINDINGS]
        found, named = [c for c in claims if isinstance(c, Finding)], [c for c in claims if isinstance(c, Rule)]
        return Reading(found, named, list(sample.values()), [reply.tokens])

    try:
        return await ask(_CHARACTERS)
    except ContextFull:
        return await ask(_CHARACTERS // 4)


def _sample(episodes: Mapping[str, Episode], findings: Sequence[Finding]) -> dict[str, str]:
    """Short names for the episodes to show: losses first, from each finding in turn, and a win to compare them to."""
    cited = [e.episode for row in zip_longest(*(finding.evidence for finding in findings)) for e in row if e]
    usable = [name for name in dict.fromkeys([*cited, *episodes]) if name in episodes]
    usable = [name for name in usable if episodes[name].error is None and episodes[name].steps]
    usable = [name for name in usable if not episodes[name].stop.declined]
    wins, others = [n for n in usable if episodes[n].won], [n for n in usable if not episodes[n].won]
    others = others[: _MOST_EPISODES - bool(wins)]
    tasks = {episodes[name].task for name in others}
    wins.sort(key=lambda name: episodes[name].task not in tasks)
    return {f"E{number}": name for number, name in enumerate([*others, *wins][:_MOST_EPISODES], 1)}


def _shown(alias: str, episode: Episode, characters: int) -> dict[str, Any]:
    """The episode in about that many characters. The middle of a long one is left out."""
    width = max(50, min(300, characters // (2 * len(episode.steps))))
    rows = [
        [number, clip(str(step.action or "(no action)"), width), clip(step.shown.text, width)]
        for number, step in enumerate(episode.steps, 1)
        if step.slip not in SERVER_SLIPS
    ]
    from_both_ends = sorted(range(len(rows)), key=lambda index: min(index, len(rows) - 1 - index))
    kept = []
    for index in from_both_ends:
        if (characters := characters - len(json.dumps(rows[index], ensure_ascii=False))) < 0:
            break
        kept.append(index)
    outcome = "unknown" if episode.verdict is None else "won" if episode.won else "lost"
    steps = [rows[index] for index in sorted(kept)]
    return {"id": alias, "goal": clip(episode.goal, 300), "outcome": outcome, "stop": episode.stop, "steps": steps}


def _schema(aliases: list[str]) -> dict[str, Any]:
    def record(**properties: object) -> dict[str, Any]:
        return {"type": "object", "properties": properties, "required": [*properties], "additionalProperties": False}

    text = {"type": "string"}
    citation = record(episode=text | {"enum": aliases}, step={"type": "integer"}, quote=text)
    citations = {"type": "array", "items": citation, "minItems": 1, "maxItems": 3}
    claim = record(citations=citations, summary=text, weakness=text, action=text, first=text)
    return record(findings={"type": "array", "items": claim, "maxItems": _MOST_FINDINGS})


def _checked(reply: str, sample: Mapping[str, str], episodes: Mapping[str, Episode]) -> Iterator[Finding | Rule]:
    try:
        claims = _Reply.model_validate_json(unfenced(reply)).findings
    except ValidationError:
        return
    for written in claims:
        try:
            claim = _Claim.model_validate(written)
        except ValidationError:
            continue
        cited = (_evidence(citation, sample, episodes) for citation in claim.citations)
        evidence = tuple(dict.fromkeys(filter(None, cited)))
        if evidence and claim.weakness in WEAKNESSES:
            shown_in = len({item.episode for item in evidence})
            yield Finding(claim.weakness, clip(claim.summary, 300), shown_in, len(evidence), evidence, source="model")
        elif evidence and claim.action and (rule := _rule(claim)):
            yield rule


def _rule(claim: _Claim) -> Rule | None:
    given = {"name": claim.weakness, "text": clip(claim.summary, 200), "action": claim.action}
    try:
        return Rule.model_validate(given | ({"first": claim.first} if claim.first else {"never": True}))
    except ValidationError:
        return None


def _evidence(written: object, sample: Mapping[str, str], episodes: Mapping[str, Episode]) -> Evidence | None:
    try:
        citation = _Citation.model_validate(written)
    except ValidationError:
        return None
    name = sample.get(citation.episode)
    if name is None or not 1 <= citation.step <= len(episodes[name].steps):
        return None
    step = episodes[name].steps[citation.step - 1]
    action, quote = str(step.action or "(no action)"), _plain(citation.quote).strip("…. ")
    said = len(quote) >= _SHORTEST_QUOTE and (quote in _plain(action) or quote in _plain(step.shown.text))
    if step.slip in SERVER_SLIPS or not (said or quote == _plain(action)):
        return None
    return Evidence(name, episodes[name].task, citation.step, f"{clip(action, 120)} -> {clip(step.shown.text, 120)}")


def _plain(text: str) -> str:
    return " ".join(text.casefold().split())
