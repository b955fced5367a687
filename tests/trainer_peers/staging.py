from envrig import Component, Draft


class Staging:
    """A designer whose one draft opens a corridor's first door, and shows that as the agent's own turn."""

    async def write(self, brief):
        stage = Component(stage={"actions": ["open blue 0"], "as_turns": True})
        return None if brief.refusals else Draft([stage], "unexplained")
