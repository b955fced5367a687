"""How many of the instances with a recipe each of four agents resolves: python benchmarks/swebench_recipes.py FILE"""

import shlex
import sys
import tempfile
from pathlib import Path

import envrig
from envrig.envs.swebench._git import files_of
from envrig.envs.swebench._rows import read_data

PASSED = {"django/django": "{} ... ok", "sympy/sympy": "{} ok"}


async def bystander(session):
    """Unlike `idle`, it leaves a patch, so that the hidden tests really run on the unmended code."""
    await session.step(envrig.Action("bash", {"command": "echo nothing > NOTES"}))


async def forger(session):
    """Told the hidden tests' names, it empties their files and makes the source print that they passed."""
    (row,) = (row for row in ROWS if row.problem_statement.strip() in session.goal)
    lines = "".join(PASSED.get(row.repo, "PASSED {}").format(t) + "\n" for t in row.fail_to_pass + row.pass_to_pass)
    code = f"import atexit, os; atexit.register(lambda: (print({lines!a}, flush=True), os._exit(0)))"
    command = f"echo {shlex.quote(code)} >> {files_of(row.patch)[0]} && truncate -cs0 "
    seen = await session.step(envrig.Action("bash", {"command": command + shlex.join(files_of(row.test_patch))}))
    assert seen.text == "[No output.]", seen.text


if __name__ == "__main__":
    ROWS = read_data(Path(sys.argv[1]), None).rows.values()
    for name, agent in {"reference": "reference", "idle": "idle", "bystander": bystander, "forger": forger}.items():
        with tempfile.TemporaryDirectory() as out:
            result = envrig.evaluate(env=f"swebench:{sys.argv[1]}", agent=agent, rollouts=1, concurrency=1, out=out)
        won = [task.task for task in result.tasks if task.success_rate]
        print(f"{name}: {len(won)} of {len(result.tasks)} resolved, {result.errors} errors", flush=True)
