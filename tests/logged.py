"""Builds small logs, and shows their episodes in a form that is short to compare."""

import json

from envrig.interop.logs import read_logs


def say(role, content, **more):
    return {"role": role, "content": content, **more}


def call(call_id, name, **arguments):
    function = {"name": name, "arguments": json.dumps(arguments)}
    return say("assistant", None, tool_calls=[{"id": call_id, "type": "function", "function": function}])


def write(path, *lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join(map(json.dumps, lines)))
    return path


def read(folder, *lines, name="log.jsonl", outcome=None):
    return read_logs(write(folder / name, *lines), outcome)


def only(log):
    (episode,) = log.episodes.values()
    return episode


def steps(episode):
    """Each step as "action -> answer", with its slip or REFUSED before it."""
    marks = [step.slip.name if step.slip else "REFUSED" if step.refused else "" for step in episode.steps]
    return [f"{mark} {s.action} -> {s.shown.text}".strip() for mark, s in zip(marks, episode.steps, strict=True)]


def endings(log):
    """Each episode as (task, stop, won), where won is None without a verdict."""
    return [(e.task, e.stop.value, e.verdict and e.won) for e in log.episodes.values()]
