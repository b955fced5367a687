"""Playing episodes and recording them in a run."""
