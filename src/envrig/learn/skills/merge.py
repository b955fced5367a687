"""Folds near duplicates into the skill that came first."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import pairwise

from envrig.learn.skills.skill import Skill
from envrig.learn.skills.words import cosine, terms_of, unit

NEAR = 0.8
_MOST_GOALS = 8


def merged(bank: Sequence[Skill], new: Iterable[Skill]) -> list[Skill]:
    """The bank's skills in their places, and then those of `new` that say something else."""
    skills, vectors = list(bank), list(map(wording, bank))
    for skill in new:
        vector = wording(skill)
        nearest, place = max(((cosine(vector, other), -place) for place, other in enumerate(vectors)), default=(0, 0))
        if nearest < NEAR:
            skills.append(skill)
            vectors.append(vector)
            continue
        kept = skills[-place]
        goals, tasks = dict.fromkeys(kept.goals + skill.goals), dict.fromkeys(kept.tasks + skill.tasks)
        skills[-place] = replace(kept, goals=tuple(goals)[:_MOST_GOALS], tasks=tuple(tasks))
    return skills


def wording(skill: Skill) -> dict[str, float]:
    """Words and pairs of words, each counted once: skills that differ in a verb must not pass for one."""
    terms = terms_of(skill.text)
    return unit(dict.fromkeys([*terms, *map(" ".join, pairwise(terms))], 1.0))
