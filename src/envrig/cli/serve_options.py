"""The options of `envrig serve`."""

from argparse import ArgumentParser

from envrig.cli.shared_options import add_env_options


def add_serve(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("offer").add_argument
    add("--harness", action="extend", nargs="+", metavar="FILE_OR_DIR", help="offer these (default: the bare tasks)")
    add("--split", action="append", help="repeatable (default: the environment's first)")
    add("--task", action="append", help="repeatable")
    add("--task-seed", type=int, metavar="N", help="the environment's seed (default 0)")
    add("--limit", type=int, metavar="N", help="only the first N")
    add("--seed", type=int, metavar="N", help="the contracts' seed (default 0)")
    add("--out", metavar="RUN", help="record the episodes here (default with --mcp: under runs/)")
    add("--mcp", action="store_true", help="give one episode to an MCP client on stdin and stdout")
    add = parser.add_argument_group("OpenEnv server").add_argument
    add("--host", help="default 127.0.0.1; any address that is not loopback needs a token")
    add("--port", type=int, metavar="N", help="default 8000; 0 takes any free port")
    add("--token-file", metavar="FILE", help="holds the token that clients must send (default: $ENVRIG_SERVE_TOKEN)")
    add("--max-sessions", "--concurrency", type=int, metavar="N", help="sessions at once (default 256)")
    add("--max-message", type=int, metavar="BYTES", help="the largest message taken (default 1048576)")
    add("--idle-timeout", type=float, metavar="SECONDS", help="free a session that is silent so long (default 900)")
    add("--metric", choices=["success", "score"], help="what the reward is (default score)")
    add_env_options(parser)
