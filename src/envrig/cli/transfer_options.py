"""The options of `envrig export` and `envrig import`."""

from argparse import ArgumentParser


def add_export(parser: ArgumentParser) -> None: ...


def add_import(parser: ArgumentParser) -> None: ...
