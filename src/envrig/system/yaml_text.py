"""Reads and writes YAML, within size limits. Only what JSON would read as a number or boolean becomes one."""

import json
import re
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

import yaml

from envrig.core.errors import InputError
from envrig.system.limits import read_bytes

MAX_BYTES = 2_000_000
MAX_VALUES = 50_000
MAX_DEPTH = 40

Place: TypeAlias = tuple[str | int, ...]

_BARE = "bare"
_TAG = "tag:yaml.org,2002:"
_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False}
_NUMBER = re.compile(r"[-+]?((0|[1-9][0-9]{0,400})(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?")
_FREE_FORM = ("args", "options")
_CHARACTER_ADVICE = {"'\\t'": "Indent with spaces, not tabs.", "'`'": "Remove any Markdown fence around it."}
_LOOKALIKES = {
    r"(?:^ *-?|\w\"?:)\xa0": "has a no-break space, as text copied from a web page does. Type a plain space there.",
    r"^ *//": "a comment starts with #, not //.",
}
_SYNTAX_ADVICE = "Check the indentation, commas and brackets, and put text that holds : # [ { * or \\ in 'quotes'."


@dataclass(slots=True)
class Document:
    """A file's data, and the line on which each part of it begins."""

    path: Path
    text_keys: Collection[str]
    """A bare scalar under one of these keys, or in a list under it, is text however it looks."""
    data: Any = None
    lines: dict[Place, int] = field(default_factory=dict)
    _size: int = 0

    def fault(self, line: int, message: str) -> InputError:
        return InputError(f"{self.path}, line {line}: {message}")

    def build(self, node: yaml.Node, place: Place, as_text: bool, line: int) -> Any:
        self.lines[place] = line
        self._size += len(node.value)
        if problem := _exceeded_limit(len(self.lines), len(place)):
            raise self.fault(line, problem)
        if self._size > MAX_BYTES:
            raise self.fault(line, f"its aliases expand to more than {MAX_BYTES:,} characters, which is the limit.")
        if node.tag not in (_BARE, _TAG + "str", _TAG + "seq", _TAG + "map"):
            raise self.fault(line, f"YAML tags such as {node.tag:.80} are not read. Put text with a ! in quotes.")
        if isinstance(node, yaml.SequenceNode):
            if node.flow_style and (stray := next(filter(_is_merged_by_mistake, node.value), None)):
                raise self.fault(_line(stray), "a comma or quotes are missing, or this is a comment, which needs #.")
            return [self.build(item, (*place, n), as_text, _line(item)) for n, item in enumerate(node.value)]
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, place)
        if node.tag == _BARE and not as_text:
            return _plain_scalar(node.value)
        return None if node.tag == _BARE and node.value in ("", "null", "~") else _join_surrogates(node.value)

    def _mapping(self, node: yaml.MappingNode, place: Place) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise self.fault(_line(key), "a key must be plain text. Put text with { or [ in quotes.")
            self._size += len(name := _join_surrogates(key.value))
            if name in mapping:
                first = self.lines[*place, name]
                raise self.fault(_line(key), f"`{name:.80}` is given twice (also on line {first}). Keep one.")
            as_text = name in self.text_keys and not any(part in _FREE_FORM for part in place)
            mapping[name] = self.build(value, (*place, name), as_text, _line(key))
        return mapping


def read(path: Path, text_keys: Collection[str]) -> Document:
    return parse(read_bytes(path, MAX_BYTES), path, text_keys)


def parse(content: bytes, path: Path, text_keys: Collection[str]) -> Document:
    document = Document(path, text_keys)
    if len(content) > MAX_BYTES:
        raise InputError(f"{path}: is larger than {MAX_BYTES:,} bytes, which is the limit.")
    try:
        text = _json_as_yaml(content.decode("utf-8-sig"))
        node = _Composer(text).get_single_node()
    except UnicodeDecodeError as error:
        raise document.fault(content.count(b"\n", 0, error.start) + 1, "is not UTF-8. Save it as UTF-8.") from None
    except yaml.reader.ReaderError as error:
        problem = f"holds the control character U+{error.character:04X}. Remove it, and save the file as UTF-8."
        raise document.fault(text.count("\n", 0, error.position) + 1, problem) from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise document.fault(*_find_lookalike(text, line, error) or (line, _syntax_message(error))) from None
    except (ValueError, OverflowError):
        raise InputError(f"{path}: holds a \\U escape that is no character. Write \\\\ for a backslash.") from None
    if node is None:
        raise InputError(f"{path}: is empty.")
    document.data = document.build(node, (), False, _line(node))
    return document


