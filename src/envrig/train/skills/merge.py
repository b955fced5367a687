"""Merges skills that are near duplicates."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from envrig.train.skills.skill import Skill
from envrig.train.skills.words import cosine, terms_of, vector_of

_NEAR, _SAME = 0.7, 0.95
_MOST_GOALS = 8


def merged(bank: Sequence[Skill], new: Iterable[Skill]) -> list[Skill]:
    """The bank's skills in order, followed by those of `new` that duplicate none of them.

    Of two near duplicates the longer stays, since a later one often adds a step to an earlier one.
    """
    skills, vectors = list(bank), [vector_of(skill.text) for skill in bank]
    for skill in new:
        vector = vector_of(skill.text)
        place = next((n for n, old in enumerate(skills) if _is_duplicate(skill, old, cosine(vector, vectors[n]))), None)
        if place is None:
            skills.append(skill)
            vectors.append(vector)
        else:
            old = skills[place]
            kept = max(old, skill, key=lambda one: len(one.text))
            goals, tasks = dict.fromkeys(old.goals + skill.goals), dict.fromkeys(old.tasks + skill.tasks)
            skills[place] = replace(kept, goals=tuple(goals)[:_MOST_GOALS], tasks=tuple(tasks))
            vectors[place] = vector_of(kept.text)
    return skills


def _is_duplicate(new: Skill, old: Skill, similarity: float) -> bool:
    """Whether two skills are duplicates. Titles must agree, since those for heating and cooling share most words."""
    if similarity < _NEAR:
        return False
    ours, theirs = set(terms_of(new.title)), set(terms_of(old.title))
    return similarity >= _SAME or ours <= theirs or theirs <= ours
