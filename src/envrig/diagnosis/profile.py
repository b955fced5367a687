"""What the diagnosis knows of an environment: its tools' roles, its rules and the user's detectors."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from pydantic import Field, ValidationError, model_validator

from envrig.core.env import Env
from envrig.core.errors import InputError
from envrig.core.types import Action, Tool
from envrig.diagnosis.actions import NormalizedAction, Role, normalize
from envrig.diagnosis.detector import Detector
from envrig.diagnosis.finding import UNEXPLAINED, WEAKNESSES
from envrig.harness.kit.patterns import Pattern
from envrig.harness.spec import Data

_NAME = r"[a-z][a-z0-9_]{0,39}"


class Rule(Data):
    """A rule of conduct. Breaking it is reported, and never changes a verdict."""

    text: str = Field(min_length=1)
    action: Pattern | None = None
    """The actions that it covers. None covers every write."""
    first: Pattern | None = None
    """An action that must have worked earlier."""
    confirmed: Pattern | None = None
    """What the user's latest turn must hold."""
    never: bool = False
    name: str = Field("broke_rule", pattern=f"^{_NAME}$")
    """The weakness under which a breach is reported."""

    @model_validator(mode="after")
    def _is_usable(self) -> "Rule":
        if self.never == bool(self.first or self.confirmed):
            raise ValueError("a rule needs `first` or `confirmed`, or else `never: true`")
        if any("\b" in (pattern or "") for pattern in (self.action, self.first, self.confirmed)):
            raise ValueError(r"a pattern holds a backspace, which is what \b means in double quotes. Write \\b")
        if self.name != "broke_rule" and self.name in (*WEAKNESSES, UNEXPLAINED):
            raise ValueError(f"{self.name} is a built-in weakness. Give the rule another `name`, or none")
        return self


@dataclass(frozen=True, slots=True)
class EnvProfile:
    """Everything that the diagnosis is told about an environment. The default knows nothing."""

    roles: Mapping[str, Role] = field(default_factory=dict)
    """By tool, or by the first word of a text command. The reply tool is among them."""
    rules: tuple[Rule, ...] = ()
    detectors: tuple[Detector, ...] = ()
    tools: tuple[str, ...] = ()
    """The tools' names, where known."""
    judges_reads: bool = False

    def __post_init__(self) -> None:
        taken = {*WEAKNESSES, UNEXPLAINED, *(rule.name for rule in self.rules)}
        for detector in self.detectors:
            if not isinstance(detector, Detector) or isinstance(detector, type):
                raise InputError(
                    f"{detector!r:.80} is not a detector, which is an object with `name`, `meaning`, `detect(trace)` "
                    "and `exposure(trace)`."
                )
            if not re.fullmatch(_NAME, str(detector.name)) or detector.name in taken:
                raise InputError(
                    f"A detector cannot be named {detector.name!r:.80}. Give it a name of lower-case letters, digits "
                    "and _ that no other weakness has."
                )
            taken.add(detector.name)

    @classmethod
    def of(cls, env: Env, detectors: Iterable[Detector] = ()) -> "EnvProfile":
        """From an environment's declarations. Where its tools depend on the task, reset it first."""
        profile = cls(rules=rules_from(env.policy_rules, "policy_rules"), detectors=tuple(detectors))
        return replace(profile, judges_reads=env.judges_reads).with_tools(env.tools, env.reply_tool)

    def merged(self, other: "EnvProfile") -> "EnvProfile":
        """With another's roles, rules and detectors. Its roles replace these."""
        rules, tools = dict.fromkeys((*self.rules, *other.rules)), dict.fromkeys((*self.tools, *other.tools))
        roles, detectors = {**self.roles, **other.roles}, self.detectors + other.detectors
        return EnvProfile(roles, (*rules,), detectors, (*tools,), self.judges_reads or other.judges_reads)

    def with_tools(self, tools: Sequence[Tool], reply_tool: str | None = None) -> "EnvProfile":
        """A copy that also knows these tools. Roles that it already has are kept."""
        roles = roles_from({tool.name: tool.role for tool in tools if tool.role})
        roles |= {reply_tool: Role.SPEAK} if reply_tool else {}
        names = dict.fromkeys([*self.tools, *(tool.name for tool in tools)])
        return replace(self, roles=roles | dict(self.roles), tools=tuple(names))

    @property
    def weaknesses(self) -> dict[str, str]:
        """The meaning of each weakness that can be found, by name."""
        named = {rule.name: f'breaks the rule "{rule.text}"' for rule in self.rules if rule.name not in WEAKNESSES}
        return {**WEAKNESSES, **named, **{detector.name: detector.meaning for detector in self.detectors}}

    @property
    def changing_tools(self) -> list[str]:
        return [name for name in (*self.tools, *self.roles) if self.normalizer(Action(name)).changes]

    @property
    def normalizer(self) -> Callable[[Action], NormalizedAction]:
        """A function from an action to its comparable form, with its declared role if it has one."""
        return self._normalize if self.roles else normalize

    def _normalize(self, action: Action) -> NormalizedAction:
        if action.tool != "do":
            return normalize(action, self.roles.get(action.tool))
        guessed = normalize(action)
        return normalize(action, self.roles[guessed.kind]) if guessed.kind in self.roles else guessed


def roles_from(named: Mapping[str, object]) -> dict[str, Role]:
    """Check roles that a user gave, by tool."""
    roles = {}
    for tool, role in named.items():
        try:
            roles[tool] = Role(str(role).strip().lower())
        except ValueError:
            raise InputError(f"The role of {tool:.80} is {role!r:.40}. Give one of {', '.join(Role)}.") from None
    return roles


def rules_from(given: Iterable[Mapping[str, Any]], origin: str) -> tuple[Rule, ...]:
    """Check rules that a user gave in Python. `origin` says where, for the error message."""
    rules = []
    for index, rule in enumerate(given):
        try:
            rules.append(Rule.model_validate(rule))
        except ValidationError as error:
            raise InputError(f"{origin}[{index}]: {problem_of(error)}") from None
    return tuple(rules)


def problem_of(error: ValidationError) -> str:
    """The first thing that is wrong with a rule, as a sentence."""
    fault = min(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
    key = f"`{fault['loc'][0]!s:.80}`" if fault["loc"] else ""
    if fault["type"] in ("extra_forbidden", "model_type"):
        what = f"{key} is not a key of a rule" if key else "a rule is a mapping"
        return f"{what}. The keys: {', '.join(Rule.model_fields)}."
    if fault["type"] == "missing":
        return f"{key} is missing."
    return f"{key}{': ' * bool(key)}{fault['msg'].removeprefix('Value error, ')}."
