"""The options of `envrig duel`."""

from argparse import ArgumentParser


def add_duel(parser: ArgumentParser) -> None: ...
