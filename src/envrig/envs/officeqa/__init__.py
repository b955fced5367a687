"""OfficeQA: questions over the US Treasury Bulletins."""

from envrig.envs.officeqa._env import OfficeQA
from envrig.envs.officeqa._scorer import is_correct

__all__ = ["OfficeQA", "is_correct"]
