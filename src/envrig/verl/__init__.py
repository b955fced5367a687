"""Trains a language model with verl, on the harnesses that `envrig serve --curriculum` draws."""

try:
    from envrig.verl.agent_loop import AgentLoop
    from envrig.verl.datasets import write_datasets
except ModuleNotFoundError as error:
    error.add_note("envrig.verl needs verl. Install envrig with its `verl` extra.")
    raise

__all__ = ["AgentLoop", "write_datasets"]
