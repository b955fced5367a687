"""The designer that asks a language model."""

from envrig.design.model.designer import ModelDesigner

__all__ = ["ModelDesigner"]
