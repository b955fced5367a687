"""`gym:ID`: a Gymnasium environment with text or discrete spaces.

A Discrete or Text action becomes `do(text)`, and a compound one `act(...)`. Choices come from `action_mask`, from a
list in `info` such as `legal_actions`, or from a space of at most 256 actions. Images and continuous spaces are
refused. The step budget is the environment's time limit, or 100. A Stage's steps come out of it only where the
environment counts steps itself, as MiniGrid does.
"""

from functools import partial

from envrig.envs.gym._env import Gym, require_gymnasium

# Only an instance knows its `runs_in`. The pool asks an instance if the factory is a function and not a class.
open_gym = partial(Gym)

__all__ = ["Gym", "open_gym", "require_gymnasium"]
