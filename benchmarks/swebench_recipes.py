"""How many of the instances with a recipe each of three agents resolves: python benchmarks/swebench_recipes.py FILE"""

import sys

import envrig


async def bystander(session):
    """Unlike `idle`, it leaves a patch, so that the hidden tests really run on the unmended code."""
    await session.step(envrig.Action("bash", {"command": "echo nothing > NOTES"}))


if __name__ == "__main__":
    for name, agent in {"reference": "reference", "idle": "idle", "bystander": bystander}.items():
        result = envrig.evaluate(env=f"swebench:{sys.argv[1]}", agent=agent, rollouts=1, concurrency=1)
        won = [task.task for task in result.tasks if task.success_rate]
        print(f"{name}: {len(won)} of {len(result.tasks)} resolved, {result.errors} errors", flush=True)
