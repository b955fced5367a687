"""The documents, listed once. What an agent writes is looked up in that list and never used as a path."""

from codecs import BOM_UTF8
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

import re2  # type: ignore[import-untyped]

from envrig.core.args import env_arg
from envrig.core.errors import InputError
from envrig.envs.officeqa._questions import UPSTREAM

_SUFFIXES = (".txt", ".md")
_EXCERPT = 400


class Documents:
    """The text files under a folder, but for hidden ones, links that lead out of it, and the questions' file."""

    def __init__(self, folder: Path, questions: Path) -> None:
        root = folder.resolve()
        self._paths = {
            path.relative_to(root).as_posix(): path
            for path in sorted(root.rglob("*"))
            if path.suffix.lower() in _SUFFIXES
            and not any(part.startswith(".") for part in path.relative_to(root).parts)
            and path.is_file()
            and path.resolve().is_relative_to(root)
            and path.resolve().suffix.lower() in _SUFFIXES
            and not path.samefile(questions)
        }
        if not self._paths:
            problem = "holds no .txt or .md file (links out of it do not count)" if root.is_dir() else "is no folder"
            raise InputError(
                f"{env_arg('docs')}: {folder} {problem}. Unpack the transformed bulletins of {UPSTREAM} there."
            )
        self.names = list(self._paths)
        self._by_stem = {PurePosixPath(name).stem.lower(): name for name in self.names}

    def source(self, cited: str) -> str | None:
        """The document that the CSV means, which may cite it as a PDF or with a folder."""
        return self._by_stem.get(PurePosixPath(cited).stem.lower())

    def matching(self, pattern: str) -> list[str]:
        """By whole name, glob or folder, in any letter case. A bare file name is found in any folder."""
        pattern = pattern.strip().removeprefix("./")
        if pattern in self._paths:
            return [pattern]
        pattern = "*" if pattern in ("", ".") else pattern.lower().replace("**/", "*")
        forms = (pattern, f"*/{pattern}", f"{pattern.rstrip('/')}/*")
        return [name for name in self.names if any(fnmatchcase(name.lower(), form) for form in forms)]

    def lines(self, name: str) -> list[str]:
        return self._data(name).decode(errors="replace").removesuffix("\n").split("\n")

    def search(self, pattern: str, names: Sequence[str]) -> Iterator[str]:
        """`NAME:LINE: text` for each line that matches. A pattern that RE2 refuses raises ValueError."""
        options = re2.Options()
        options.case_sensitive = options.log_errors = False
        options.never_nl = options.never_capture = True
        try:
            expression = re2.compile(b"(?m)" + pattern.encode(errors="replace"), options)
        except re2.error as error:
            raise ValueError(error.args[0].decode(errors="replace").replace("(?m)", "")) from None
        for name in names:
            data = self._data(name)
            start, number = 0, 1
            while start < len(data) and (match := expression.search(data, start)):
                number += data.count(b"\n", start, match.start())
                before = data[data.rfind(b"\n", 0, match.start()) + 1 : match.start()]
                start = data.find(b"\n", match.start()) + 1 or len(data)
                yield f"{name}:{number}: {_excerpt(before, data[match.start() : start])}"
                number += 1

    def _data(self, name: str) -> bytes:
        return self._paths[name].read_bytes().removeprefix(BOM_UTF8).replace(b"\r\n", b"\n")


def _excerpt(before: bytes, rest: bytes) -> str:
    """A line, or of a long one the part around the match with which `rest` begins."""
    lead = before.decode(errors="replace")
    line = lead + rest.decode(errors="replace").rstrip()
    first = max(0, min(len(lead) - _EXCERPT // 4, len(line) - _EXCERPT))
    return "…" * (first > 0) + line[first : first + _EXCERPT] + "…" * (first + _EXCERPT < len(line))
