"""Finds an agent's weaknesses in its episodes, and measures how often episodes put one to the test."""

from envrig.diagnosis.finding import WEAKNESSES, Evidence, Finding
from envrig.diagnosis.focus import focus_on
from envrig.diagnosis.occasions import exposure
from envrig.diagnosis.ranking import diagnose
from envrig.diagnosis.reading import read_with_model

__all__ = ["WEAKNESSES", "Evidence", "Finding", "diagnose", "exposure", "focus_on", "read_with_model"]
