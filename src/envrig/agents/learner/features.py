"""The names of the weights that bear on a choice. No environment's words appear here: they come from play."""

from envrig.agents.learner.memory import Moment, Phase
from envrig.agents.learner.reading import OTHER, read_goal


def of_kind(phase: Phase, kind: str) -> list[str]:
    """How a choice's words go with the goal's."""
    roles = read_goal(phase.goal).roles
    verb, *words = kind.split()
    shape = " ".join((verb, *(roles.get(word, OTHER) for word in words)))
    stage = f"{phase.progress}|{phase.at_hand:d}"
    features = [f"verb|{verb}", f"shape|{shape}", f"stage|{stage}|{shape}", f"asked|{phase.progress}|{verb in roles:d}"]
    features += [f"role|{place}|{roles[word]}" for place, word in enumerate(words) if word in roles]
    features += [f"goal|{phase.progress}|{wanted}|{shape}" for wanted in roles]
    if len(words) == 1:
        features.append(f"word|{phase.progress}|{kind}")
        features += [f"pair|{phase.progress}|{wanted}|{kind}" for wanted in roles]
    return features


def of_standing(moment: Moment, standing: tuple[str, str, str]) -> list[str]:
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
