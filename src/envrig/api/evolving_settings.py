"""The settings of `evolve`, from keyword arguments and from a file."""

from collections.abc import Mapping
from os import PathLike, fspath
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError
from pydantic_core import ErrorDetails

from envrig.api.options import PathArg, Setup, listed
from envrig.core.errors import InputError
from envrig.harness import yaml_text
from envrig.harness.wording import did_you_mean
from envrig.train.study import KINDS, Kind

FORMAT = 1
_TEXT_KEYS = {"env", "split", "task", "held_out", "agent", "generated"}


def _lower(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


def _number(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("it should be a number")
    return value


def _path(value: object) -> object:
    return fspath(value) if isinstance(value, PathLike) else value


T = TypeVar("T")
Several = Annotated[list[T], BeforeValidator(listed)]
Whole = Annotated[int, BeforeValidator(_number)]
Count = Annotated[Whole, Field(ge=1)]
Positive = Annotated[float, BeforeValidator(_number), Field(gt=0)]


class Experiment(BaseModel):
    """What `evolve` takes beside the shared options."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    seeds: Annotated[Count, Field(le=1000)] = 3
    steps: Count = 30_000
    solutions: bool = True
    held_out: Several[str] = []
    sample: Count | None = None
    held_out_sample: Count | None = None
    rollouts: Count = 1
    checkpoints: Annotated[Count, Field(le=1000)] = 4
    band: Annotated[list[float], Field(min_length=2, max_length=2)] = [0.3, 0.7]
    components: Annotated[Several[Annotated[Kind, BeforeValidator(_lower)]], Field(min_length=1)] = list(KINDS)
    rerig: bool = True
    learning_rate: Annotated[Several[Positive], Field(max_length=2)] = []
    inducer: str | None = None
    designer: str | None = None
    max_rollouts: Count | None = None
    check_skills: Count | None = None
    generated: Annotated[str, BeforeValidator(_path), Field(min_length=1)] | None = None

    @property
    def trained_arms(self) -> int:
        return 3 if self.generated else 2


class _File(Experiment):
    """A file says what the experiment is. Where it is kept and what it may cost belong to the command line."""

    format: Annotated[Whole, Field(ge=FORMAT, le=FORMAT)]
    env: Several[str] = []
    options: dict[str, Any] = {}
    max_steps: Count | None = None
    success_at: Annotated[Positive, Field(le=1)] | None = None
    split: Several[str] = []
    task: Several[str] = []
    task_seed: Whole = 0
    limit: Count | None = None
    agent: str = "learner"
    action_format: Annotated[Literal["tools", "text", "choice"], BeforeValidator(_lower)] = "tools"
    model_options: dict[str, Any] = {}
    embedder: str = "words"
    metric: Annotated[Literal["success", "score"], BeforeValidator(_lower)] = "success"
    seed: Whole = 0


def settle(config: PathArg | None, given: Mapping[str, Any]) -> tuple[Experiment, Setup]:
    """What is given wins over the file, option by option."""
    from_file = {} if config is None else read_config(Path(config))
    merged = {**from_file, **given}
    for name in ("options", "model_options"):
        if name in merged:
            merged[name] = {**from_file.get(name, {}), **given.get(name, {})}
    own = {name: merged.pop(name) for name in Experiment.model_fields if name in merged}
    try:
        return Experiment.model_validate(own), Setup.of(merged)
    except ValidationError as error:
        fault = error.errors()[0]
        raise InputError(f"--{str(fault['loc'][0]).replace('_', '-')} {_cause(fault)}") from None


def read_config(path: Path) -> dict[str, Any]:
    document = yaml_text.read(path, _TEXT_KEYS | {key.replace("_", "-") for key in _TEXT_KEYS})
    if not isinstance(document.data, dict):
        raise document.fault(document.lines[()], "holds no settings, which are keys such as `format: 1` and `seeds`.")
    data: dict[str, Any] = {}
    lines: dict[object, int] = {}
    for key, value in document.data.items():
        name, line = key.strip().lower().replace("-", "_"), document.lines[key,]
        if name in lines:
            raise document.fault(line, f"`{name:.80}` is given twice (also on line {lines[name]}). Keep one.")
        lines[name] = line
        if value is not None:
            data[name] = value
    if isinstance(version := data.get("format"), int | float) and version > FORMAT:
        problem = f"has format {version}, and this envrig reads up to {FORMAT}. Upgrade it: pip install -U envrig"
        raise document.fault(lines["format"], problem)
    try:
        return _File.model_validate(data).model_dump(exclude_unset=True, exclude={"format"})
    except ValidationError as error:
        faults = {fault["loc"][0]: fault for fault in error.errors()}
        messages = [document.fault(lines.get(key, 1), f"`{key!s:.80}` {_cause(f)}") for key, f in faults.items()]
        raise InputError("\n".join(map(str, messages[:5]))) from None


def _cause(fault: ErrorDetails) -> str:
    if fault["type"] == "missing":
        return f"is missing. Begin the file with `format: {FORMAT}`."
    if fault["type"] == "extra_forbidden":
        known = _File.model_fields
        return f"is no setting.{did_you_mean(str(fault['loc'][0]), known)} The settings: {', '.join(known)}."
    problem = fault["msg"].removeprefix("Value error, ").replace("Input", "it").replace("List", "it")
    return f"is {fault['input']!r:.80}, but {problem}."
