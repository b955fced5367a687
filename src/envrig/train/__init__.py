"""Trainers, and the experiment that compares training with and without harnesses. Start at `loop.py`."""
