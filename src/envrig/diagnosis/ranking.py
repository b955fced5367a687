"""Gathers the signs of all episodes into findings, the costliest first."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from types import MappingProxyType

from envrig.core.episode import Episode
from envrig.core.types import Action
from envrig.diagnosis.checks import Checks
from envrig.diagnosis.finding import WEAKNESSES, Evidence, Finding
from envrig.diagnosis.lore import Lore
from envrig.diagnosis.signs import Sign, signs_of
from envrig.diagnosis.summaries import describe
from envrig.diagnosis.traces import traces_of

NO_REFERENCES: Mapping[str, Sequence[Action]] = MappingProxyType({})
_MOST_EVIDENCE = 6


def diagnose(
    episodes: Mapping[str, Episode], references: Mapping[str, Sequence[Action]] = NO_REFERENCES
) -> list[Finding]:
    """The weaknesses that the episodes show, ranked by the losses and then by the steps that each costs.

    `episodes` is keyed by id. `references` maps a task to a short list of actions that wins it from its start; a task
    without one is held against its shortest win, and one without a win against the wins of tasks with similar goals.
    """
    lore = Lore(traces_of(episodes.items()), references)
    checks = Checks(lore)
    signs: defaultdict[str, list[Sign]] = defaultdict(list)
    causes: dict[str, Sign] = {}
    for trace in lore.traces:
        for sign in signs_of(trace, lore, checks):
            signs[sign.weakness].append(sign)
            if trace.lost and sign.blame > (causes[trace.id].blame if trace.id in causes else 0):
                causes[trace.id] = sign
    total = len({trace.id for trace in lore.traces})
    findings = [_finding(name, signs[name], causes, total) for name in WEAKNESSES if name in signs]
    return sorted(
        findings,
        key=lambda f: (-f.losses, f.weakness == "out_of_steps", -f.wasted_steps, f.weakness == "parting_point"),
    )


def _finding(weakness: str, signs: list[Sign], causes: Mapping[str, Sign], total: int) -> Finding:
    signs.sort(key=lambda sign: (causes.get(sign.trace.id) is not sign, -sign.wasted))
    losses = sum(causes.get(sign.trace.id) is sign for sign in signs)
    episodes = len({sign.trace.id for sign in signs})
    cases = Counter(map(_case, signs[:losses] or signs))
    commonest = cases.most_common(1)[0][0]
    signs.sort(key=lambda sign: _case(sign) != commonest)
    summary, action, first = describe(signs, f"{episodes} of {total} episode{'s' * (total != 1)}")
    return Finding(
        weakness,
        summary,
        episodes,
        sum(max(1, len(sign.moves)) for sign in signs),
        _evidence(signs),
        action,
        first,
        losses,
        sum(sign.wasted for sign in signs),
    )


def _case(sign: Sign) -> tuple[str | None, str | None]:
    return sign.action.kind if sign.action else None, sign.first.kind if sign.first else None


def _evidence(signs: list[Sign]) -> tuple[Evidence, ...]:
    """A step from each of the most telling episodes, and further steps of theirs if those are few."""
    telling = [sign for sign in signs if sign.moves][:_MOST_EVIDENCE]
    cited = [(sign.trace, sign.moves[end]) for end in (-1, 0) for sign in telling]
    evidence = (Evidence(trace.id, trace.episode.task, move.step, move.quote()) for trace, move in cited)
    return tuple(dict.fromkeys(evidence))[:_MOST_EVIDENCE]
