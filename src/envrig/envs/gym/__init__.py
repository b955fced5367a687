"""`gym:ID`: a Gymnasium environment with text or discrete spaces."""

from functools import partial

from envrig.envs.gym._env import Gym, require_gymnasium

# Only an instance knows its `runs_in`. The pool asks an instance if the factory is a function and not a class.
open_gym = partial(Gym)

__all__ = ["Gym", "open_gym", "require_gymnasium"]
