"""Converts a reply to a draft whose numbers follow the dial, and a draft back to the form of a reply."""

from typing import Any

from envrig.core.types import as_data
from envrig.design.brief import Draft
from envrig.design.model.offer import SET_BY_ENVRIG, Offer
from envrig.design.model.reply import ChainReply, Part, Reply, StageReply, Unreadable
from envrig.diagnosis import WEAKNESSES, focus_on
from envrig.harness.kit import KIT
from envrig.harness.kit.registry import kit_class
from envrig.harness.spec import ChainSpec, Component, ContractSpec, Leg, StageSpec, Tied, as_tied


def draft_of(reply: Reply, offer: Offer) -> Draft:
    # A Stage goes innermost, or a contract could block it and a Chain would hand it the wrong leg's budget.
    parts = sorted(reply.components, key=lambda part: part.stage is None)
    named = [reply.weakness] if reply.weakness in {*WEAKNESSES, *offer.weaknesses} else focus_on(reply.weakness)
    weakness = named[0] if named else offer.weaknesses[0]
    return Draft(tuple(_component(part, offer) for part in parts), weakness, reply.witness)


def as_reply(draft: Draft, offer: Offer) -> dict[str, Any]:
    return {"weakness": draft.weakness, "components": [_as_part(part, offer) for part in draft.components]}


def _component(part: Part, offer: Offer) -> Component:
    if part.stage:
        return Component(stage=_stage(part.stage, offer))
    if part.chain:
        return Component(chain=_chain(part.chain, offer))
    return Component(contract=part.contract and _contract(part.contract, offer))


def _tied(off: float, full: float, offer: Offer) -> Tied:
    """A number that has its full effect at the end of the dial that the brief aims for, and none at the other."""
    return Tied(easy=off, hard=full) if offer.harder else Tied(easy=full, hard=off)


def _stage(stage: StageReply, offer: Offer) -> StageSpec:
    if stage.of is not None and stage.of not in offer.routes:
        raise Unreadable(f"There is no route {stage.of!r:.80} to take steps of. Give the stage its `actions`.")
    actions = (stage.actions if stage.of is None else offer.routes[stage.of])[: stage.first]
    # A Stage that helps goes along a win, so it is shown as the agent's own turns. One that sets it back is not.
    return StageSpec(actions=actions, length=_tied(0, len(actions), offer), as_turns=not offer.harder)


def _chain(chain: ChainReply, offer: Offer) -> ChainSpec:
    known = {neighbour.bare.task: neighbour.bare for neighbour in offer.brief.neighbours}
    legs, own = [], offer.brief.bare
    for leg in chain.then:
        if (bare := known.get(leg.task)) is None:
            names = ", ".join(neighbour.bare.task for neighbour in offer.neighbours) or "none"
            raise Unreadable(f"A chain cannot join the task {leg.task!r:.200}. The tasks that it can join: {names}.")
        env, options = (None, None) if (bare.env, bare.options) == (own.env, own.options) else (bare.env, bare.options)
        if leg.interrupt and leg.only_if:
            raise Unreadable("A leg has `interrupt` or `only_if`, not both.")
        order: dict[str, Any] = {"interrupt": leg.interrupt, "only_if": leg.only_if}
        legs.append(Leg(task=bare.task, env=env, seed=bare.seed, options=options, **order))
    return ChainSpec(then=tuple(legs), legs=Tied(easy=0, hard=len(legs)))


def _contract(contract: ContractSpec, offer: Offer) -> ContractSpec:
    # Code reads the dial itself, and the certifier explains an unknown kit.
    if contract.kit is None or (kit := kit_class(contract.kit)) is None:
        return contract
    params = {name: value for name, value in contract.params.items() if value is not None}
    if "share" in kit.model_fields:
        params.setdefault("share", 1)
    if contract.kit == "thin_choices" and offer.reference and not offer.harder:
        params.setdefault("keep", [as_data(action) for action in offer.reference])
    no_effect = {"share": 0}
    if contract.kit in KIT:  # a user's contract may mean something else by these names
        no_effect |= {"steps": offer.scene.max_steps, "chars": _longest_text(offer)}
    for name, off in no_effect.items():
        if type(full := params.get(name)) in (int, float) and full is not None and 0 <= full <= 1e6:
            params[name] = _tied(off, full, offer)
    return ContractSpec(kit=contract.kit, params=params)


def _longest_text(offer: Offer) -> int:
    texts = (step.shown.text for episode in offer.brief.episodes.values() for step in episode.steps)
    return max(map(len, (offer.scene.first.text, *texts)))


def _as_part(component: Component, offer: Offer) -> dict[str, Any]:
    if stage := component.stage:
        for name, route in offer.routes.items():
            if route[: len(stage.actions)] == stage.actions:
                return {"stage": {"of": name, "first": len(stage.actions)}}
        return {"stage": {"actions": stage.actions}}
    if chain := component.chain:
        keys = {"task", "interrupt", "only_if"}
        return {"chain": {"then": [leg.model_dump(include=keys, exclude_none=True) for leg in chain.then]}}
    contract = component.model_dump(exclude_defaults=True)["contract"]
    if params := contract.get("params"):
        contract["params"] = {
            name: _untied(value, offer) for name, value in params.items() if name not in SET_BY_ENVRIG
        }
    return {"contract": contract}


def _untied(value: object, offer: Offer) -> object:
    tied = as_tied(value)
    return value if tied is None else round(tied.hard if offer.harder else tied.easy)
