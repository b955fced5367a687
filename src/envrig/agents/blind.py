"""Actions drawn without understanding. They live in `core`, because `check_env` plays them too."""

from envrig.core.blind import random_action

__all__ = ["random_action"]
