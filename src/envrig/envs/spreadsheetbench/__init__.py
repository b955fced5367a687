"""SpreadsheetBench: edit a workbook with Python, in a way that holds for other data too."""

from envrig.envs.spreadsheetbench._env import SpreadsheetBench

__all__ = ["SpreadsheetBench"]
