"""An episode as one sequence of tokens, for trainers that generate from token ids."""
