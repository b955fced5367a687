"""A small trainable agent that needs no model."""

from envrig.agents.learner.agent import Learner

__all__ = ["Learner"]
