"""Wrong use of the command line, told in one line like any other bad input."""

import re
import sys
from argparse import ArgumentParser
from difflib import get_close_matches
from typing import Any, NoReturn


class Parser(ArgumentParser):
    def parse_known_args(self, args: Any = None, namespace: Any = None) -> tuple[Any, list[str]]:
        """Refuses leftovers here, where the command's own options are known, and not in the parser above it."""
        given, left = super().parse_known_args(args, namespace)
        if left:
            word = left[0].partition("=")[0]
            options = set(re.findall(r"--\w[\w-]*", self.format_usage())) - {word}
            near = get_close_matches(f"--{word.lstrip('-')[:100].lower()}", options, 1, 0.75)
            self.error(f"unrecognized arguments: {' '.join(left)}" + (f" (did you mean {near[0]}?)" if near else ""))
        return given, []

    def error(self, message: str) -> NoReturn:
        if message.endswith("required: COMMAND"):
            self.print_help(sys.stderr)
            self.exit(2)
        self.exit(2, f"envrig: {message}. See `{self.prog} --help`.\n")
