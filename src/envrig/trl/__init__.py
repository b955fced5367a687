"""Trains a language model on environments and harnesses with TRL's `GRPOTrainer`."""

from importlib.util import find_spec

if find_spec("trl") is None:
    raise ModuleNotFoundError("envrig.trl needs TRL. Install envrig with its `trl` extra.", name="trl")

from envrig.trl.curriculum import Curriculum
from envrig.trl.rerig import Rerig

__all__ = ["Curriculum", "Rerig"]
