"""Skills: short advice that a model writes from an agent's episodes, and that the agent is shown in later ones."""
