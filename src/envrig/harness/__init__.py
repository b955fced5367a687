"""Stage, Contract, Chain and their file."""

from importlib.resources import files

CONTRACT_GUIDE = files(__name__).joinpath("guide.txt").read_text(encoding="utf-8")
"""How to write a contract, in the words that a model designer is given."""
