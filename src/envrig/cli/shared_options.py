"""The options that several commands take."""

import json
from argparse import Action, ArgumentParser, Namespace
from typing import Any


def add_env_options(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("environment").add_argument
    add("--env", action="append", metavar="NAME[:WHERE]", help="house (default), a benchmark, or py:FILE:NAME")
    add("-o", "--option", dest="options", action=Pair, metavar="KEY=VALUE", help="an option of the environment")
    add("--max-steps", type=int, metavar="N", help="replace the environment's step budget")
    add("--success-at", type=float, metavar="X", help="count a score of at least X as success")
    add("--timeout", type=float, metavar="SECONDS", help="for one call or step (default 600)")


def add_run_options(parser: ArgumentParser) -> None:
    add_env_options(parser)
    add = parser.add_argument_group("tasks").add_argument
    add("--split", action="append", help="repeatable (default: the environment's first)")
    add("--task", action="append", help="repeatable")
    add("--task-seed", type=int, metavar="N", help="the environment's seed (default 0)")
    add("--limit", type=int, metavar="N", help="only the first N")
    add = parser.add_argument_group("agent").add_argument
    add("--agent", help="learner (default), learner:FILE, reference, random, idle, py:FILE:NAME, or a model")
    add("--action-format", choices=["tools", "text", "choice"], help="how a model gives its actions (default tools)")
    add_model_options(add)
    add("--skills", metavar="DIR", help="a bank of skills; the agent is shown the five that best fit its goal")
    add("--embedder", help="compares goals and skills: words (default), onnx:FOLDER_OR_REPOSITORY, or a model")
    add("--metric", choices=["success", "score"], help="what rates and bands are about (default success)")
    add = parser.add_argument_group("run").add_argument
    add("--out", metavar="RUN", help="the run's folder (default: under runs/, named for the settings)")
    add("--seed", type=int, metavar="N", help="the agent's and the contracts' seed (default 0)")
    add("--concurrency", type=int, metavar="N", help="episodes at once (default 16 with a model)")
    add_worker_options(add)
    add("--max-tokens", type=int, metavar="N", help="stop, resumably, after so many tokens")
    add("--max-cost", type=float, metavar="USD", help="stop, resumably, after so much money")
    add("--dry-run", action="store_true", help="estimate the cost and call no model")


def add_worker_options(add: Any) -> None:
    add(
        "--workers",
        type=int,
        metavar="N",
        help="play in N processes (default: only in this one; with --ray, one a CPU)",
    )
    add("--ray", metavar="ADDRESS", help="play on the Ray cluster at HOST:PORT, or auto")


def add_model_options(add: Any) -> None:
    add("--model-option", dest="model_options", action=Pair, metavar="KEY=VALUE", help="a field of every request")


class Pair(Action):
    """Collects KEY=VALUE options. A value that is JSON, such as 3 or true, is read as JSON."""

    def __call__(self, parser: ArgumentParser, namespace: Namespace, values: Any, option: str | None = None) -> None:
        key, equals, text = values.partition("=")
        if not key or not equals:
            parser.error(f"{option} takes KEY=VALUE")
        try:
            value = json.loads(text)
        except ValueError:
            value = text
        vars(namespace).setdefault(self.dest, {})[key] = value
