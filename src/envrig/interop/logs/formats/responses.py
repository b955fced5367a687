"""Items of OpenAI's Responses API: a request with its response, as in NeMo Gym's rollouts."""

from collections.abc import Iterator
from typing import Any

from envrig.interop.logs.dialects import as_chat, is_message
from envrig.interop.logs.reader import Entry, Record, Source, facts_of
from envrig.interop.logs.turns import read_messages, read_prompt
from envrig.interop.logs.values import at, first_of, list_of, object_of, task_id


def recognizes(entry: Entry) -> bool:
    request, response = _halves(entry)
    if "input" not in request or not isinstance(response.get("output"), list) or "starttime" in entry:
        return False
    return request is not entry or any(is_message(object_of(item)) for item in response["output"])


def read(entry: Entry, source: Source) -> Iterator[Record]:
    request, response = _halves(entry)
    source.add_tools(request.get("tools") or response.get("tools"))
    given = request["input"]
    prompt = as_chat([{"role": "user", "content": given}] if isinstance(given, str) else list_of(given), source)
    items = response["output"]
    # Some of NeMo Gym's agents log the conversation so far at each step, with the prompt in it.
    output = as_chat(items[-1] if items and isinstance(items[-1], list) else items, source)
    while output and output[0]["role"] in ("system", "user"):
        prompt.append(output.pop(0))
    if "responses_create_params" in entry:  # a rollout, whose input comes from the data set
        (goal, opening), turns = read_prompt(prompt), read_messages(output, source, commands=False)[1]
    else:
        (goal, turns), opening = read_messages([*prompt, *output], source, commands=False), ""
    facts: dict[str, Any] = {"error": response.get("error"), **facts_of(entry)}
    facts["task"] = task_id(facts) or entry.get("_ng_task_index")
    if at(response, "incomplete_details", "reason") == "max_output_tokens":
        facts.setdefault("stop", "context_full")
    yield Record(goal, turns, facts, entry, opening)


def _halves(entry: Entry) -> tuple[Entry, Entry]:
    request = object_of(first_of(entry, "responses_create_params", "request"))
    return request or entry, object_of(entry.get("response")) or entry
