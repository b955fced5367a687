"""Reshape frozen agent environments around an agent's weaknesses."""
