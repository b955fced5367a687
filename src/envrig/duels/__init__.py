"""Environment Duels: author, audit, play and rate."""
