"""The options of `envrig export` and `envrig import`."""

from argparse import ArgumentParser


def add_export(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("run", metavar="RUN", help="a run's folder, finished or not")
    add("--format", type=str.lower, choices=["atif", "chat"], help="default: chat if --out is a .jsonl file, else atif")
    add("--out", metavar="PATH", help="default: the folder RUN/atif, or the file RUN/chat.jsonl")
    add("--overwrite", action="store_true", help="replace files that have other content")
    add("--action-format", choices=["tools", "text", "choice"], help="of chats (default: the run's, else tools)")
    add(
        "--env",
        action="append",
        metavar="NAME[:WHERE]",
        help="reset each task to learn its tools, where the run lacks them",
    )
    add = parser.add_argument_group("which episodes").add_argument
    add("--wins", action="store_true", help="only those that were won")
    add("--task", action="append", help="only this task; repeatable")
    add("--purpose", action="append", help="only these, such as eval, baseline, measure or held-out; repeatable")
    add("--secret-solutions", action="store_true", help="also those that play an environment's secret solution")


def add_import(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("files", nargs="+", metavar="FILE_OR_DIR", help="checkpoints (JSON) and corpus rows (JSONL)")
    add("--out", required=True, metavar="DIR", help="the folder for the harness files")
    add("--task", action="append", help="apply every row to this task in place of its own; repeatable")
    add("--env", metavar="NAME[:WHERE]", help="the environment to name in the files (default: each row's own)")
