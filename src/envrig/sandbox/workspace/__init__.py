"""A shell with no network, no view of the user's files and limits on what it may use."""

from envrig.sandbox.workspace._host import Python
from envrig.sandbox.workspace._plan import Limits, Result
from envrig.sandbox.workspace._process import start_python
from envrig.sandbox.workspace._workspace import Workspace

__all__ = ["Limits", "Python", "Result", "Workspace", "start_python"]
