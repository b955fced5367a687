"""Throughput and memory with hundreds of episodes at once, each under a code contract, against a slow model.

python benchmarks/scale_concurrent.py [--workers 1]
"""

import json
import tempfile
from pathlib import Path

from scale_common import HARNESS, PLAYED, arguments, model_server, run_envrig, seen_by

args = arguments(__doc__, at_once=512, latency=2.0, waves=20, workers=2).parse_args()
episodes, wave = args.at_once * args.waves, args.latency * len(PLAYED)
with model_server(args.latency) as url, tempfile.TemporaryDirectory() as folder:
    (file := Path(folder, "harness.json")).write_text(json.dumps({"format": 1, **HARNESS}))
    options = ["--concurrency", args.at_once, "--rollouts", episodes, "--workers", args.workers]
    ran = run_envrig("eval", "--harness", file, "--agent", f"m@{url}", "--out", Path(folder, "run"), *options)
    arrivals = seen_by(url)["arrivals"]
assert (ran.result["episodes"], ran.result["success_rate"], len(arrivals)) == (episodes, 1, episodes * len(PLAYED))
middle = arrivals[len(arrivals) // 4 : -len(arrivals) // 4]
steady = (len(middle) - 1) / (middle[-1] - middle[0]) / (args.at_once / args.latency)
print(f"{episodes:,} episodes in {ran.seconds:.1f} s, where the latency alone takes {wave * args.waves:.1f} s")
print(f"throughput: {wave * args.waves / ran.seconds:.1%} for the whole command, {steady:.1%} in its middle half")
print(f"memory: {ran.megabytes:,.0f} MB; CPU, sandbox aside: {ran.cpu_seconds / episodes * 1000:.1f} ms an episode")
