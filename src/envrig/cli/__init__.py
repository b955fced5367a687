"""The command line: parse, call the library, print."""

import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from importlib import import_module

from envrig.cli.parser import make_parser
from envrig.core.errors import EnvrigError, InputError


def main(argv: Sequence[str] | None = None) -> int:
    """Exit 0: done. 1: faults found, or the run could not finish. 2: wrong use or bad input."""
    given = vars(make_parser().parse_args(argv))
    command = import_module(f"envrig.cli.{given.pop('command')}_command")
    from envrig.cli.output import Output

    output = Output(sys.stdout, given.pop("json", False))
    try:
        # What a user's environment or agent prints must not end up among the results.
        with redirect_stdout(sys.stderr):
            return int(command.run(given, output))
    except EnvrigError as error:
        output.complain(str(error))
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt:
        output.complain("interrupted. What finished is kept, and the same command resumes.")
        return 1
    except BrokenPipeError:
        return 1
