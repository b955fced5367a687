"""The settings of `evolve`, from keyword arguments and from a file."""

from collections.abc import Mapping
from os import fspath
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import AfterValidator, Field, ValidationError

from envrig.api.keywords import Option, faults_by_field, fields_in_order, problem_of
from envrig.api.rigger import DesignerArg
from envrig.api.settings import (
    Count,
    HarnessArg,
    ModelArg,
    NameOr,
    PathArg,
    Positive,
    Rates,
    RunSettings,
    Several,
    Weight,
    Word,
    listed,
)
from envrig.core.errors import InputError
from envrig.core.wording import did_you_mean
from envrig.design.brief import KINDS, Kind
from envrig.system import yaml_text
from envrig.train.config import ARMS, Arm, ChosenArm
from envrig.train.trainer import Trainer

FORMAT = 1
MAX_ROLLOUTS = 15
_NOT_IN_A_FILE = {
    *("config", "skills", "timeout", "out", "runs", "progress"),
    *("concurrency", "workers", "ray", "max_tokens", "max_cost"),
}
"""A file says what the experiment is, and not where it is kept or what it may cost."""
_TEXT_KEYS = {"env", "split", "task", "held_out", "agent", "generated", "harness", "arms"}


class EvolveSettings(RunSettings):
    STORED = ("steps", "checkpoints", "rollouts", "metric", "solutions", "rerig")
    config: Annotated[
        PathArg | None, Option("a settings file, such as one of recipes/; what is given beside it wins", metavar="FILE")
    ] = None
    arms: Annotated[
        Several[Word[ChosenArm]],
        Field(min_length=1),
        Option(f"what to compare, from {', '.join(get_args(ChosenArm))}", nargs="+", metavar="NAME"),
    ] = ARMS
    harness: Annotated[
        Several[HarnessArg] | None,
        Option("add an arm that trains on these harnesses", action="extend", nargs="+", metavar="RUN_OR_DIR"),
    ] = None
    seeds: Annotated[Count, Field(le=1000), Option("repeats of each arm, counted from the seed")] = 3
    steps: Annotated[Count, Option("the agent's steps for each arm and seed")] = 30_000
    charge: Annotated[
        Word[Literal["agent", "all"]], Option("all: replay and search steps count against the budget too")
    ] = "agent"
    solutions: Annotated[bool, Option("whether rigging may call solution()")] = True
    held_out: Annotated[Several[str], Option("a split to test on (default: the environment's)", metavar="SPLIT")] = ()
    sample: Annotated[Count | None, Option("train on a fixed draw of this many tasks")] = None
    held_out_sample: Annotated[Count | None, Option("test on a fixed draw of this many tasks of each split")] = None
    rollouts: Annotated[Count, Option("episodes of each held-out task at a checkpoint")] = 1
    checkpoints: Annotated[Count, Field(le=1000), Option("points on each curve")] = 4
    band: Annotated[Rates, Option("the rates at which a dial stays", nargs=2, metavar=("LO", "HI"))] = (0.3, 0.7)
    components: Annotated[
        Several[Word[Kind]], Field(min_length=1), Option("the kinds that harnesses may use", nargs="+", metavar="KIND")
    ] = tuple(KINDS)
    rerig: Annotated[bool, Option("whether harnesses change as the agent learns")] = True
    learning_rate: Annotated[
        Several[Positive], Field(max_length=2), Option("one for all arms, or original's, then rigged's", nargs="+")
    ] = ()
    entropy: Annotated[
        Weight | None,
        Option("the weight of an entropy bonus, in every arm (default 0.3 for the learner)"),
    ] = None
    generated: Annotated[
        Annotated[PathArg, AfterValidator(fspath), Field(min_length=1)] | None,
        Option("add an arm that trains on authored environments, such as duel author's", metavar="PATH"),
    ] = None
    trainer: Annotated[
        NameOr[Trainer | type[Trainer]] | None, Option("a trainer of your own, with its agent", metavar="py:FILE:NAME")
    ] = None
    inducer: Annotated[ModelArg | None, Option("writes skills (default: the agent's model)", metavar="MODEL")] = None
    designer: DesignerArg = None
    max_rollouts: Annotated[
        Count | None, Option(f"that a draft may stay out of the band (default {MAX_ROLLOUTS} with skills)")
    ] = None
    check_skills: Annotated[Count | None, Option("drop a skill unless it helps in this many pairs of episodes")] = None

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> Self:
        """What is given wins over the settings file, option by option."""
        from_file = {} if given.get("config") is None else read_config(Path(given["config"]))
        merged = {**from_file, **given}
        for name in ("options", "model_options", "price"):
            if name in from_file:
                merged[name] = {**from_file[name], **(given.get(name) or {})}
        return super().of(merged)

    @property
    def all_arms(self) -> list[Arm]:
        added: list[Arm] = ["generated"] if self.generated else []
        added += ["harnessed"] if self.harness else []
        return [*(arm for arm in get_args(ChosenArm) if arm in listed(self.arms)), *added]

    @property
    def trained_arms(self) -> int:
        return sum(arm != "none" for arm in self.all_arms)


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
    known = ["format", *(name for name in fields_in_order(EvolveSettings) if name not in _NOT_IN_A_FILE)]
    problems = {
        name: f"is no setting.{did_you_mean(name, known)} The settings: {', '.join(known)}."
        for name in data
        if name not in known
    }
    if data.pop("format", None) is True or version not in (FORMAT, str(FORMAT)):
        found = "is missing" if version is None else f"is {version!r:.80}"
        problems["format"] = f"{found}. Begin the file with `format: {FORMAT}`."
    try:
        data = EvolveSettings.model_validate({name: data[name] for name in data if name in known}).given()
    except ValidationError as error:
        problems |= {name: f"is {f['input']!r:.80}, but {problem_of(f)}." for name, f in faults_by_field(error).items()}
    if problems:
        messages = [document.fault(lines.get(name, 1), f"`{name:.80}` {text}") for name, text in problems.items()]
        raise InputError("\n".join(map(str, messages[:5])))
    if "success_at" in data:  # a file's 1 is stored as 1.0
        data["success_at"] = float(data["success_at"])
    return data
