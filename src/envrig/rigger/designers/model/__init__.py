"""The designer that asks a language model."""

from envrig.rigger.designers.model.designer import ModelDesigner

__all__ = ["ModelDesigner"]
