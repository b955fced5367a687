"""The commands and their options. An option that is not given stays out, so the library's default holds."""

from argparse import SUPPRESS, Action, ArgumentParser, BooleanOptionalAction
from typing import Any

from envrig.cli import duel_options, serve_options, transfer_options
from envrig.cli.shared_options import add_env_options, add_model_options, add_run_options
from envrig.cli.usage import Parser

_RUN_OR_LOGS = "a run's folder, or a file or folder of logs"


def make_parser() -> ArgumentParser:
    parser = Parser(
        prog="envrig",
        description="Reshape frozen agent environments around an agent's weaknesses, and prove the result solvable.",
        epilog="Start with `envrig rig`, which needs no key or download.",
    )
    parser.add_argument("--version", action=_Version, nargs=0, default=SUPPRESS, help="print the version")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary, add_options in _COMMANDS:
        command = commands.add_parser(
            name, help=summary, description=summary, argument_default=SUPPRESS, allow_abbrev=False
        )
        add_options(command)
        command.add_argument("--json", action="store_true", help="print the result as JSON")
    return parser


def _rig(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("rigging").add_argument
    add("--designer", help="a model, or search (default: the agent's model, else search)")
    add("--band", nargs=2, type=float, metavar=("LO", "HI"), help="the rates to aim for (default 0.3 0.7)")
    add("--max-rollouts", type=int, metavar="N", help="for each task (default 30, or 400 for agents that are free)")
    add("--rounds", type=int, metavar="N", help="drafts that the designer may write for a task (default 5)")
    add("--rule", choices=["curve", "paper"], help="paper: accept on five rollouts, for comparison")
    add("--objective", choices=["band", "steps"], help="steps: shorten wasteful wins")
    add("--focus", metavar="TEXT", help='the weakness to aim at, such as "submits without running tests"')
    add("--prover", metavar="AGENT", help="a stronger agent that looks for witnesses")
    add("--demos", metavar="FILE", help="demonstrations to take witnesses from")
    add("--baseline", metavar="RUN", help="an earlier eval run of this agent, whose episodes are reused")
    add_run_options(parser)


def _eval(parser: ArgumentParser) -> None:
    parser.add_argument("--harness", action="extend", nargs="+", metavar="FILE_OR_DIR", help="play these harnesses")
    parser.add_argument("--rollouts", type=int, metavar="N", help="episodes for each task or harness (default 1)")
    add_run_options(parser)


def _evolve(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("experiment").add_argument
    add("--config", metavar="FILE", help="settings, such as a file of recipes/; the command line wins")
    add("--seeds", type=int, metavar="N", help="repeats of each arm, counted from --seed (default 3)")
    add("--steps", type=int, metavar="N", help="the agent's steps for each arm and seed (default 30000)")
    add("--solutions", action=BooleanOptionalAction, help="whether rigging may call solution() (default: it may)")
    add("--held-out", action="append", metavar="SPLIT", help="repeatable (default: the environment's)")
    add("--sample", type=int, metavar="N", help="train on a fixed draw of N tasks")
    add("--held-out-sample", type=int, metavar="N", help="judge on a fixed draw of N tasks of each held-out split")
    add("--rollouts", type=int, metavar="N", help="episodes of each held-out task at a checkpoint (default 1)")
    add("--checkpoints", type=int, metavar="N", help="points on each curve (default 4)")
    add("--band", nargs=2, type=float, metavar=("LO", "HI"), help="the rates at which a dial stays (default 0.3 0.7)")
    add("--components", nargs="+", metavar="KIND", help="any of stage, contract and chain (default: all)")
    add("--rerig", action=BooleanOptionalAction, help="whether harnesses follow the agent (default: they do)")
    add("--learning-rate", nargs="+", type=float, metavar="X", help="the learner's: for both arms, or original, rigged")
    add("--generated", metavar="PATH", help="add an arm that trains on authored environments, such as duel author's")
    add = parser.add_argument_group("skills, by which a model or your own agent learns").add_argument
    add("--inducer", metavar="MODEL", help="writes the skills (default: the agent's model)")
    add("--designer", help="a model, or search (default: the agent's model, else search)")
    add("--max-rollouts", type=int, metavar="N", help="for rigging one task (default 15)")
    add("--check-skills", type=int, metavar="N", help="drop a skill unless it helps in N pairs of training episodes")
    add_run_options(parser)


def _check(parser: ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE_OR_DIR", help="harness files, or a folder or run of them")
    add_env_options(parser)


def _play(parser: ArgumentParser) -> None:
    parser.add_argument("--task", help="the task (default: the harness's)")
    parser.add_argument(
        "--task-seed", type=int, metavar="N", help="the environment's seed (default: the harness's, or 0)"
    )
    parser.add_argument("--harness", metavar="FILE", help="play through this harness")
    parser.add_argument("--actions", metavar="FILE", help="a JSON list of actions (default: read from the keyboard)")
    parser.add_argument("--seed", type=int, metavar="N", help="the contracts' seed (default 0)")
    add_env_options(parser)


def _diagnose(parser: ArgumentParser) -> None:
    parser.add_argument("path", metavar="RUN_OR_LOGS", help=_RUN_OR_LOGS)
    parser.add_argument("--focus", metavar="TEXT", help="rank this weakness first")
    parser.add_argument("--model", help="add this model's reading of the episodes")
    add_model_options(parser.add_argument)


def _skills(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("path", metavar="RUN_OR_LOGS", help=_RUN_OR_LOGS)
    add("--model", required=True, help="the model that writes the skills")
    add("--out", required=True, metavar="DIR", help="the bank's folder; the same command resumes")
    add("--task", action="append", help="only this task; repeatable")
    add("--limit", type=int, metavar="N", help="only the first N tasks")
    add_model_options(add)
    add("--concurrency", type=int, metavar="N", help="calls at once (default 16)")
    add("--max-tokens", type=int, metavar="N", help="stop, resumably, after so many tokens")
    add("--max-cost", type=float, metavar="USD", help="stop, resumably, after so much money")


def _report(parser: ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="a run's folder, finished or not")
    parser.add_argument("--task", action="append", help="show only this task's episodes; repeatable")
    parser.add_argument("--episodes", type=int, metavar="N", help="the most episodes to show (default 500)")


def _init(parser: ArgumentParser) -> None:
    parser.add_argument("folder", nargs="?", metavar="DIR", help="default: the current folder")


class _Version(Action):
    def __call__(self, parser: ArgumentParser, *_: Any, **__: Any) -> None:
        from importlib.metadata import version

        print(f"envrig {version('envrig')}")
        parser.exit()


_COMMANDS = (
    ("rig", "Write certified harnesses aimed at an agent's weaknesses.", _rig),
    ("eval", "Measure an agent on tasks or harnesses.", _eval),
    ("diagnose", "Find an agent's weaknesses in a run or in logs.", _diagnose),
    ("evolve", "Rig, learn and repeat, then compare with plain training on held-out tasks.", _evolve),
    ("skills", "Induce a bank of skills from a run or from logs.", _skills),
    ("check", "Certify harness files.", _check),
    ("play", "Play one episode from a list of actions or at the keyboard.", _play),
    ("report", "Write a run's report as one HTML file.", _report),
    ("duel", "Have models author environments, audit them, and play each other's.", duel_options.add_duel),
    ("serve", "Offer an environment or harnesses over OpenEnv or MCP.", serve_options.add_serve),
    ("export", "Write a run's episodes as ATIF or as chats.", transfer_options.add_export),
    ("import", "Convert EnvHarness's checkpoints and corpus rows to harness files.", transfer_options.add_import),
    ("init", "Write a small environment, agent and test to edit.", _init),
)
