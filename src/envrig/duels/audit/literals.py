"""The constants that a function can reach in the file's text."""

import ast
from dataclasses import replace

from envrig.envs.authored.program import Program
from envrig.sandbox.source import parse


def literals(program: Program, *functions: str) -> list[ast.Constant]:
    """Those in the functions, and in the top-level functions and values that they name, directly or through others."""
    defined: dict[str, list[ast.stmt]] = {}
    for statement in parse(program.source).body:
        if isinstance(statement, ast.FunctionDef | ast.ClassDef):
            names = {statement.name}
        else:
            names = {n.id for n in ast.walk(statement) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
        for name in names:
            defined.setdefault(name, []).append(statement)
    found, wanted = [], list(functions)
    while wanted:
        nodes = [node for statement in defined.pop(wanted.pop(), ()) for node in ast.walk(statement)]
        docs = {(node.lineno, node.col_offset) for node in nodes if isinstance(node, ast.Expr) and _is_text(node.value)}
        found += [
            node for node in nodes if isinstance(node, ast.Constant) and (node.lineno, node.col_offset) not in docs
        ]
        wanted += [node.id for node in nodes if isinstance(node, ast.Name)]
    return found


def _is_text(node: ast.expr) -> bool:
    return isinstance(node, ast.Constant) and isinstance(node.value, str)


def with_number(program: Program, literal: ast.Constant, number: float) -> Program:
    """The program with one numeric constant changed."""
    lines = program.source.encode().split(b"\n")
    line = lines[literal.lineno - 1]
    lines[literal.lineno - 1] = line[: literal.col_offset] + repr(number).encode() + line[literal.end_col_offset :]
    return replace(program, source=b"\n".join(lines).decode(errors="replace"))
