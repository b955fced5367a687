"""The pydantic models of a harness file."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, Self, TypeAlias

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    PlainValidator,
    SerializerFunctionWrapHandler,
    model_serializer,
    model_validator,
)
from pydantic_core import to_jsonable_python

from envrig.core.types import Action, as_action, as_data

MAX_CODE = 50_000
MAX_COMPONENTS = 50
MAX_LEGS = 100
_LARGEST = 1e9
STRESS_KITS = frozenset(
    {"rate_limit", "false_failure", "cut_off", "add_noise", "look_alike", "plant_instruction", "rename", "decoy_tools"}
    | {"terse_user", "pushy_user", "interrupting_user"}
)
"""The kit contracts that were made for the stock templates. A file that uses one has format 2."""


def _plain(data: dict[str, Any]) -> dict[str, Any]:
    """A copy in the form that a file gives back: tuples as lists, a `Tied` as a mapping, a path as text."""
    plain: dict[str, Any] = json.loads(json.dumps(data, allow_nan=False, default=to_jsonable_python))
    return plain


def _file_action(value: object) -> Action:
    action = as_action(value)
    return action if isinstance(value, str) else Action(action.tool, _plain(action.args))


FileAction: TypeAlias = Annotated[Action, PlainValidator(_file_action), PlainSerializer(as_data)]
Plain: TypeAlias = Annotated[dict[str, Any], AfterValidator(_plain)]
Count: TypeAlias = Annotated[int, Field(ge=0)]
Share: TypeAlias = Annotated[float, Field(ge=0, le=1)]


class Data(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Tied(Data):
    """A number that follows the dial in a straight line, from `easy` at 0 to `hard` at 1."""

    easy: float = Field(ge=-_LARGEST, le=_LARGEST)
    hard: float = Field(ge=-_LARGEST, le=_LARGEST)

    def at(self, dial: float) -> float:
        return round(self.easy + (self.hard - self.easy) * dial, 6)


def as_tied(value: object) -> Tied | None:
    """The value as a `Tied`, if it is one or is a mapping of `easy` and `hard` to numbers."""
    if isinstance(value, Tied):
        return value
    if not isinstance(value, Mapping) or value.keys() != {"easy", "hard"}:
        return None
    return Tied(**value) if all(type(end) in (int, float) and abs(end) <= _LARGEST for end in value.values()) else None


class StageSpec(Data):
    """Actions played before the agent's first turn; with `length`, only that many of them."""

    actions: tuple[FileAction, ...]
    length: Count | Tied | None = None
    as_turns: bool = False
    """Show the actions and their answers as the agent's own earlier turns. A file that sets it has format 2."""

    @model_serializer(mode="wrap")
    def _as_in_format_1(self, serialize: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """Leaves out `as_turns: false` even where defaults are written, so that the data fits format 1."""
        return {key: value for key, value in serialize(self).items() if key != "as_turns" or value}


class ContractSpec(Data):
    """Sandboxed `code`, or the name of a `kit` contract with its `params`, of which any number may be tied."""

    code: str | None = Field(default=None, max_length=MAX_CODE)
    kit: str | None = None
    params: Plain = {}

    @model_validator(mode="after")
    def _code_or_kit(self) -> Self:
        if (self.code is None) == (self.kit is None):
            raise ValueError("a contract has either `code` or `kit`")
        if self.code is not None and self.params:
            raise ValueError("`params` go with `kit`; code reads `ctx.dial`")
        return self

    @property
    def can_end(self) -> bool:
        """Whether it is seen to end episodes. A kit contract of the user's may do so unseen."""
        return self.kit == "end_on" or bool(re.search(r"\bEnd\s*\(", self.code or ""))

    def __getstate__(self) -> dict[Any, Any]:
        """A class from `register_kit` travels with the harness to a worker process."""
        from envrig.harness.kit.registry import pickled_kit

        return super().__getstate__() | {"kit_class": self.kit and pickled_kit(self.kit)}

    def __setstate__(self, state: dict[Any, Any]) -> None:
        from envrig.harness.kit.registry import receive_kit

        super().__setstate__(state)
        if self.kit and state.get("kit_class"):
            receive_kit(self.kit, state["kit_class"])


class Interrupt(Data):
    """When a leg interrupts the one before it: after `step` steps of that leg, or an action that matches `pattern`."""

    step: int | None = Field(default=None, ge=1)
    pattern: str | None = None

    @model_validator(mode="after")
    def _step_or_pattern(self) -> Self:
        from envrig.harness.kit.patterns import checked

        if (self.step is None) == (self.pattern is None):
            raise ValueError("an interrupt has either `step` or `pattern`")
        checked(self.pattern or "")
        return self


class Leg(Data):
    """A further task of a Chain. Its `env` and `options` default to the harness's."""

    task: str
    env: str | None = None
    seed: int = 0
    options: Plain | None = None
    components: tuple["Component", ...] = Field(default=(), max_length=MAX_COMPONENTS)
    interrupt: Interrupt | None = None
    """Play this leg in the middle of the one before it. A file that sets it has format 2."""
    only_if: Annotated[Literal["won", "lost"], BeforeValidator(lambda word: str(word).lower())] | None = None
    """Play this leg only if the last one played ended so. A file that sets it has format 2."""

    @model_validator(mode="after")
    def _interrupt_or_condition(self) -> Self:
        if self.interrupt and self.only_if:
            raise ValueError("a leg that interrupts cannot have `only_if`, since the leg before it is not judged yet")
        return self

    @model_serializer(mode="wrap")
    def _as_in_format_1(self, serialize: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """Leaves out the keys of format 2 where they are not set, even where defaults are written."""
        return {key: value for key, value in serialize(self).items() if key not in ("interrupt", "only_if") or value}


class ChainSpec(Data):
    """Tasks that follow; with `legs`, only that many of them. `max_steps` defaults to the sum over all legs."""

    then: tuple[Leg, ...] = Field(max_length=MAX_LEGS)
    legs: Count | Tied | None = None
    max_steps: int | None = Field(default=None, ge=1)

    @property
    def branches(self) -> bool:
        """Whether the order of the legs depends on how they are played."""
        return any(leg.interrupt or leg.only_if for leg in self.then)


class Component(Data):
    """One component of a harness: exactly one of `stage`, `contract` and `chain` is set."""

    stage: StageSpec | None = None
    contract: ContractSpec | None = None
    chain: ChainSpec | None = None

    @model_validator(mode="after")
    def _exactly_one(self) -> Self:
        if sum(part is not None for part in (self.stage, self.contract, self.chain)) != 1:
            raise ValueError("a component is exactly one of `stage`, `contract` and `chain`")
        return self


class Certificate(Data):
    """How the harness was shown to be winnable."""

    kind: Literal["replay", "live"]
    """"live" is the weaker kind: the environment is not deterministic, so the witness is a recorded win."""
    witness_from: str
    blind_rate: Share
    """How often the best of the blind players wins."""
    skipped: tuple[str, ...] = ()
    """Checks that a cap on resets cut short, by kind of fault, and "replay". A file that lists any has format 2."""

    @model_serializer(mode="wrap")
    def _as_in_format_1(self, serialize: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """A certificate that skipped nothing is stored as it always was, even where defaults are written out."""
        return {key: value for key, value in serialize(self).items() if key != "skipped" or value}


class Rate(Data):
    """A measured success rate or mean score, with its 95% interval."""

    rate: Share
    interval: tuple[Share, Share]
    rollouts: int
    mean_steps: float | None = None
    method: str = "wilson"


class Target(Data):
    """The weakness aimed at, and how often the agent was exposed to it without and with the harness."""

    name: str
    summary: str = ""
    tests_before: float | None = None
    tests_after: float | None = None
    per: Literal["episode", "step"] = "episode"


class Effect(Data):
    """The evidence that a harness changes the agent's rate: a one-sided exact test, on one task or pooled over more."""

    p_value: Share
    tasks: int


class Measured(Data):
    """The agent that was measured, and its rate without and with the harness."""

    agent: str
    metric: Literal["success", "score"] = "success"
    max_steps: int | None = None
    """The run's --max-steps, where it replaced the environment's own budget."""
    before: Rate
    after: Rate
    curve: tuple[tuple[Share, float, int], ...] = ()
    """(dial, wins, rollouts) for each setting tried."""
    effect: Effect | None = None


class Harness(Data):
    """A task of an environment, and the components around it, innermost first.

    Without a `task` it is a template, which `evaluate` applies to any task. A template needs no `env`.
    """

    format: Literal[1, 2] = 1
    """Always the lowest version of the file that can hold this harness."""
    env: str = ""
    task: str = ""
    seed: int = 0
    options: Plain = {}
    success_at: Share | None = None
    dial: Share = 1.0
    components: tuple[Component, ...] = Field(default=(), max_length=MAX_COMPONENTS)
    witness: tuple[FileAction, ...] | None = None
    certificate: Certificate | None = None
    weakness: Target | None = None
    measured: Measured | None = None

    @model_validator(mode="after")
    def _check_format(self) -> Self:
        if self.task and not self.env:
            raise ValueError("`env` is missing, and a harness with a `task` needs it")
        if "task" not in self.model_fields_set and not self.components:
            raise ValueError("`task` is missing. Without it this is a template, which needs `components`")
        return self._with_lowest_format()

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        return super().model_copy(update=update, deep=deep)._with_lowest_format()

    def _with_lowest_format(self) -> Self:
        skipped = self.certificate and self.certificate.skipped
        effect = self.measured and self.measured.effect
        vars(self)["format"] = 2 if skipped or effect or not self.task or _needs_format_2(self.components) else 1
        return self


def _needs_format_2(components: Sequence[Component]) -> bool:
    return any(
        (part.stage and part.stage.as_turns)
        or (part.contract and (part.contract.can_end or part.contract.kit in STRESS_KITS))
        or (part.chain and part.chain.branches)
        or (part.chain and any(_needs_format_2(leg.components) for leg in part.chain.then))
        for part in components
    )
