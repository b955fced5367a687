"""Recognises a game file's domain and grammar, and reads from them what differs between releases."""

import hashlib
import json
import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from envrig.envs.alfworld._folder import TASK_LEAD
from envrig.envs.alfworld._pddl import Unsupported, tokens

# The engine's rules and sentences are written for exactly these, once the parts that vary are taken out.
_DOMAIN_DIGEST = "0d714555ce887f64926e3bc9f6f27bf4"
_GRAMMAR_DIGEST = "6606903372ec24d79560ba74d5009092"

_HELP_ACTION = "( :action help :parameters ( ?a - agent ) :precondition ( ) :effect ( and ( checked ?a ) ) ) "
_BASINS = "( or ( receptacletype ?r sinkbasintype ) )"
_SINKS_AND_BASINS = "( or ( receptacletype ?r sinktype ) ( receptacletype ?r sinkbasintype ) )"
_PUT_COMMANDS = ("put {o} in/on {r}", "move {o} to {r}")
_PUT_REPLIES = ("You put the {o.name} in/on the {r.name}.", "You move the {o.name} to the {r.name}.")
_ARRIVALS = tuple(f"You arrive at {{{name}.name}}. #examineReceptacle.feedback#" for name in ("lend", "r"))
_NOT_IN_DOMAIN = "PutEmptyReceptacleObjectinReceptacle"

_TASK = re.compile(rf'"{TASK_LEAD}((?:[^"\\\n]|\\.)*)"')
_RULES = re.compile(r'grammar\s*::\s*"""(.*?)"""\s*;', re.DOTALL)
_ACTION = re.compile(r'action\s+(\w+)\s*\{\s*template\s*::\s*"([^"]*)"\s*;\s*feedback\s*::\s*"([^"]*)"\s*;\s*\}')
_MARKUP = re.compile(r'[\[\]{}<>#|;"\\\t]')


@dataclass(frozen=True, slots=True)
class Wording:
    """`put` and `put_reply` are format strings of an object `o` and a receptacle `r`."""

    put: str
    put_reply: str
    arrives_at_place: bool
    """Older games say "You arrive at loc 10", newer ones name the receptacle."""
    help: str | None
    sinks_clean: bool
    """Whether a sink cleans, as well as its basin."""


def read_wording(domain: str, grammar: str) -> tuple[Wording, str]:
    """The wording, and the task sentence."""
    if not (found := _TASK.search(grammar)):
        raise Unsupported("grammar, which states no task")
    task = json.loads(f'"{found[1]}"')
    if _MARKUP.search(task):
        raise Unsupported("task sentence, which holds grammar markup")
    return _wording(domain, grammar[: found.start(1)] + grammar[found.end(1) :]), task


@lru_cache(maxsize=8)
def _wording(domain: str, grammar: str) -> Wording:
    logic = " ".join(tokens(domain))
    if _digest(logic.replace(_HELP_ACTION, "").replace(_SINKS_AND_BASINS, _BASINS)) != _DOMAIN_DIGEST:
        raise Unsupported("PDDL domain")
    try:
        rules = {name: rule for block in _RULES.findall(grammar) for name, rule in json.loads(block).items()}
    except (ValueError, AttributeError):
        raise Unsupported("grammar") from None
    frame = _RULES.sub("", grammar)
    actions = {name: (template, feedback) for name, template, feedback in _ACTION.findall(frame)}

    actions.pop(_NOT_IN_DOMAIN, None)
    put, put_rule = actions.pop("PutObject", ("", ""))
    put_reply = _take_sentence(rules, put_rule.strip("#"))
    arrival = _take_sentence(rules, "GotoLocation.feedback")
    help_action = actions.pop("help", None)
    help_text = _take_sentence(rules, "help.feedback")
    has_help = _HELP_ACTION in logic
    if (
        put not in _PUT_COMMANDS
        or put_reply not in _PUT_REPLIES
        or arrival not in _ARRIVALS
        or (has_help and (help_action != ("help", "#help.feedback#") or not help_text or _MARKUP.search(help_text)))
        or _digest([rules, actions, _ACTION.sub("", frame).split()]) != _GRAMMAR_DIGEST
    ):
        raise Unsupported("grammar")
    return Wording(
        put,
        put_reply.replace(".name", ""),
        arrives_at_place=arrival == _ARRIVALS[0],
        help=help_text.lstrip() if has_help else None,
        sinks_clean=_SINKS_AND_BASINS in logic,
    )


def _take_sentence(rules: dict[str, Any], name: str) -> str:
    match rules.pop(name, None):
        case [{"rhs": str(sentence), **rest}] if not rest:
            return sentence
    return ""


def _digest(data: object) -> str:
    return hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()[:32]
