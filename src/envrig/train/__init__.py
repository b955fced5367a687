"""Learning from harnesses: skills, training runs and co-evolution."""
