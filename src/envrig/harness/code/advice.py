"""Advice on how to fix the errors that contracts commonly raise in the sandbox."""

import re

from envrig.core.wording import did_you_mean
from envrig.harness.code.source import ATTRIBUTES
from envrig.sandbox.interpreter import MAX_MEMORY, MAX_SECONDS

NEXT = "next() cannot take a generator expression here. Write `found = [x for x in items if ...]`, then test `found`."
SUB = "re.sub() cannot take a function here. Pass a replacement string, or loop over re.finditer()."
METHOD = "A built-in method must be called where it is named: write `key=lambda x: d.get(x)`, not `key=d.get`."
MEMORY = 'ctx.memory starts empty: read it with `ctx.memory.get("key", default)`, and store what you need in it.'
ARGS = 'The command of a text game is `action.args["text"]`, and `str(action)` gives any action as text.'

_MODULES = {
    "shlex": "Use text.split().",
    "string": 'Write the characters out, such as "0123456789".',
    "textwrap": "Slice the text: text[:80].",
    "enum": "Use plain strings.",
    "heapq": "Use sorted() or min().",
    "difflib": "Compare with `in`, startswith() or re.",
    "uuid": "Use a counter in ctx.memory, or ctx.random.",
    "io": 'Collect strings in a list and "".join() them.',
    "envrig": "Action, Block and Then are predefined: remove the import.",
}
_NAMES = {
    "super": "Use plain functions and dicts in place of inheritance.",
    "Observation": "Assign obs.text or obs.choices, then `return obs`.",
    **{module: f"Add `import {module}` at the top." for module in ("re", "json", "math", "random", "collections")},
}
# Each pattern is searched in the error's message, followed by a newline and the line of code.
_ADVICE = (
    (r"^TimeoutError.*limit", f"A call may take {MAX_SECONDS:g} s. Make sure that every loop ends soon."),
    (r"^MemoryError", f"A contract may hold {MAX_MEMORY // 2**20} MB. Build and keep less data."),
    (r"^RecursionError", "Use a loop in place of recursion."),
    (r"^SyntaxError.*\n`", "Give the code alone, without Markdown fences."),
    (r"'del' statement", "Write `d.pop(key)` or `items.pop(index)` in place of `del`."),
    (r"support yield", "Build a list and return it."),
    (r"method decorators", "Use a plain function."),
    (r"subclassing", "Use the built-in types as they are; to stop an action, return Block(reason)."),
    (r"not an iterator\n.*\bnext\(", NEXT),
    (r"callable replacement", SUB),
    (r"'re' has no attribute '(VERBOSE|X)'", "Write the pattern on one line, or start it with (?x)."),
    (r"'(?:str|dict|list|set)' .*no attribute '(\w+)'\n.*\.\1\b(?!\()", METHOD),
    (r"^PermissionError|not supported in this environment", "A contract has no files, network or environment."),
    (r"^KeyError.*\n.*\.memory\[", MEMORY),
    (
        r"^KeyError.*\n.*\.args\[",
        'Tools have different arguments: test action.tool first, or use action.args.get("name").',
    ),
    (r"^KeyError.*\n.*\.state\[", 'Use a key that the state has, or `ctx.state.get("key")`.'),
    (r"'NoneType'.*\n.*\.choices", "obs.choices is None where nothing is offered: test `if obs.choices:` first."),
    (r"'Action' object is not", ARGS),
    (r"'_obs' object is not", "The observation's text is `obs.text`."),
    (r"'_ctx' object is not", "Keep values in the dict `ctx.memory`."),
    (r"JSONDecodeError.*\n.*\.text", "obs.text is plain text, which need not be JSON."),
    (r"__init__.*\n.*\bBlock\(", 'Write Block("reason").'),
    (r"__init__.*\n.*\bThen\(", "Write Then([action, ...])."),
    (r"__init__.*\n.*\bAction\(", 'Write Action("tool", {"name": value}), or Action("do", {"text": "command"}).'),
)


def advice(message: str, line: str) -> str:
    """How to repair the line that gave this error, or nothing."""
    if found := re.search(r"No module named '(\w+)", message):
        return for_module(found[1])
    if found := re.search(r"^NameError: name '(\w+)'", message):
        return for_name(found[1])
    if found := re.search(r"'(?:(Action)|_(obs|ctx))' object has no attribute '(\w+)'", message):
        return for_attribute(found[2] or "action", found[3])
    text = f"{' '.join(message.split())}\n{line:.300}"
    return next((words for pattern, words in _ADVICE if re.search(pattern, text)), "")


def for_module(name: str) -> str:
    return _MODULES.get(name, "Use plain Python, or re, json, math, collections, itertools and functools.")


def for_name(name: str) -> str:
    return _NAMES.get(name, "Define it first: besides Python's common built-ins, only Action, Block and Then exist.")


def for_attribute(owner: str, name: str) -> str:
    known = ATTRIBUTES[owner]
    listing = f"`{owner}` has only {', '.join(known)}.{did_you_mean(name, known)}"
    return f"{listing} {ARGS}" if owner == "action" else listing
