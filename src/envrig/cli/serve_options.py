"""The options of `envrig serve`."""

from argparse import ArgumentParser


def add_serve(parser: ArgumentParser) -> None: ...
