"""Reads the published rows, and the recipes that build an instance without its image."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, StringConstraints, ValidationError

from envrig.core.args import arg, env_arg
from envrig.core.errors import InputError
from envrig.system.limits import read_text

GET_ROWS = "Get the rows with: hf download SWE-bench/SWE-bench_Verified --repo-type dataset --local-dir verified"
_SUFFIXES = (".jsonl", ".json", ".parquet")
_PEEKED = 1 << 20
_MAX_BYTES = 1_000_000_000


def _lines(patch: str) -> str:
    return patch if patch.endswith("\n") else f"{patch}\n"


_Id = Annotated[str, StringConstraints(strip_whitespace=True, pattern=r"^\w[\w.-]*$")]
_Patch = Annotated[str, Field(min_length=1), AfterValidator(_lines)]
_Tests = Annotated[tuple[str, ...], BeforeValidator(lambda v: json.loads(v) if isinstance(v, str) else v)]


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, hide_input_in_errors=True, coerce_numbers_to_str=True)

    instance_id: _Id


class Row(_Record):
    """Only rows published for swebench 5 have the last four fields."""

    repo: str
    base_commit: Annotated[str, Field(pattern=r"^[0-9a-f]+$")]
    problem_statement: Annotated[str, Field(min_length=1)]
    patch: _Patch
    test_patch: _Patch
    fail_to_pass: Annotated[_Tests, Field(min_length=1)]
    pass_to_pass: _Tests
    version: str = ""
    image: Annotated[str, Field(pattern=r"^\w\S*$")] | None = None
    eval_script: str | None = None
    log_parser: str | None = None
    eval_type: str | None = None


class Recipe(_Record):
    sdist: Annotated[str, Field(pattern=r"^\w[\w.-]*-\d[\w.]*$")]
    sdist_sha256: Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
    python: Annotated[str, Field(pattern=r"^3\.\d+(\.\d+)?$")]
    deps: tuple[Annotated[str, Field(pattern=r"^\w[\w.-]*==[\w.!+]+$")], ...] = ()
    test_command: Annotated[str, Field(min_length=1)]
    log_parser: str | None = None


@dataclass(frozen=True, slots=True)
class Data:
    rows: dict[str, Row]
    recipes: dict[str, Recipe]
    files: tuple[Path, ...]
    """Those that the rows came from."""


R = TypeVar("R", bound=_Record)


def read_data(path: Path, recipes: Path | None) -> Data:
    """`path` holds rows or recipes. What it lacks is looked for in the files beside it, unless `recipes` is given."""
    file = _file(path)
    if _holds(file, "sdist"):
        own = _read(file, Recipe)
        files = [file] if _holds(file, "problem_statement") else list(_beside(file, "problem_statement"))
        rows = {key: row for other in files for key, row in _read(other, Row).items()}
        if missing := [key for key in own if key not in rows]:
            raise InputError(
                f"{file} holds recipes, and no file beside it has the row of {missing[0]}. Write "
                f"{arg('env', 'swebench:ROWS')} {env_arg('recipes', file)}. {GET_ROWS}"
            )
        chosen = own | (_read(_file(recipes), Recipe) if recipes else {})
        return Data({key: rows[key] for key in own}, chosen, tuple(other.absolute() for other in files))
    rows = _read(file, Row)
    files = [_file(recipes)] if recipes else list(_beside(file, "sdist"))
    found = {key: recipe for other in files for key, recipe in _read(other, Recipe).items() if key in rows}
    if recipes and not found:
        raise InputError(f"{env_arg('recipes', recipes)} has no recipe for any instance of {file}.")
    return Data(rows, found, (file.absolute(),))


def _file(path: Path) -> Path:
    if path.is_dir():  # as Hugging Face lays a data set out
        files = [*path.glob("data/test-*.parquet"), *path.glob("test-*.parquet")]
        files = files or list(_beside(path / "_", "problem_statement"))
        if len(files) != 1:
            raise InputError(f"{path} holds {len(files)} files of SWE-bench rows. Name one. {GET_ROWS}")
        return files[0]
    if not path.is_file():
        raise InputError(f"{path}: no such file. {GET_ROWS}")
    return path


def _beside(file: Path, key: str) -> Iterator[Path]:
    for other in sorted(file.parent.iterdir()):
        if other != file and other.suffix.lower() in _SUFFIXES and other.is_file() and _holds(other, key):
            yield other


def _holds(file: Path, key: str) -> bool:
    """Whether the file's records have this field, judged without reading all of what may be any large file."""
    with suppress(OSError, ValueError):
        if file.suffix.lower() == ".parquet":
            from pyarrow.parquet import read_schema

            return key in read_schema(file).names
        with file.open("rb") as stream:
            start = stream.read(_PEEKED).lower()
        return all(f'"{name}":'.encode() in start for name in ("instance_id", key))
    return False


def _read(file: Path, kind: type[R]) -> dict[str, R]:
    records: dict[str, Any] = _read_once(file, kind, file.stat().st_mtime_ns)
    return records


@lru_cache(maxsize=8)
def _read_once(file: Path, kind: type[_Record], _changed: int) -> dict[str, _Record]:
    records: dict[str, _Record] = {}
    for place, value in _values(file):
        try:
            fields = {str(name).lower(): v for name, v in value.items()} if isinstance(value, dict) else value
            record = kind.model_validate(fields)
        except ValidationError as error:
            first = error.errors()[0]
            field = ".".join(map(str, first["loc"])) or "it"
            raise InputError(
                f"{file}, {place} is no SWE-bench {kind.__name__.lower()}: {field}: {first['msg']}."
            ) from None
        if records.setdefault(record.instance_id, record) != record:
            raise InputError(f"{file}, {place}: {record.instance_id} comes twice, with different values. Keep one.")
    if not records:
        raise InputError(f"{file} is empty. {GET_ROWS}")
    return records


def _values(file: Path) -> list[tuple[str, object]]:
    place = "line 1"
    try:
        if file.suffix.lower() == ".parquet":
            from pyarrow.parquet import read_table

            return [(f"row {n}", row) for n, row in enumerate(read_table(file).to_pylist(), 1)]
        text = read_text(file, _MAX_BYTES)
        if text.lstrip().startswith("["):
            place = "its list"
            return [(f"row {n}", row) for n, row in enumerate(json.loads(text), 1)]
        values: list[tuple[str, object]] = []
        for number, line in enumerate(text.split("\n"), 1):
            place = f"line {number}"
            values += [(place, json.loads(line))] if line.strip() else []
        return values
    except (json.JSONDecodeError, RecursionError) as error:
        raise InputError(f"{file}, {place} is not JSON ({error}). Give JSON Lines, a JSON list or Parquet.") from None
    except (OSError, ValueError) as error:
        raise InputError(f"{file} cannot be read as JSON or as Parquet: {error!s:.200}.") from None
