"""Generated household tasks: the environment that needs no download.

The commands are `look`, `go to PLACE`, `open` or `close PLACE`, `take THING from PLACE`, `put THING on` (or `in`)
`PLACE`, and `wash`, `warm` or `chill THING` at the sink, stove or cooler. The player holds one thing at a time, and has
30 steps. A task is KIND-THING-PLACE-SIZE, and its seed picks the furniture. Held-out goals name only things that no
training goal does. The state has `at`, `holding`, `places`, `closed`, `things` and `conditions`.
"""

from envrig.envs.house.env import House

__all__ = ["House"]
