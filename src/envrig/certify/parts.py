"""Lists and replaces the components and legs of a harness, including those nested in Chains."""

import ast
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from envrig.harness.kit import from_kit
from envrig.harness.spec import Component, ContractSpec, Harness, Leg, StageSpec

LEFT_OUT = Component(stage=StageSpec(actions=()))
"""Takes the place of a component that is removed, so that the others keep their paths."""


@dataclass(frozen=True, slots=True)
class Part:
    """A component. Its `path` alternates between the index of a component and that of a Chain's further leg."""

    path: tuple[int, ...]
    component: Component

    def __str__(self) -> str:
        contract = self.component.contract
        kind = "stage" if self.component.stage else "chain"
        if contract:
            kind = f"kit contract {contract.kit}" if contract.kit else "contract"
        places = (f"leg {n + 2}" if depth % 2 else f"component {n + 1}" for depth, n in enumerate(self.path))
        return f"{', '.join(places)} ({kind})"


@dataclass(frozen=True, slots=True)
class LegTask:
    """The environment and task of one leg."""

    env: str
    options: Mapping[str, Any]
    task: str
    seed: int


def parts_of(owner: Harness | Leg, path: tuple[int, ...] = ()) -> Iterator[Part]:
    for index, component in enumerate(owner.components):
        yield Part((*path, index), component)
        for number, leg in enumerate(component.chain.then if component.chain else ()):
            yield from parts_of(leg, (*path, index, number))


def contracts_of(harness: Harness) -> list[ContractSpec]:
    return [part.component.contract for part in parts_of(harness) if part.component.contract]


def legs_of(harness: Harness) -> list[LegTask]:
    legs = [LegTask(harness.env, harness.options, harness.task, harness.seed)]
    for part in parts_of(harness):
        for leg in part.component.chain.then if part.component.chain else ():
            env = leg.env or harness.env
            inherited = harness.options if env.lower() == harness.env.lower() else {}
            legs.append(LegTask(env, inherited if leg.options is None else leg.options, leg.task, leg.seed))
    return legs


def with_component(harness: Harness, path: tuple[int, ...], component: Component) -> Harness:
    """A copy with another component at `path`."""
    return harness.model_copy(update={"components": _with_component(harness.components, path, component)})


def _with_component(
    components: tuple[Component, ...], path: tuple[int, ...], component: Component
) -> tuple[Component, ...]:
    index = path[0]
    if path[1:] and (chain := components[index].chain):
        then = list(chain.then)
        leg = then[path[1]]
        then[path[1]] = leg.model_copy(update={"components": _with_component(leg.components, path[2:], component)})
        component = Component(chain=chain.model_copy(update={"then": tuple(then)}))
    return (*components[:index], component, *components[index + 1 :])


def map_contracts(harness: Harness, change: Callable[[ContractSpec], ContractSpec]) -> Harness:
    for part in parts_of(harness):
        if part.component.contract:
            harness = with_component(harness, part.path, Component(contract=change(part.component.contract)))
    return harness


def without_contracts(harness: Harness) -> Harness:
    for part in parts_of(harness):
        if part.component.contract:
            harness = with_component(harness, part.path, LEFT_OUT)
    return harness


def draws(contract: ContractSpec) -> bool:
    """Whether what the contract does may depend on the contracts' seed."""
    if contract.code is not None:
        return "random" in contract.code or "getattr" in contract.code
    return contract.kit is not None and 0 < getattr(from_kit(contract.kit, contract.params, 1.0), "share", 1) < 1


def always(contract: ContractSpec) -> ContractSpec:
    """The kit contract with `share: 1`, so that it acts whenever it can."""
    if contract.kit is None or not draws(contract):
        return contract
    return contract.model_copy(update={"params": {**contract.params, "share": 1.0}})


def texts_of(contract: ContractSpec) -> list[str]:
    """The strings written into a contract, which tell what it reacts to."""
    if contract.code is None:
        return [str(leaf) for leaf in leaves(contract.params) if isinstance(leaf, str)]
    nodes = ast.walk(ast.parse(contract.code))
    return [node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)]


def leaves(data: object) -> Iterator[object]:
    if isinstance(data, Mapping | list | tuple):
        for item in data.values() if isinstance(data, Mapping) else data:
            yield from leaves(item)
    else:
        yield data
