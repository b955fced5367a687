"""The dial: one number that moves a harness from easy to hard."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby

from envrig.harness.kit import fixed_params
from envrig.harness.spec import Component, Harness, Tied, as_tied


def resolve(harness: Harness) -> tuple[Component, ...]:
    """The components with every tied number fixed at the harness's dial, and Stages and Chains cut to length."""
    return _fix_all(harness.components, harness.dial)


def settings(harness: Harness, points: int = 41) -> list[float]:
    """Ascending dial values from an even grid, one for each distinct harness that the grid gives."""

    def outcome(dial: float) -> object:
        components = _fix_all(harness.components, dial)
        return components, dial if any(map(_reads_dial, _walk(components))) else None

    last = max(points, 2) - 1
    groups = [list(dials) for _, dials in groupby((round(point / last, 4) for point in range(last + 1)), outcome)]
    if len(groups) == 1:
        return [harness.dial]
    return [0.0, *(min(dials, key=lambda dial: len(repr(dial))) for dials in groups[1:-1]), 1.0]


def has_dial(harness: Harness) -> bool:
    """Whether anything in the harness follows the dial."""
    return any(_is_tied(component) or _reads_dial(component) for component in _walk(harness.components))


def count(number: int | Tied | None, dial: float) -> int | None:
    """How many of a Stage's actions or a Chain's legs are used; None is all."""
    return max(0, round(number.at(dial))) if isinstance(number, Tied) else number


def _fix_all(components: Sequence[Component], dial: float) -> tuple[Component, ...]:
    return tuple(_fix_component(component, dial) for component in components)


def _fix_component(component: Component, dial: float) -> Component:
    if (stage := component.stage) and stage.length is not None:
        actions = stage.actions[: count(stage.length, dial)]
        return Component(stage=stage.model_copy(update={"actions": actions, "length": None}))
    if (contract := component.contract) and contract.kit:
        params = fixed_params(contract.kit, contract.params, dial)
        return Component(contract=contract.model_copy(update={"params": params}))
    if chain := component.chain:
        legs = chain.then[: count(chain.legs, dial)]
        then = tuple(leg.model_copy(update={"components": _fix_all(leg.components, dial)}) for leg in legs)
        return Component(chain=chain.model_copy(update={"then": then, "legs": None}))
    return component


def _walk(components: Sequence[Component]) -> Iterator[Component]:
    for component in components:
        yield component
        for leg in component.chain.then if component.chain else ():
            yield from _walk(leg.components)


def _is_tied(component: Component) -> bool:
    if component.contract:
        return any(map(as_tied, component.contract.params.values()))
    return isinstance(component.stage.length if component.stage else component.chain and component.chain.legs, Tied)


def _reads_dial(component: Component) -> bool:
    return bool(component.contract and re.search(r"\.dial\b", component.contract.code or ""))
