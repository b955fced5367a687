"""`gym:ID`: a Gymnasium environment with text or discrete spaces."""

from functools import partial

from envrig.envs.gym._env import Gym, require_gymnasium

# Only an instance knows where it can run, and envrig asks one if what makes it is no class.
open_gym = partial(Gym)

__all__ = ["Gym", "open_gym", "require_gymnasium"]
