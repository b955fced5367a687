"""Reads the action that a person typed."""

import ast
import json
from collections.abc import Sequence

from envrig.core.types import DO, Action, Choice, Tool, as_action

FORMS = 'Type a call as tool(name="text", count=2), or as tool {"name": "text"}. Ctrl-D stops.'
_JSON_WORDS = {"true": True, "false": False, "null": None}


def parse_action(line: str, choices: Sequence[Choice], tools: Sequence[Tool]) -> Action:
    """Parse a choice or its number, a command, a call as envrig prints one, or JSON. Else raise ValueError."""
    for number, choice in enumerate(choices, 1):
        if line in (str(number), str(choice)):
            return as_action(choice)
    if line.startswith("{"):
        return as_action(json.loads(line))
    if [tool.name for tool in tools] == [DO.name]:
        return as_action(line)
    name, bracket, rest = line.partition("(")
    if bracket and len(name.split()) == 1 and "{" not in name:
        return Action(name.strip(), _keywords(rest))
    name, _, args = line.partition(" ")
    return as_action({"tool": name, "args": json.loads(args or "{}")})


def _keywords(rest: str) -> dict[str, object]:
    """The arguments in what follows a call's opening bracket. Nothing is run."""
    try:
        match _JsonWords().visit(ast.parse(f"tool({rest}", mode="eval").body):
            case ast.Call(func=ast.Name(), args=[], keywords=keywords) if all(one.arg for one in keywords):
                args = {one.arg: ast.literal_eval(one.value) for one in keywords}
                return dict(json.loads(json.dumps(args)))
    except (SyntaxError, TypeError, RecursionError, MemoryError) as error:
        raise ValueError(error) from None
    raise ValueError("each argument needs its name")


class _JsonWords(ast.NodeTransformer):
    def visit_Name(self, node: ast.Name) -> ast.expr:
        return ast.Constant(_JSON_WORDS[node.id]) if node.id in _JSON_WORDS else node
