"""Finds an agent's weaknesses in its episodes, and measures how often episodes expose it to one."""

from envrig.diagnosis.analysis import Analysis, diagnose, exposure
from envrig.diagnosis.detector import Detection, Detector
from envrig.diagnosis.finding import UNEXPLAINED, WEAKNESSES, Cause, Evidence, Finding, Mismatch
from envrig.diagnosis.focus import focus_on
from envrig.diagnosis.milestones import FurthestLoss, furthest_loss
from envrig.diagnosis.profile import EnvProfile, Rule
from envrig.diagnosis.reading import read_with_model
from envrig.diagnosis.traces import Trace

__all__ = [
    "UNEXPLAINED",
    "WEAKNESSES",
    "Analysis",
    "Cause",
    "Detection",
    "Detector",
    "EnvProfile",
    "Evidence",
    "Finding",
    "FurthestLoss",
    "Mismatch",
    "Rule",
    "Trace",
    "diagnose",
    "exposure",
    "focus_on",
    "furthest_loss",
    "read_with_model",
]
