"""Reads the facts and the goal of a PDDL problem. PDDL ignores letter case, so all of it is lowered."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

Fact: TypeAlias = tuple[str, ...]
"""A predicate and its arguments."""
Facts: TypeAlias = Mapping[str, Sequence[tuple[str, ...]]]
"""The arguments for which each predicate holds."""
_Tree: TypeAlias = "str | list[_Tree]"

_COMMENT = re.compile(r";[^\n]*")
_ATOM = re.compile(r"\(([^()]*)\)")
_SECTIONS = re.compile(r"\(\s*:(init|goal|metric)\b")
_NUMERIC = ("distance", "total-cost")


class Unsupported(Exception):
    """The file may be a good game, but not one that the fast engine can promise to play exactly."""


@dataclass(frozen=True, slots=True)
class Problem:
    facts: Facts
    goal: Sequence[Fact]
    """Atoms that must all hold for some value of their `?variables`. The predicate `!=` keeps two apart."""


def tokens(pddl: str) -> list[str]:
    return _COMMENT.sub("", pddl.lower()).replace("(", " ( ").replace(")", " ) ").split()


def read_problem(pddl: str) -> Problem:
    """Raises ValueError if the text is no PDDL problem."""
    text = _COMMENT.sub("", pddl.lower())
    parts = _SECTIONS.split(text)
    if parts[1:4:2] != ["init", "goal"] or text.count("(") != text.count(")"):
        raise ValueError("its problem needs an :init, a :goal and balanced brackets")
    facts = defaultdict(list)
    for atom in dict.fromkeys(_ATOM.findall(parts[2])):
        predicate, *arguments = atom.split()
        if predicate not in _NUMERIC:
            facts[predicate].append(tuple(arguments))
    return Problem(dict(facts), list(_atoms(_tree(iter(tokens(parts[4])))[0], {}, [])))


def display_names(facts: Facts) -> dict[str, str]:
    """What the player calls each id, in the order of the ids. Things of a kind are numbered downwards."""
    ids = sorted({id_ for rows in facts.values() for row in rows for id_ in row})
    kinds = {id_: id_.partition("_bar_")[0] + "basin" * ("basin" in id_) for id_ in ids if "_bar_" in id_}
    left = Counter(kinds.values())
    names = {}
    for id_ in ids:
        if kind := kinds.get(id_):
            names[id_] = f"{kind} {left[kind]}"
            left[kind] -= 1
        else:
            names[id_] = id_
    return names


def _tree(words: Iterator[str]) -> list[_Tree]:
    items: list[_Tree] = []
    for word in words:
        if word == ")":
            break
        items.append(_tree(words) if word == "(" else word)
    return items


def _atoms(formula: _Tree, scope: Mapping[str, str], declared: list[str]) -> Iterator[Fact]:
    """Flattens nested `and` and `exists`, renaming variables so that two scopes never share one."""
    match formula:
        case ["and", *parts]:
            for part in parts:
                yield from _atoms(part, scope, declared)
        case ["exists", list(variables), body]:
            inner = dict(scope)
            for variable in map(str, variables):
                if variable.startswith("?"):
                    inner[variable] = f"?{len(declared)}"
                    declared.append(variable)
            yield from _atoms(body, inner, declared)
        case ["not", ["=", str(left), str(right)]]:
            yield ("!=", scope.get(left, left), scope.get(right, right))
        case [str(predicate), *arguments] if all(isinstance(argument, str) for argument in arguments):
            yield (predicate, *(scope.get(argument, argument) for argument in map(str, arguments)))
        case _:
            raise Unsupported(f"goal, which uses {formula[0] if formula else '()'!r:.40}")
