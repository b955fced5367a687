"""Serving, exporting and importing for other tools."""
