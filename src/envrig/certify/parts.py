"""Finds the components and legs of a harness, however deep in Chains they lie."""

import ast
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from envrig.harness.kit import from_kit
from envrig.harness.spec import Component, ContractSpec, Harness, Leg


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
class Place:
    """The task of one leg."""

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


def places_of(harness: Harness) -> list[Place]:
    places = [Place(harness.env, harness.options, harness.task, harness.seed)]
    for part in parts_of(harness):
        for leg in part.component.chain.then if part.component.chain else ():
            env = leg.env or harness.env
            inherited = harness.options if env.lower() == harness.env.lower() else {}
            places.append(Place(env, inherited if leg.options is None else leg.options, leg.task, leg.seed))
    return places


def swapped(harness: Harness, path: tuple[int, ...], component: Component) -> Harness:
    """A copy with another component at `path`."""
    return harness.model_copy(update={"components": _swapped(harness.components, path, component)})


def _swapped(components: tuple[Component, ...], path: tuple[int, ...], component: Component) -> tuple[Component, ...]:
    index = path[0]
    if path[1:] and (chain := components[index].chain):
        then = list(chain.then)
        leg = then[path[1]]
        then[path[1]] = leg.model_copy(update={"components": _swapped(leg.components, path[2:], component)})
        component = Component(chain=chain.model_copy(update={"then": tuple(then)}))
    return (*components[:index], component, *components[index + 1 :])


def with_contracts(harness: Harness, change: Callable[[ContractSpec], ContractSpec]) -> Harness:
    for part in parts_of(harness):
        if part.component.contract:
            harness = swapped(harness, part.path, Component(contract=change(part.component.contract)))
    return harness


def draws(contract: ContractSpec) -> bool:
    """Whether what the contract does may depend on the contracts' seed."""
    if contract.code is not None:
        return "random" in contract.code or "getattr" in contract.code
    return contract.kit is not None and 0 < getattr(from_kit(contract.kit, contract.params, 1.0), "share", 1) < 1


def always(contract: ContractSpec) -> ContractSpec:
    """A kit contract that acts every time that it could."""
    if contract.kit is None or not draws(contract):
        return contract
    return contract.model_copy(update={"params": {**contract.params, "share": 1.0}})


def texts_of(contract: ContractSpec) -> list[str]:
    """The strings written into a contract, which tell what it looks out for."""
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
