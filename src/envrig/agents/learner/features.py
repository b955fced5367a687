"""The features of a choice, as the names of their weights. An environment's words enter only through play."""

from functools import lru_cache

from envrig.agents.learner.memory import ChoiceStatus, Phase, StepContext
from envrig.agents.learner.parsing import ENDING, SUBJECT, parse_goal

INITIAL_WEIGHTS = {
    f"role|0|{SUBJECT}": 1.0,
    f"role|0|{ENDING}": 1.0,
    f"role|1|{ENDING}": 1.0,
    "tried|once": -1.0,
    "tried|again": -2.0,
    "text|quoted": 2.0,
    f"ending|1|{ENDING}": 4.0,
}
"""Prefer choices that the goal names, that are untried or that the text quotes; finish once the goal's end is shown."""


@lru_cache(maxsize=2**16)
def of_kind(phase: Phase, kind: str) -> list[str]:
    """Features that relate a choice's words to the goal's."""
    goal = parse_goal(phase.goal)
    verb, *words = kind.split()
    roles, shape = goal.roles, goal.shape(verb, words)
    stage = f"{phase.progress}|{phase.subject_offered:d}"
    features = [f"verb|{verb}", f"shape|{shape}", f"stage|{stage}|{shape}", f"asked|{phase.progress}|{verb in roles:d}"]
    features += [f"role|{place}|{roles[word]}" for place, word in enumerate(words) if word in roles]
    features += [f"goal|{phase.progress}|{wanted}|{shape}" for wanted in roles]
    if len(words) == 1:
        features.append(f"word|{phase.progress}|{kind}")
        features += [f"pair|{phase.progress}|{wanted}|{kind}" for wanted in roles]
    return features


@lru_cache(maxsize=2**16)
def of_status(step_context: StepContext, status: ChoiceStatus) -> list[str]:
    """Features that relate a choice to the last action and observation."""
    shape, tried, mentioned = status
    return [
        f"tried|{tried}",
        f"tried|{tried}|{shape}",
        f"tried|{tried}|{shape}|{step_context.progress}",
        f"text|{mentioned}",
        f"text|{mentioned}|{shape}",
        f"ending|{step_context.ending_shown:d}|{shape}",
        f"after|{step_context.last}|{shape}",
    ]
