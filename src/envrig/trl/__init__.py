"""Trains a language model on environments and harnesses with TRL's `GRPOTrainer`."""

try:
    from envrig.trl.choices import ChoiceTrainer
    from envrig.trl.curriculum import Curriculum
    from envrig.trl.rerig import Rerig
except ModuleNotFoundError as error:
    error.add_note("envrig.trl needs TRL. Install envrig with its `trl` extra.")
    raise

__all__ = ["ChoiceTrainer", "Curriculum", "Rerig"]
