"""A training loop of your own, around envrig's curriculum: python examples/training_loop.py"""

import asyncio

import envrig


async def train(learner: envrig.Learner, groups: int) -> None:
    async with envrig.Curriculum(env="house", split="train", limit=24) as curriculum:
        for group in range(groups):
            harness = await curriculum.draw(group)  # a task, perhaps with components around it
            episodes = await curriculum.play(harness, learner, 8)
            trainable = await curriculum.report(group, episodes)  # without errors, and only with a certificate
            learner.update([trainable], rate=0.5)
        print(f"{len(curriculum.harnesses)} of {len(curriculum.tasks)} tasks were given a harness.")


def held_out(learner: envrig.Learner) -> float:
    return envrig.evaluate(env="house", split="held_out", agent=learner, limit=24).success_rate


if __name__ == "__main__":
    learner = envrig.Learner()  # put your own policy here: any async function of a Session can play
    before = held_out(learner)
    asyncio.run(train(learner, groups=100))
    print(f"Held-out success: {before:.0%} before training and {held_out(learner):.0%} after.")
