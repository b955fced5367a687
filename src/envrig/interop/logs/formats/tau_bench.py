"""tau-bench's results: a list of episodes, each with its reward and its task's gold actions."""

from collections.abc import Iterator

from envrig.core.types import Action
from envrig.interop.logs.dialects import as_chat
from envrig.interop.logs.reader import Entry, Record, Source, Turn, facts_of
from envrig.interop.logs.turns import call_turn, is_reply, read_messages, reply
from envrig.interop.logs.values import at, decoded, list_of, object_of, objects_of, task_id, text_of


def recognizes(entry: Entry) -> bool:
    if not ("task_id" in entry and isinstance(entry.get("traj"), list)):
        return False
    return "traceback" in object_of(entry.get("info")) or at(entry, "info", "task", "actions") is not None


def read(entry: Entry, source: Source) -> Iterator[Record]:
    facts, messages = facts_of(entry), as_chat(entry["traj"], source)
    name, task = task_id({"task": entry["task_id"]}), object_of(facts.get("task"))
    if name and task:
        source.references[name] = [_action(gold) for gold in objects_of(task.get("actions"), "actions")]
        source.answers[name] = [str(output) for output in list_of(task.get("outputs"))]
    if messages and messages[0]["role"] == "system":  # the domain's policy, whose heading is all that names the domain
        source.suite = text_of(messages[0].get("content")).strip("# ").partition(" ")[0][:20].lower()
    goal, turns = read_messages(messages, source, commands=False)
    if all(map(is_reply, turns)):
        turns = [_react_turn(turn) for turn in turns]
    for turn in turns:
        turn.failed = not is_reply(turn) and turn.answer.startswith(("Error", "Unknown action"))
    # The environment adds `reward_info` when it ends the episode, so without it the agent ran out of steps.
    stop = "done" if facts.get("reward_info") else "max_steps"
    yield Record(goal, turns, facts | {"task": name, "stop": stop}, entry)


def _action(call: Entry) -> Action:
    if not isinstance(call.get("name"), str):
        raise ValueError(f'the gold action {call!r:.80} has no "name"')
    return _renamed(call_turn(call["name"], call.get("kwargs")).action)


def _renamed(action: Action) -> Action:
    return reply(text_of(action.args.get("content"))) if action.tool == "respond" else action


def _react_turn(turn: Turn) -> Turn:
    """The ReAct and Act agents write `Action:` and a JSON call, and get a tool's result as the user's message."""
    call = object_of(decoded(str(turn.action.args.get("text")).rpartition("Action:")[2]))
    if not isinstance(call.get("name"), str):
        return turn
    made = call_turn(call["name"], call.get("arguments"))
    return Turn(_renamed(made.action), turn.answer.removeprefix("API output:").strip(), made.slip)
