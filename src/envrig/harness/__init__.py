"""Stage, Contract, Chain and their file."""
