"""Gymnasium environments as a user would write them, registered on import."""

import gymnasium
import numpy as np
from gymnasium import spaces


class Lamps(gymnasium.Env):
    """Won by one `right` action. The spaces are whatever the test passes."""

    def __init__(self, space, right, info=None, rewards=(-1, 1)):
        self.action_space, self.right, self.info, self.rewards = space, right, info or {}, rewards
        self.observation_space = spaces.Dict({"mission": spaces.Text(40), "lit": spaces.MultiBinary(2)})

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self._seen(0), self.info

    def step(self, action):
        assert isinstance(action, str) or action in self.action_space
        won = bool(np.all(action == self.right))
        return self._seen(won), self.rewards[won], won, False, self.info

    def _seen(self, lit):
        return {"mission": "Light the lamps.", "lit": np.array([lit, lit], dtype=np.int8)}


gymnasium.register("Lamps-v0", entry_point=Lamps, max_episode_steps=5)
