"""The names of the weights that bear on a choice. No environment's words appear here: they come from play."""

from envrig.agents.learner.memory import Moment, Phase, Standing
from envrig.agents.learner.reading import ENDING, SUBJECT, read_goal

LEANINGS = {
    f"role|0|{SUBJECT}": 1.0,
    f"role|0|{ENDING}": 1.0,
    f"role|1|{ENDING}": 1.0,
    "tried|once": -1.0,
    "tried|again": -2.0,
    "text|quoted": 2.0,
    f"ending|1|{ENDING}": 4.0,
}
"""Prefer what the goal names, what is untried and what the text quotes, and finish once the goal's end is in sight."""


def of_kind(phase: Phase, kind: str) -> list[str]:
    """How a choice's words go with the goal's."""
    goal = read_goal(phase.goal)
    verb, *words = kind.split()
    roles, shape = goal.roles, goal.shape(verb, words)
    stage = f"{phase.progress}|{phase.at_hand:d}"
    features = [f"verb|{verb}", f"shape|{shape}", f"stage|{stage}|{shape}", f"asked|{phase.progress}|{verb in roles:d}"]
    features += [f"role|{place}|{roles[word]}" for place, word in enumerate(words) if word in roles]
    features += [f"goal|{phase.progress}|{wanted}|{shape}" for wanted in roles]
    if len(words) == 1:
        features.append(f"word|{phase.progress}|{kind}")
        features += [f"pair|{phase.progress}|{wanted}|{kind}" for wanted in roles]
    return features


def of_standing(moment: Moment, standing: Standing) -> list[str]:
    """How a choice goes with what was just done and shown."""
    shape, tried, mentioned = standing
    return [
        f"tried|{tried}",
        f"tried|{tried}|{shape}",
        f"tried|{tried}|{shape}|{moment.progress}",
        f"text|{mentioned}",
        f"text|{mentioned}|{shape}",
        f"ending|{moment.ending_shown:d}|{shape}",
        f"after|{moment.last}|{shape}",
    ]
