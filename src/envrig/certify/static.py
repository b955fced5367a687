"""Finds the faults that show before anything is played through the harness."""

import re
from collections.abc import Iterator, Sequence

from envrig.certify.faults import Fault, quoted
from envrig.certify.parts import leaves, parts_of, texts_of
from envrig.certify.runner import ProbeRunner
from envrig.core.errors import ContractError
from envrig.core.schema import misfit
from envrig.core.types import NEXT_LEG, Action, Tool, as_action, command_of
from envrig.harness.dial import resolve
from envrig.harness.kit import from_kit, shown_tools
from envrig.harness.lint import lint
from envrig.harness.spec import Harness


def precheck(harness: Harness) -> tuple[Fault, ...]:
    """The faults at the harness's dial that show without an environment. An empty result certifies nothing."""
    if faults := tuple(contract_faults(harness)) or tuple(_load_faults(harness)):
        return faults
    return tuple(empty_faults(harness.model_copy(update={"components": resolve(harness)})))


def _load_faults(harness: Harness) -> Iterator[Fault]:
    for part in parts_of(harness):
        if (contract := part.component.contract) and contract.code is not None:
            from envrig.harness.code.load import started

            try:
                started(contract.code, 0, harness.dial).close()
            except ContractError as error:
                yield Fault("invalid" if error.kind == "invalid" else "crash", f"{part}: {error}")


def empty_faults(resolved: Harness) -> Iterator[Fault]:
    """Stages without actions and Chains without further legs."""
    for part in parts_of(resolved):
        stage, chain = part.component.stage, part.component.chain
        if (stage and not stage.actions) or (chain and not chain.then):
            what = "plays no action" if stage else "adds no leg"
            yield Fault("inert", f"{part} {what} at dial {resolved.dial:g}. Lengthen it, or remove it.")


def contract_faults(harness: Harness) -> Iterator[Fault]:
    """Mistakes that show in the text of contract code, and wrong kit names or parameters."""
    for part in parts_of(harness):
        if (contract := part.component.contract) and contract.code is not None:
            yield from (Fault(kind, f"{part}: {message}") for kind, message in lint(contract.code))
        elif contract and contract.kit is not None:
            try:
                from_kit(contract.kit, contract.params, harness.dial)
            except ContractError as error:
                yield Fault("invalid", f"{part}: {error}")


def action_faults(runner: ProbeRunner, written: Harness) -> Iterator[Fault]:
    """Actions that fit no tool, and leaks of a secret solution. Both depend on the task, so each leg is reset."""
    toolsets: list[Sequence[Tool]] = []
    secrets: list[str] = []
    for leg in runner.legs:
        env = runner.envs.cached(leg.env, leg.options)
        first = env.reset(leg.task, leg.seed)
        toolsets.append(tuple(env.tools))
        if (shown := shown_tools(runner.contracts, env.tools, env.reply_tool)) != toolsets[-1]:
            toolsets.append(shown)
        if env.secret_solution:
            public = f"{first.goal} {first.text} {first.choices} {env.tools}"
            values = [value for choice in env.solution() or () for value in _values(as_action(choice))]
            secrets += [value for value in values if value.strip() and not _contains(public, value)]
    for part in parts_of(runner.harness):
        stage, contract = part.component.stage, part.component.contract
        texts = texts_of(contract) if contract and secrets else []
        if stage:
            texts = [value for action in stage.actions for value in _values(action)]
        if any(_contains(text, secret) for text in texts for secret in secrets):
            yield Fault(
                "trivial",
                f"{part} spells out part of the environment's secret solution. Leave that for the agent to work out.",
            )
        elif stage:
            yield from _misfits(f"{part}: action", stage.actions, toolsets, secret=False)
    yield from _misfits("witness: action", written.witness or (), toolsets, secret=runner.secret)


def _misfits(
    where: str, actions: Sequence[Action], toolsets: Sequence[Sequence[Tool]], secret: bool
) -> Iterator[Fault]:
    for number, action in enumerate(actions, 1):
        if action != NEXT_LEG and all(misfit(action, tools) for tools in toolsets):
            tools = next((tools for tools in toolsets if any(t.name == action.tool for t in tools)), toolsets[0])
            detail = " fits no tool." if secret else f", {quoted([action])}, cannot be sent. {misfit(action, tools)}"
            yield Fault("invalid", f"{where} {number}{detail}")
            return


def _values(action: Action) -> list[str]:
    """What the action's author had to know, beyond the name of a tool or a verb. A lone word may be the answer."""
    if (command := command_of(action)) is not None:
        return command.split(maxsplit=1)[-1:]
    return [str(leaf) for leaf in leaves(action.args) if leaf is not None and not isinstance(leaf, bool)]


def _contains(text: str, value: str) -> bool:
    text, value = (" ".join(words.casefold().split()) for words in (text, value))
    return value in text and re.search(rf"(?<!\w){re.escape(value)}(?!\w)", text) is not None
