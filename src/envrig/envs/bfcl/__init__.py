"""The multi-turn tasks of the Berkeley Function Calling Leaderboard (BFCL).

The four categories are variants of the same 200 scenarios, so `train` and `test` are divided by the number in the id. A
turn whose ground truth is empty is not judged, as in BFCL's runner. `solution()` is None after a failed turn or a wrong
write. `envrig export` needs `--env bfcl` to list a task's tools, and lists none for an episode that used a late one.

Differences from the leaderboard: the budget is 60 steps an episode and not 20 responses a turn; the system prompt is
short; arguments are checked against the schema; text keeps a space before "("; and the math tools refuse a precision or
exponent above 1,000. In `multi_turn_miss_func_49`, `tail` is offered from the turn that needs it, and in scenario 173
`close_ticket` takes a string, as the ground truth does.
"""

from envrig.envs.bfcl._env import Bfcl

__all__ = ["Bfcl"]
