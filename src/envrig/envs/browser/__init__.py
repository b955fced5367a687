"""Tasks in a real browser: any of BrowserGym's, and WebArena under its verified grader."""

from envrig.envs.browser._browsergym import BrowserGym
from envrig.envs.browser._webarena import WebArena

__all__ = ["BrowserGym", "WebArena"]
