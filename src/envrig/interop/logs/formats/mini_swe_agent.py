"""mini-swe-agent's trajectories. Each command is read as `bash(command)`, whether it came as a call or as text."""

import re
from collections.abc import Iterator

from envrig.core.episode import InvalidTurn
from envrig.interop.logs.dialects import Message, as_chat, call_message, result_message
from envrig.interop.logs.reader import Entry, Record, Source, Turn, facts_of
from envrig.interop.logs.turns import is_reply, read_messages
from envrig.interop.logs.values import at, decoded, list_of, object_of, text_of, word_of

_COMMAND = re.compile(r"```(?:mswea_bash_command|bash)\s*\n(.*?)\n```|<mswea_bash_command>(.*?)</mswea", re.DOTALL)
_RESULT = re.compile(r"<returncode>(-?\d{1,9})</returncode>\s*(?:<output>)?(.*?)(?:</output>)?", re.DOTALL)
_STOPS = {"limitsexceeded": "max_steps", "timeexceeded": "max_steps", "contextwindowexceedederror": "context_full"}
_STOPS |= dict.fromkeys(("", "submitted", "repeatedformaterror"), "agent_stopped")


def recognizes(entry: Entry) -> bool:
    if not (messages := list_of(entry.get("messages"))):
        return False
    if word_of(entry.get("trajectory_format")).startswith("mini-swe-agent"):
        return True
    # Early versions saved the messages alone. The fourth is the first command's result.
    first_result = at(messages[3], "content") if len(messages) > 3 else None
    return word_of(at(messages[-1], "role")) == "exit" or text_of(first_result).startswith("<returncode>")


def read(entry: Entry, source: Source) -> Iterator[Record]:
    facts, items = facts_of(entry), list(entry["messages"])
    status = facts.get("exit_status")
    if word_of(at(items[-1], "role")) == "exit":
        last = items.pop()
        status = status or at(last, "extra", "exit_status")
        items += [result_message(None, at(last, "content"))] if word_of(status) == "submitted" else []
    messages: list[Message] = []
    for message in as_chat(items, source):
        if (
            at(message, "extra", "interrupt_type") == "FormatError"
            and messages[-1:]
            and messages[-1]["role"] != "assistant"
        ):
            messages.append({"role": "assistant", "content": "-"})  # the reply that could not be read is not kept
        messages.append(_with_call(message))
    goal, turns = read_messages(messages, source, commands=False)
    for turn in turns:
        _read_result(turn)
    if word_of(status) not in _STOPS:  # the name of an exception
        facts["error"] = f"mini-swe-agent ended with {status}."
    yield Record(goal, turns, {"stop": _STOPS.get(word_of(status)), **facts}, entry)


def _with_call(message: Message) -> Message:
    if message["role"] != "assistant" or message.get("tool_calls"):
        return message
    commands = [at(action, "command") for action in list_of(at(message, "extra", "actions"))]
    commands = commands or ["".join(found).strip() for found in _COMMAND.findall(text_of(message.get("content")))]
    return call_message(None, "bash", {"command": commands[0]}) if len(commands) == 1 else message


def _read_result(turn: Turn) -> None:
    if is_reply(turn):
        turn.slip = InvalidTurn.FORMAT  # every reply must hold one command
    elif tagged := _RESULT.fullmatch(turn.answer):
        turn.exit_code, turn.answer = int(tagged[1]), tagged[2].strip()
    elif isinstance(code := (result := object_of(decoded(turn.answer))).get("returncode"), int):
        texts = (text_of(result.get(key)) for key in ("output", "output_head", "output_tail", "exception_info"))
        turn.exit_code, turn.answer = code, "\n".join(filter(None, texts))
