"""Environments that are one Python file, written by a model or a person and run in the sandbox."""

from envrig.envs.authored.env import Authored
from envrig.envs.authored.faults import ProgramError
from envrig.envs.authored.program import Program, author_guide

__all__ = ["Authored", "Program", "ProgramError", "author_guide"]
