"""The results of the verifiers library: a prompt and its completion, or a trace of message nodes."""

from collections.abc import Iterator
from typing import Any

from envrig.interop.logs.dialects import as_chat
from envrig.interop.logs.reader import Entry, Record, Source, facts_of
from envrig.interop.logs.turns import read_messages, read_prompt
from envrig.interop.logs.values import at, first_of, list_of, object_of, objects_of, text_of, word_of

_OTHER_FORMATS = ("messages", "conversation", "traj", "trace", "transcript")


def recognizes(entry: Entry) -> bool:
    if "nodes" in entry:
        return "rewards" in entry
    if "completion" not in entry or "prompt" not in entry or any(key in entry for key in _OTHER_FORMATS):
        return False
    return (
        isinstance(entry["completion"], list)
        or "example_id" in entry
        or ("reward" in entry and "trajectory" not in entry)
    )


def read(entry: Entry, source: Source) -> Iterator[Record]:
    prompt, completion, facts = _trace(entry, source) if "nodes" in entry else _rollout(entry, source)
    source.add_tools(first_of(entry, "tool_defs", "oai_tools", "tools") or at(entry, "info", "oai_tools"))
    ending = word_of(entry.get("stop_condition"))
    if ending in ("prompt_too_long", "context_length"):
        facts |= {"stop": "context_full", "error": None}
    elif ending.startswith("max_"):
        facts["stop"] = "max_steps"
    goal, opening = read_prompt(as_chat(prompt, source))
    yield Record(goal, read_messages(as_chat(completion, source), source)[1], facts, entry, opening)


def _rollout(entry: Entry, source: Source) -> tuple[list[Any], list[Any], dict[str, Any]]:
    facts = facts_of(entry)
    if (example := first_of(entry, "example_id")) is not None:  # `task` then names the whole environment
        facts["task"] = f"{entry['task']}/{example}" if word_of(entry.get("task")) not in ("", "default") else example
    elif word_of(entry.get("task")) == "default":
        facts["task"] = None
    prompt, completion = (
        [{"role": role, "content": entry[key]}] if isinstance(entry[key], str) else list_of(entry[key])
        for key, role in (("prompt", "user"), ("completion", "assistant"))
    )
    return prompt, completion, facts


def _trace(entry: Entry, source: Source) -> tuple[list[Any], list[Any], dict[str, Any]]:
    nodes = objects_of(entry["nodes"], "nodes")
    start = next((number for number, node in enumerate(nodes) if node.get("sampled")), len(nodes))
    # A branch, as after compaction, may restate turns. Only a sampled one is a new turn of the agent's.
    played = [n.get("message") for n in nodes[start:] if n.get("sampled") or at(n, "message", "role") != "assistant"]
    rewards = [object_of(reward) for reward in object_of(entry["rewards"]).values() if reward is not None]
    try:
        score = sum(float(reward["score"]) * float(reward.get("weight", 1)) for reward in rewards) if rewards else None
    except (KeyError, TypeError, ValueError):
        raise ValueError(f'"rewards" is {entry["rewards"]!r:.80}, and each must have a number as "score"') from None
    task = object_of(entry.get("task"))
    source.suite = text_of(task.get("type"))
    name = first_of({**task, **object_of(task.get("data"))}, "name", "idx", "key")
    errors = [] if entry.get("ok") else list_of(entry.get("errors"))
    facts = {"task": name, "score": score, "error": errors[-1] if errors else None}
    return [node.get("message") for node in nodes[:start]], played, facts
