"""Skills: what a model distils from an agent's episodes, and the agent is shown before later ones."""
