"""A run as one HTML page. Python gathers plain data, and the page's script lays it out."""

from envrig.report.page import EPISODES, write_page

__all__ = ["EPISODES", "write_page"]
