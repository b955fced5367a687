"""The settings that several commands share. Each command's own model is in its module."""

from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from os import PathLike
from typing import Annotated, Any, Literal, Self, TypeAlias, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator, WrapValidator, model_validator

from envrig.api.keywords import Option, Settings
from envrig.core.args import arg
from envrig.core.band import Band
from envrig.core.env import Env
from envrig.core.errors import InputError
from envrig.core.session import Session
from envrig.harness.spec import Harness
from envrig.models.chat import Model
from envrig.models.prices import Prices, read_prices
from envrig.runtime.pool import DEFAULT_TIMEOUT

_MOST_LOCAL_WORKERS = 256


def listed(value: object) -> list[Any]:
    """The value as a list. A repeatable argument may be given once, without a list."""
    if isinstance(value, list | tuple):
        return list(value)
    return [] if value is None else [value]


def _number(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("it should be a number")
    return value


def _keep_int(value: object, check: Callable[[object], float]) -> object:
    """A run's default folder is named for its settings as JSON, in which 1 and 1.0 differ."""
    checked = check(value)
    return value if type(value) is int else checked


def _instance(*kinds: type, called: str) -> PlainValidator:
    def check(value: object) -> object:
        if not isinstance(value, kinds):
            raise ValueError(f"it should be {called}")
        return value

    return PlainValidator(check)


def _name_or_object(value: object) -> object:
    """Objects are checked where they are used."""
    if type(value) in (list, tuple, dict, int, float, bool):
        raise ValueError("it should be one name or object")
    return value


def _band(rates: Sequence[float]) -> Sequence[float]:
    if len(rates) != 2:
        raise ValueError("it should be two rates")
    Band(*rates)
    return rates


T = TypeVar("T")
Several: TypeAlias = Annotated[T | Sequence[T], BeforeValidator(listed)]
Word: TypeAlias = Annotated[T, BeforeValidator(lambda word: word.strip().lower() if isinstance(word, str) else word)]
"""One of some fixed words, in any letter case."""
NameOr: TypeAlias = Annotated[str | T, PlainValidator(_name_or_object)]
"""A built-in name, `py:FILE:NAME`, or the object itself."""
Whole: TypeAlias = Annotated[int, BeforeValidator(_number)]
Count: TypeAlias = Annotated[int, Field(gt=0), BeforeValidator(_number)]
Positive: TypeAlias = Annotated[float, Field(gt=0), BeforeValidator(_number)]
Weight: TypeAlias = Annotated[float, Field(ge=0, le=100), BeforeValidator(_number)]
Dial: TypeAlias = Annotated[float, Field(ge=0, le=1), BeforeValidator(_number)]
Rates: TypeAlias = Annotated[
    Sequence[Annotated[float, WrapValidator(_keep_int)]],
    BeforeValidator(lambda rates: list(rates) if isinstance(rates, Iterable) else [rates]),
    AfterValidator(_band),
]
PathArg: TypeAlias = Annotated[str | PathLike[str], _instance(str, PathLike, called="a path")]
HarnessArg: TypeAlias = Annotated[
    Harness | str | PathLike[str], _instance(Harness, str, PathLike, called="a Harness or a path")
]
EnvArg: TypeAlias = NameOr[Callable[..., Env]]
ModelArg: TypeAlias = NameOr[Model | type[Model]]
AgentArg: TypeAlias = NameOr[Callable[[Session], Awaitable[object]] | Model | type[Model]]
ActionFormat: TypeAlias = Word[Literal["tools", "text", "choice"]]
FreeActionFormat: TypeAlias = Word[Literal["tools", "text"]]
"""For trainers whose sampling cannot be held to choices."""
Metric: TypeAlias = Word[Literal["success", "score"]]
OutcomeArg: TypeAlias = Annotated[
    str | None, Option("the field of the logs that says who won, such as info.is_correct", metavar="FIELD")
]
RunOrLogs: TypeAlias = Annotated[PathArg, Option("a run's folder, or a file or folder of logs", metavar="RUN_OR_LOGS")]
RunFolder: TypeAlias = Annotated[PathArg, Option("a run's folder, finished or not", metavar="RUN")]
Timeout: TypeAlias = Annotated[Positive, Option("seconds for one call or step", metavar="SECONDS")]


class EnvSettings(Settings):
    """Which environments there are."""

    TITLE = "environment"
    env: Annotated[
        Several[EnvArg] | None,
        Option("house (default), a benchmark, harbor:DIR, mcp:FILE, or py:FILE:NAME", metavar="NAME[:WHERE]"),
    ] = None
    options: Annotated[Mapping[str, Any], Option("options of the environment", "-o")] = {}
    max_steps: Annotated[Count | None, Option("replace the environment's step budget")] = None
    success_at: Annotated[
        Annotated[float, Field(gt=0, le=1), BeforeValidator(_number), WrapValidator(_keep_int)] | None,
        Option("count a score of at least this as success"),
    ] = None
    timeout: Timeout = DEFAULT_TIMEOUT


class TaskSettings(EnvSettings):
    """Which tasks are played."""

    TITLE = "tasks"
    split: Annotated[Several[str], Option("the split to play (default: the environment's first)")] = ()
    task: Annotated[Several[str], Option("a task to play")] = ()
    task_seed: Annotated[Whole, Option("the environment's seed")] = 0
    limit: Annotated[Count | None, Option("only this many tasks, from the first")] = None


class ModelSettings(Settings):
    """How models are called."""

    TITLE = "models"
    model_options: Annotated[
        Mapping[str, Any], Option("extra fields of every request; SCOPE:KEY is for one role, provider or model")
    ] = {}
    price: Annotated[
        Mapping[str, Any], Option("a model's dollars for a million input and output tokens", metavar="MODEL=IN,OUT")
    ] = {}

    @property
    def prices(self) -> Prices:
        return read_prices(self.price)

    @model_validator(mode="after")
    def _prices_are_valid(self) -> Self:
        read_prices(self.price)
        return self


class BudgetSettings(ModelSettings):
    """What a command may spend."""

    TITLE = "run"
    concurrency: Annotated[Count | None, Option("episodes or calls at once (default 16 with a model)")] = None
    max_tokens: Annotated[Count | None, Option("stop, resumably, after so many tokens")] = None
    max_cost: Annotated[Positive | None, Option("stop, resumably, after so many dollars", metavar="USD")] = None
    progress: Annotated[bool, Option("show progress on stderr", cli=False)] = False


class FolderSettings(Settings):
    """Where a run is kept."""

    TITLE = "run"
    out: Annotated[
        PathArg | None, Option("the run's folder (default: under runs/, named for the settings)", metavar="RUN")
    ] = None
    runs: Annotated[
        PathArg | None,
        Option("without `out`, keep the run under this folder; with neither, it is kept in memory", cli=False),
    ] = None
    seed: Annotated[Whole, Option("the seed of agents, models and contracts")] = 0


class WorkerSettings(Settings):
    """Where episodes are played."""

    TITLE = "run"
    workers: Annotated[Count | None, Option("processes that play (default: only this one; on Ray, one a CPU)")] = None
    ray: Annotated[str | None, Option("play on the Ray cluster at HOST:PORT, or auto", metavar="ADDRESS")] = None

    @model_validator(mode="after")
    def _fits_one_machine(self) -> Self:
        if self.ray is None and (self.workers or 0) > _MOST_LOCAL_WORKERS:
            raise InputError(f"{arg('workers', self.workers)}: the limit on one machine is {_MOST_LOCAL_WORKERS}.")
        return self


class RunSettings(TaskSettings, FolderSettings, WorkerSettings, BudgetSettings):
    """Which tasks are played, by which agent, and where the run is kept."""

    TITLE = "agent"
    agent: Annotated[
        AgentArg, Option("learner, learner:FILE, reference, random, idle, hf:NAME, py:FILE:NAME, or a model")
    ] = "learner"
    action_format: Annotated[ActionFormat, Option("how a model gives its actions")] = "tools"
    skills: Annotated[
        PathArg | None, Option("a folder of skills; the agent is shown the five that best fit its goal", metavar="DIR")
    ] = None
    embedder: Annotated[str, Option("compares goals and skills: words, onnx:FOLDER_OR_REPOSITORY, or a model")] = (
        "words"
    )
    metric: Annotated[Metric, Option("what rates and bands measure")] = "success"
