"""The `hf:` agent: a frozen Hugging Face causal model, and an adapter on top of it that `evolve` trains."""
