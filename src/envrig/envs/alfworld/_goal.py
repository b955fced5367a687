"""Grounds a game's goal: lists the combinations of objects and receptacles that would meet it."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from envrig.envs.alfworld._pddl import Fact, Problem, Unsupported
from envrig.envs.alfworld._world import World

_MARKS = ("isclean", "ishot", "iscool", "istoggled")
_CHANGING = (*_MARKS, "inreceptacle", "holds", "atlocation")
_FIXED = (
    *("objecttype", "receptacletype", "receptacleatlocation"),
    *("pickupable", "cleanable", "heatable", "coolable", "toggleable"),
)
_MOST_BINDINGS = 100_000


@dataclass(frozen=True, slots=True)
class Grounding:
    """Conditions on particular things that together win the game."""

    inside: tuple[Fact, ...]
    """(object, receptacle)"""
    marks: frozenset[Fact]
    held: str | None
    place: str | None


def is_won(groundings: Sequence[Grounding], world: World) -> bool:
    place, held, contents, marks, _, _ = world
    for grounding in groundings:
        for thing, receptacle in grounding.inside:
            if thing not in contents.get(receptacle, ()):
                break
        else:
            if grounding.marks <= marks and grounding.held in (None, held) and grounding.place in (None, place):
                return True
    return False


def ground(problem: Problem, names: Mapping[str, str]) -> tuple[Grounding, ...]:
    """Bind the goal's variables using the static facts. Each binding gives one `Grounding`."""
    if unknown := [atom[0] for atom in problem.goal if atom[0] not in (*_CHANGING, *_FIXED, "!=")]:
        raise Unsupported(f"goal, which asks for {unknown[0]!r:.40}")
    agents = [(agent,) for agent, _ in problem.facts["atlocation"]]
    joins = [(atom[1:], problem.facts.get(atom[0], ())) for atom in problem.goal if atom[0] in _FIXED]
    joins += [(atom[1:2], agents) for atom in problem.goal if atom[0] in ("holds", "atlocation")]
    bindings: list[dict[str, str]] = [{}]
    for terms, rows in joins:
        bindings = _join(bindings, terms, rows)
    groundings = (_grounding(problem.goal, binding, names) for binding in bindings)
    return tuple(dict.fromkeys(grounding for grounding in groundings if grounding))


def _join(bindings: list[dict[str, str]], terms: Fact, rows: Sequence[Fact]) -> list[dict[str, str]]:
    if not bindings:
        return []
    known = [at for at, term in enumerate(terms) if not term.startswith("?") or term in bindings[0]]
    index = defaultdict(list)
    for row in rows:
        index[tuple([row[at] for at in known])].append(row)
    joined = []
    for binding in bindings:
        matches = index[tuple([binding.get(terms[at], terms[at]) for at in known])]
        joined += [binding | dict(zip(terms, row, strict=True)) for row in matches]
        if len(joined) > _MOST_BINDINGS:
            raise Unsupported(f"goal, which can be met in over {_MOST_BINDINGS:,} ways")
    return joined


def _grounding(goal: Sequence[Fact], binding: Mapping[str, str], names: Mapping[str, str]) -> Grounding | None:
    def named(terms: Fact) -> Iterator[str]:
        for term in terms:
            if (id_ := binding.get(term, term)) not in names:
                raise Unsupported("goal, which leaves the kind of a thing open")
            yield names[id_]

    wanted: defaultdict[str, set[Fact]] = defaultdict(set)
    for atom in goal:
        if atom[0] not in _FIXED:
            wanted[atom[0]].add(tuple(named(atom[1:])))
    held = {thing for _, thing in wanted["holds"]}
    places = {place for _, place in wanted["atlocation"]}
    if len(held) > 1 or len(places) > 1 or any(left == right for left, right in wanted["!="]):
        return None
    return Grounding(
        inside=tuple(sorted(wanted["inreceptacle"])),
        marks=frozenset((mark, thing) for mark in _MARKS for (thing,) in wanted[mark]),
        held=min(held, default=None),
        place=min(places, default=None),
    )
