"""Finds an agent's weaknesses in its episodes, and measures how often episodes put one to the test."""

from envrig.rigger.diagnosis.finding import WEAKNESSES, Evidence, Finding
from envrig.rigger.diagnosis.focus import focus_on
from envrig.rigger.diagnosis.occasions import tests_of
from envrig.rigger.diagnosis.ranking import diagnose

__all__ = ["WEAKNESSES", "Evidence", "Finding", "diagnose", "focus_on", "tests_of"]