def dump(data: object) -> str:
    return yaml.dump(data, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=2**30)


class _Composer(yaml.BaseLoader):
    _values = _depth = 0

    def resolve(self, kind: type, value: Any, implicit: Any) -> Any:
        return _BARE if kind is yaml.ScalarNode and implicit[0] else super().resolve(kind, value, implicit)  # type: ignore[no-untyped-call]

    def compose_node(self, parent: Any, index: Any) -> Any:
        self._values += index is not None
        if problem := _exceeded_limit(self._values, self._depth):
            raise yaml.composer.ComposerError(problem=problem, problem_mark=self.get_mark(), note="limit")
        self._depth += 1
        has_bare_tag = getattr(self.peek_event(), "tag", None) == "!"  # type: ignore[no-untyped-call]
        node = super().compose_node(parent, index)
        if node and has_bare_tag:  # YAML would silently drop the ! of `! grep ...`
            node.tag = "!"
        self._depth -= 1
        return node


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)

    def represent_str(self, data: str) -> yaml.ScalarNode:
        if re.search("[\x85\u2028\u2029]", data) or not isinstance(_plain_scalar(data), str):
            return self.represent_scalar(_TAG + "str", data, '"')
        return self.represent_scalar(_TAG + "str", data, "|" if "\n" in data else None)

    def represent_list(self, data: Any) -> yaml.SequenceNode:
        return self.represent_sequence(_TAG + "seq", data, all(isinstance(item, int | float) for item in data))

    def represent_dict(self, data: Any) -> yaml.MappingNode:
        return self.represent_mapping(_TAG + "map", data, data.keys() == {"easy", "hard"})


_Dumper.add_representer(str, _Dumper.represent_str)
_Dumper.add_representer(list, _Dumper.represent_list)
_Dumper.add_representer(tuple, _Dumper.represent_list)
_Dumper.add_representer(dict, _Dumper.represent_dict)


def _line(node: yaml.Node) -> int:
    return int(node.start_mark.line) + 1


def _is_merged_by_mistake(item: yaml.Node) -> bool:
    """Whether YAML took a // comment, or two lines with no comma between them, for one list item."""
    return item.tag == _BARE and (item.start_mark.line != item.end_mark.line or item.value.startswith(("//", "/*")))


def _plain_scalar(text: str) -> Any:
    if _NUMBER.fullmatch(text):
        return int(text) if text.lstrip("+-").isdigit() else float(text)
    return _WORDS.get(text.lower(), text)


def _join_surrogates(text: str) -> str:
    """Joins the UTF-16 surrogate pairs in which JSON escapes characters such as emoji."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")


def _json_as_yaml(text: str) -> str:
    """JSON allows tabs between values and a few characters in strings that PyYAML refuses or reads as line ends."""
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return text
    return re.sub("[\x7f-\x9f\u2028\u2029\ufffe\uffff]", lambda found: f"\\u{ord(found[0]):04x}", text.expandtabs(1))


def _exceeded_limit(values: int, depth: int) -> str | None:
    if depth > MAX_DEPTH:
        return f"is nested more than {MAX_DEPTH} levels deep, which is the limit."
    if values > MAX_VALUES:
        return f"holds more than {MAX_VALUES:,} values (an alias counts each time it is used), which is the limit."
    return None


def _find_lookalike(text: str, line: int, error: yaml.MarkedYAMLError) -> tuple[int, str] | None:
    """Finds a character that looks like YAML syntax but is text. YAML itself would report a later line."""
    head = "\n".join(text.split("\n", line)[:line])
    for pattern, problem in _LOOKALIKES.items():
        if not error.note and (found := re.search(pattern, head, re.MULTILINE)):
            return head.count("\n", 0, found.start()) + 1, f"{problem} Line {line} {_syntax_message(error)}"
    return None


def _syntax_message(error: yaml.MarkedYAMLError) -> str:
    if error.note:
        return str(error.problem)
    start = f" from line {error.context_mark.line + 1}" if error.context_mark else ""
    context = f" ({error.context}{start})" if error.context else ""
    advice = next((words for found, words in _CHARACTER_ADVICE.items() if found in str(error.problem)), _SYNTAX_ADVICE)
    return f"is not valid YAML or JSON: {error.problem:.200}{context}. {advice}"
