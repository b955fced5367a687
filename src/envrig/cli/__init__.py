"""The command line: parse, call the library, print."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from typing import TextIO

from envrig.cli.parser import make_parser
from envrig.core.args import naming_flags
from envrig.core.errors import EnvrigError, InputError


def main(argv: Sequence[str] | None = None) -> int:
    """Exit 0: done. 1: faults found, or the run could not finish. 2: wrong use or bad input."""
    given = vars(make_parser().parse_args(argv))
    from envrig.cli.output import Output

    try:
        with naming_flags(), _stdout_for_results() as results:
            return int(given.pop("command")(given, Output(results, given.pop("json", False))))
    except EnvrigError as error:
        Output.complain(str(error))
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt:
        Output.complain("interrupted. What finished is kept, and the same command resumes.")
        return 1
    except BrokenPipeError:
        return 1


@contextmanager
def _stdout_for_results() -> Iterator[TextIO]:
    """Reserve stdout for the results. What a user's code prints, or the programs that it starts, goes to stderr."""
    stdout, replaced = sys.stdout, sys.stdout is not sys.__stdout__
    with redirect_stdout(sys.stderr):
        if replaced:
            yield stdout
            return
        stdout.flush()
        with os.fdopen(os.dup(1), "w", buffering=1, encoding=stdout.encoding, errors=stdout.errors) as results:
            os.dup2(2, 1)
            try:
                yield results
            finally:
                stdout.flush()
                os.dup2(results.fileno(), 1)
