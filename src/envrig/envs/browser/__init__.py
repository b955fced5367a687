"""Tasks in a real browser: any of BrowserGym's, and WebArena under its verified grader.

An observation is the address and the accessibility tree, cut at 100,000 characters, in which `[12] button 'Login'` has
the `bid` "12". A task with pictures in its goal is refused. The browser is reused, with fresh cookies and storage for
each episode. A site that refuses connections, answers 502, 503 or 504, or takes over a minute to load makes the episode
an error.

BrowserGym has no `solution()`. MiniWoB gets 10 steps and no time limit, and other tasks 30. Five MiniWoB tasks do not
repeat themselves, so `browsergym:miniwob` leaves them out: click-pie, click-pie-nodelay, stock-market, terminal and
visual-addition. Other benchmarks need their own BrowserGym package.

WebArena's episodes end at `answer`, and are lost without one. The options `shopping`, `shopping_admin`, `gitlab`,
`reddit`, `map` and `wikipedia` replace a site's address. Passwords reach no observation or record. A read-only task is
not stopped from changing its site. In webarena-verified 1.2.3, the expected answer fails task 319; tasks 356, 757, 758
and 761 to 767 pass without their requests; and the grader can raise on 699, 700 and 811.
"""

from envrig.envs.browser._browsergym import BrowserGym
from envrig.envs.browser._webarena import WebArena

__all__ = ["BrowserGym", "WebArena"]
