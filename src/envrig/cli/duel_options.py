"""The options of `envrig duel`."""

from argparse import SUPPRESS, ArgumentParser
from typing import Any

from envrig.cli.shared_options import Pair, add_model_options, add_worker_options


def add_duel(parser: ArgumentParser) -> None:
    commands = parser.add_subparsers(dest="subcommand", required=True, metavar="COMMAND")
    for name, summary, add_options in _COMMANDS:
        command = commands.add_parser(
            name, help=summary, description=summary, argument_default=SUPPRESS, allow_abbrev=False
        )
        add_options(command)
        command.add_argument("--json", action="store_true", help="print the result as JSON")


def _author(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--model", "--author", "--agent", required=True, help="the model that writes")
    add("--count", "--limit", type=int, metavar="N", help="environments to write (default 1); may grow on resuming")
    _writing(add)
    add("--out", metavar="DIR", help="gets the valid files, and the others in DIR/invalid (default: under runs/)")
    _calling(add)


def _audit(parser: ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE_OR_DIR")


def _run(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("players").add_argument
    several: dict[str, Any] = {"action": "extend", "nargs": "+"}
    add("named", nargs="*", metavar="MODEL", help="as --model")
    add("--model", "--models", "--author", "--agent", **several, help="writes and plays; repeatable")
    add("--solver", **several, metavar="AGENT", help="only plays: a model, reference, random, idle or py:FILE:NAME")
    add("--pool", "--env", **several, metavar="PATH", help="files or folders to play too; `sound` is the built-in set")
    add = parser.add_argument_group("rules").add_argument
    add("--count", "--limit", type=int, metavar="N", help="environments that each model writes (default 3)")
    _writing(add)
    add("--seeds", type=int, metavar="N", help="of each environment, played without and with the hint (default 4)")
    add("--countermoves", type=int, metavar="N", help="environments that an author revises, once each (default 1)")
    add("--judgements", type=int, metavar="N", help="episodes of each solver and environment to judge (default 2)")
    add("--max-steps", type=int, metavar="N", help="replace the environments' step budgets")
    add = parser.add_argument_group("run").add_argument
    add("--out", metavar="RUN", help="the run's folder; name it again to resume or add players (default: under runs/)")
    add("--action-format", choices=["tools", "text"], help="how a model gives its actions (default tools)")
    _calling(add)
    add_worker_options(add)
    add("--author-option", dest="author_options", action=Pair, metavar="KEY=VALUE", help="the same, for writing files")
    add("--csv", action="store_true", help="print the matrix as CSV; the run's folder gets every table as CSV anyway")


def _writing(add: Any) -> None:
    add("--kind", action="append", help="sql, cli or service; repeatable (default: each in turn)")
    add("--topic", metavar="TEXT", help="what the environments are about (default: another everyday topic for each)")
    add("--rounds", type=int, metavar="N", help="repairs from the audit's faults, after the first try (default 2)")


def _calling(add: Any) -> None:
    add("--seed", type=int, metavar="N", help="of the models' sampling and the default topics (default 0)")
    add("--concurrency", type=int, metavar="N", help="calls or episodes at once (default 16)")
    add("--timeout", type=float, metavar="SECONDS", help="for one call or step (default 600)")
    add("--max-tokens", type=int, metavar="N", help="stop, resumably, after so many tokens")
    add("--max-cost", type=float, metavar="USD", help="stop, resumably, after so much money")
    add_model_options(add)


_COMMANDS = (
    ("author", "Have a model write environments, and repair them from the audit's faults.", _author),
    ("audit", "Find the faults of authored environments, without a model.", _audit),
    ("run", "Have models write environments and play each other's, and rate them.", _run),
)
