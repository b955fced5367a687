"""A small trainable agent that needs no model."""

from envrig.agents.learner.agent import Learner
from envrig.agents.learner.practice import practised

__all__ = ["Learner", "practised"]
