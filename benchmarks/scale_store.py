"""The CPU time that an episode costs the run's own process, which hands it to a worker and stores what comes back.

python benchmarks/scale_store.py [--ray ADDRESS]

The agent is a user's own, so each episode travels alone, as a model's does. The figure is the difference between a
long run and a short one, which leaves out what is paid once.
"""

import tempfile
import time
from pathlib import Path

from scale_common import arguments

import envrig

REPORTED = 2000
"""The report reads at most so many episodes."""


async def paying(session):
    while not session.done:
        session.report_tokens("m", 1000, 20)
        await session.step(session.random.choice(session.observation.choices))


def cpu_seconds(episodes, ray):
    with tempfile.TemporaryDirectory() as folder:
        began = time.process_time()
        result = envrig.evaluate(agent=paying, limit=1, rollouts=episodes, max_steps=10, workers=2, ray=ray, out=folder)
        assert result.episodes == episodes
        return time.process_time() - began, Path(folder, "run.sqlite").stat().st_size / episodes


args = arguments(__doc__, episodes=2000, ray="").parse_args()
_, (short, _), (long, size) = (cpu_seconds(n, args.ray or None) for n in (1, REPORTED, REPORTED + args.episodes))
print(f"{(long - short) / args.episodes * 1000:.2f} ms and {size:,.0f} bytes for an episode of ten steps")
