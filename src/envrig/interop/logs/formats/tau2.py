"""tau2-bench's results: tasks and their simulations in one file, or one simulation a file."""

from collections.abc import Iterator

from envrig.core.types import Action
from envrig.interop.logs.dialects import Message, as_chat
from envrig.interop.logs.reader import Entry, Record, Source, facts_of
from envrig.interop.logs.turns import call_turn, read_messages
from envrig.interop.logs.values import at, list_of, object_of, objects_of, task_id, text_of, word_of

_STOPS = {"user_stop": "done", "too_many_errors": "done", "max_steps": "max_steps", "timeout": "max_steps"}
_STOPS |= {"context_window_exceeded": "context_full"}
_FAULTS = ("user_error", "infrastructure_error", "unexpected_error")


def recognizes(entry: Entry) -> bool:
    return {"simulations", "tasks"} <= entry.keys() or {"task_id", "termination_reason", "reward_info"} <= entry.keys()


def read(entry: Entry, source: Source) -> Iterator[Record]:
    if "simulations" not in entry:
        source.suite = source.file.absolute().parent.parent.name  # RUN/simulations/ID.json
        yield from _simulation(entry, "", source)
    elif simulations := objects_of(entry["simulations"], "simulations"):
        environment = object_of(at(entry, "info", "environment_info"))
        source.suite = text_of(environment.get("domain_name"))
        source.add_tools([_tool(tool) for tool in object_of(environment.get("tool_defs")).values()])
        for task in objects_of(entry["tasks"], "tasks"):
            criteria = object_of(task.get("evaluation_criteria"))
            _note_gold(task.get("id"), criteria, criteria.get("actions"), criteria.get("communicate_info"), source)
        for number, simulation in enumerate(simulations, 1):
            yield from _simulation(simulation, f"simulations/{number}", source)


def _simulation(simulation: Entry, key: str, source: Source) -> Iterator[Record]:
    ending, graded = word_of(simulation.get("termination_reason")), object_of(simulation.get("reward_info"))
    if simulation.get("ticks") and not simulation.get("messages"):
        source.skip("voice simulation")
        return
    # The grader's checks repeat the gold actions, which matters where the tasks are in another file.
    actions = [at(check, "action") for check in list_of(graded.get("action_checks"))]
    told = [at(check, "info") for check in list_of(graded.get("communicate_checks"))]
    _note_gold(simulation.get("task_id"), graded, actions or None, told, source)
    messages = [_result(m) for m in as_chat(list_of(simulation.get("messages")), source) if not _is_users_tool(m)]
    if messages and messages[0]["role"] == "assistant" and not messages[0].get("tool_calls"):
        del messages[0]  # a fixed greeting, which the agent did not write
    facts = {"reward": graded.get("reward"), **facts_of(simulation), "stop": _STOPS.get(ending)}
    facts |= {"error": f"The simulation ended with {ending}." if ending in _FAULTS else None}
    yield Record(*read_messages(messages, source, commands=False), facts, simulation, key=key)


def _note_gold(task: object, criteria: Entry, actions: object, told: object, source: Source) -> None:
    if name := task_id({"task": task}):
        if actions is not None:
            own = [gold for gold in objects_of(actions, "actions") if word_of(gold.get("requestor")) != "user"]
            source.references.setdefault(name, list(map(_action, own)))
        if told and "communicate" in map(word_of, list_of(criteria.get("reward_basis")) or ["communicate"]):
            source.answers.setdefault(name, list(map(str, list_of(told))))


def _action(gold: Entry) -> Action:
    if not isinstance(gold.get("name"), str):
        raise ValueError(f'the gold action {gold!r:.80} has no "name"')
    return call_turn(gold["name"], gold.get("arguments")).action


def _is_users_tool(message: Message) -> bool:
    """In some domains the simulated user calls tools of its own, which the agent does not see."""
    return word_of(message.get("requestor")) == "user" or (
        message["role"] == "user" and bool(message.get("tool_calls"))
    )


def _result(message: Message) -> Message:
    if message["role"] != "tool":
        return message
    return message | {"tool_call_id": message.get("id"), "failed": word_of(message.get("error")) == "true"}


def _tool(signature: object) -> dict[str, object]:
    return {"name": at(signature, "name"), "description": at(signature, "doc"), "parameters": at(signature, "params")}
