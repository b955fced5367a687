"""Reshape frozen agent environments around an agent's weaknesses, and prove the result solvable."""

import lazy_loader

# The public names are in __init__.pyi. Each is imported when first used, so that `envrig --help` starts quickly.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
