"""Finds an agent's weaknesses in its episodes, and measures how often episodes put one to the test."""

from envrig.rigger.diagnosis.finding import WEAKNESSES, Evidence, Finding
from envrig.rigger.diagnosis.focus import focus_on
from envrig.rigger.diagnosis.logs.files import read_logs
from envrig.rigger.diagnosis.occasions import tests_of
from envrig.rigger.diagnosis.ranking import diagnose
from envrig.rigger.diagnosis.reading import read_with_model

__all__ = ["WEAKNESSES", "Evidence", "Finding", "diagnose", "focus_on", "read_logs", "read_with_model", "tests_of"]
