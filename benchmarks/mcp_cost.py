"""The resets and CPU seconds that one task on mcp-server-git costs, with the server restarted or kept.

python benchmarks/mcp_cost.py   (needs the `mcp` extra, and mcp-server-git on the PATH)

CPU time covers envrig, the servers and the shell commands, and leaves out envrig's imports. The agent is scripted.
"""

import os
import tempfile
from pathlib import Path

import mcp  # noqa: F401 (imported before the clock starts)

import envrig
from envrig.envs.mcp import Mcp

EXAMPLE = Path(__file__).parents[1] / "examples/mcp_git"
AGENT = f"py:{EXAMPLE}/agents.py:no_retry"
COMMANDS = {
    "eval, 10 rollouts": lambda given: envrig.evaluate(rollouts=10, **given),
    "rig, 30 rollouts": lambda given: envrig.rig(**given),
    "stock, 2 rollouts": lambda given: envrig.evaluate(harness="stock", rollouts=2, **given),
}
resets = []


def counted(reset):
    def counting(self, task, seed):
        resets.append(task)
        return reset(self, task, seed)

    return counting


def main():
    Mcp.reset = counted(Mcp.reset)
    with tempfile.TemporaryDirectory() as folder:
        for keep in "true", "false":
            file = Path(folder, f"{keep}.yaml")
            file.write_text((EXAMPLE / "mcp.yaml").read_text().replace("keep_server: true", f"keep_server: {keep}"))
            for name, command in COMMANDS.items():
                if keep == "false" and name.startswith("stock"):
                    continue  # several minutes
                resets.clear()
                before = sum(os.times()[:4])
                command({"env": f"mcp:{file}", "agent": AGENT, "task": "typo", "concurrency": 2})
                seconds = sum(os.times()[:4]) - before
                print(f"keep_server: {keep:5}  {name:17}  {len(resets):3} resets  {seconds:5.1f} CPU s", flush=True)


if __name__ == "__main__":
    main()
