"""The commands. Each has a module, `NAME_command`, with `add_options(parser)` and `run(given, output)`."""

import re
import sys
from argparse import SUPPRESS, Action, ArgumentParser
from difflib import get_close_matches
from importlib import import_module
from typing import Any, NoReturn

_COMMANDS = {
    "rig": "Write certified harnesses aimed at an agent's weaknesses.",
    "eval": "Measure an agent on tasks or harnesses.",
    "compare": "Say whether one run is better than another, task by task.",
    "diagnose": "Find an agent's weaknesses in a run or in logs.",
    "evolve": "Rig, learn and repeat, then compare with plain training on held-out tasks.",
    "skills": "Induce a bank of skills from a run or from logs.",
    "check": "Certify harness files.",
    "play": "Play one episode from a list of actions or at the keyboard.",
    "report": "Write a run's report as one HTML file.",
    "duel": "Have models author environments, audit them, and play each other's.",
    "serve": "Offer tasks or harnesses over OpenEnv or MCP, or a curriculum to trainers.",
    "export": "Write a run's episodes as ATIF or as chats.",
    "import": "Convert EnvHarness's checkpoints and corpus rows to harness files.",
    "init": "Write a small environment, agent and test to edit.",
}
_SUBCOMMANDS = {
    "duel": {
        "author": "Have a model write environments, and repair them from the audit's faults.",
        "audit": "Find the faults of authored environments; with --model, also those that need English.",
        "run": "Have models write environments and play each other's, and rate them.",
    }
}


def make_parser() -> "Parser":
    parser = Parser(
        prog="envrig",
        description="Reshape frozen agent environments around an agent's weaknesses, and prove the result solvable.",
        epilog="Start with `envrig rig`, which needs no key or download.",
    )
    parser.add_argument("--version", action=_Version, nargs=0, default=SUPPRESS, help="print the version")
    _add_commands(parser, _COMMANDS, "")
    return parser


def _add_commands(parser: "Parser", summaries: dict[str, str], prefix: str) -> None:
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, summary in summaries.items():
        # An option that is not given stays out of the result, so the settings model's default holds.
        command = commands.add_parser(
            name, help=summary, description=summary, argument_default=SUPPRESS, allow_abbrev=False
        )
        if name in _SUBCOMMANDS:
            _add_commands(command, _SUBCOMMANDS[name], f"{name}_")
            command.add_argument("--json", action="store_true", help=SUPPRESS)
        else:
            command.module = f"envrig.cli.{prefix}{name}_command"


class Parser(ArgumentParser):
    """Reports wrong use in one line, and imports a command only when it is chosen, so that `--help` is quick."""

    module: str | None = None

    def load(self) -> None:
        """Add the command's options, if that has not been done."""
        if self.module and not self.get_default("command"):
            command = import_module(self.module)
            self.set_defaults(command=command.run)
            command.add_options(self)
            self.add_argument("--json", action="store_true", help="print the result as JSON")

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> tuple[Any, list[str]]:
        """Refuses unknown arguments here, where the command's own options can be suggested."""
        self.load()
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


class _Version(Action):
    def __call__(self, parser: ArgumentParser, *_: Any, **__: Any) -> None:
        from importlib.metadata import version

        print(f"envrig {version('envrig')}")
        parser.exit()
