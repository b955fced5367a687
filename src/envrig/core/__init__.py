"""The nouns, the one-episode loop, rates, and the look-up of environments by name."""
