"""Environments that are one Python file, written by a model or a person and run in the sandbox.

A file has at most 40 tools, 40 tests and 8 near misses. A tool's parameters are str, int, float, bool, list, dict,
Literal or unions of them. It must not raise, and its reply is cut at 20,000 characters. A test fails if it raises, or
returns something false other than None. The database holds 4 MB, and a query 5,000 rows and 2 million instructions.

CPython has its standard library but for sqlite3 and zoneinfo, and 256 MB. Monty has 32 MB, keeps a set in the order of
insertion, and cannot run `call` or `sql` inside `key=`, `map` or `filter`. So a tournament plays each file on the
engine that audited it. On CPython, episodes share imported modules, so a file that sets out to tell them apart can.

In a folder, a task is NAME/SEED. Seeds above 47 may not have been audited. Passed audits are cached under
$XDG_CACHE_HOME/envrig/audited.
"""

from envrig.envs.authored.env import Authored
from envrig.envs.authored.faults import ProgramError
from envrig.envs.authored.program import Program, author_guide

__all__ = ["Authored", "Program", "ProgramError", "author_guide"]
