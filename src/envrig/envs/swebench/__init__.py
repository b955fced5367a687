"""SWE-bench: fix a reported bug in a repository, judged by its hidden tests.

An empty patch, or one above 8 MB, loses without a run. A guard that the gold patch also trips is waived for that
instance. For rows published before swebench 5, the image and the test command are derived, and C extensions are not
rebuilt. A recipe may name a `log_parser`, and building one needs git, patch and tar. In a replay, a command that makes
a random name shows the earlier name. A run of `--agent reference` records the gold patch.
"""

from envrig.envs.swebench._env import SweBench

__all__ = ["SweBench"]
