"""Diagnose, design, certify, calibrate."""
