"""The curriculum: it decides what to play, and learns from the episodes that come back. Start at `loop.py`."""
