"""The agent of the `skills` run beside this file. The run holds a digest of this text."""


async def guesser(session):
    while not session.done:
        await session.step(session.random.choice(session.observation.choices))
