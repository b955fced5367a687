"""A harness in a few words."""

from envrig.harness.dial import resolve
from envrig.harness.spec import Component, Harness


def describe(harness: Harness) -> str:
    """What each component does at the harness's dial, innermost first."""
    return " + ".join(filter(None, map(_words, resolve(harness)))) or "unchanged"


def _words(component: Component) -> str:
    if component.stage and component.stage.actions:
        return f"stage of {_counted(len(component.stage.actions), 'turn' if component.stage.as_turns else 'action')}"
    if component.chain and component.chain.then:
        legs = component.chain.then
        kinds = {
            "interrupting": sum(bool(x.interrupt) for x in legs),
            "conditional": sum(bool(x.only_if) for x in legs),
        }
        details = ", ".join(f"{number} {kind}" for kind, number in kinds.items() if number)
        return f"chain of {_counted(len(legs) + 1, 'task')}" + (f" ({details})" if details else "")
    if component.chain and component.chain.max_steps:
        return f"step budget ({_counted(component.chain.max_steps, 'step')})"
    if not (contract := component.contract):
        return ""
    if contract.kit is None:
        return "code contract"
    details = ", ".join(filter(None, (_detail(name, value) for name, value in contract.params.items())))
    return contract.kit.replace("_", " ") + (f" ({details})" if details else "")


def _detail(name: str, value: object) -> str:
    match name, value:
        case "share" | "portion", int() | float() as share if share < 1:
            return f"{share:.0%}"
        case "steps", int(steps):
            return _counted(steps, "step")
        case "chars", int(chars):
            return _counted(chars, "character")
        case "tries" | "allowed", int(number) if number != 1:
            return f"{number} {name}"
        case "calls", list(calls):
            return _counted(len(calls), "call")
        case "what", str(what):
            return what
        case "repeat", True:
            return "at each step"
        case "writes", True:
            return "no other writes"
        case "turn", int(turn) if turn > 1:
            return f"from turn {turn}"
        case "pattern" | "action" | "first" | "when" | "before" | "until", str(pattern) if pattern:
            short = pattern if len(pattern) <= 24 else pattern[:23] + "…"
            word = {"first": "after ", "when": "after ", "before": "before ", "until": "until "}.get(name, "")
            return f'{word}"{short}"'
    return ""


def _counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
