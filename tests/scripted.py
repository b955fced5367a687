"""A scripted OpenAI-compatible server on loopback.

    with Scripted([call("do", {"text": "look"}), error(429), "plain text"]) as server:
        model = open_model(server.spec, retries=1)
        ...
    server.requests[0]["messages"]

The script is a list of replies, or a function from a request's body to a reply. A reply is a string, a dict (the
whole JSON body), or what `text`, `call`, `calls`, `error`, `events` and `DROP` give. A history that OpenAI would
refuse gets a 400, and then fails the test when the server closes; so does a script that raises or runs out.
"""

import contextlib
import itertools
import json
import re
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

DROP = object()
"""Closes the connection without an answer."""
COUNTED = object()
_ids = itertools.count(1)


@dataclass(frozen=True)
class Raw:
    status: int
    body: object
    headers: dict = field(default_factory=dict)


def text(content, *, finish="stop", usage=COUNTED, **fields):
    """`usage` is (input, output), a dict or None; by default it is a token for every four characters."""
    choice = {"index": 0, "message": {"role": "assistant", "content": content, **fields}, "finish_reason": finish}
    if isinstance(usage, tuple):
        usage = {"prompt_tokens": usage[0], "completion_tokens": usage[1], "total_tokens": sum(usage)}
    body = {"id": "chatcmpl-0", "object": "chat.completion", "created": 0, "model": "scripted", "choices": [choice]}
    return body if usage is None else {**body, "usage": usage}


def tool_call(name, args=None, **fields):
    """One entry of `tool_calls`. A string in `args` is sent as it is."""
    arguments = args if isinstance(args, str) else json.dumps(args or {})
    return {"id": f"call_{next(_ids)}", "type": "function", "function": {"name": name, "arguments": arguments}} | fields


def calls(*tool_calls, content=None, finish="tool_calls", **fields):
    return text(content, finish=finish, tool_calls=list(tool_calls), **fields)


def call(name, args=None, **fields):
    return calls(tool_call(name, args), **fields)


def error(status, message="scripted fault", *, retry_after=0, **fields):
    """`retry_after` is 0 so that tests do not wait; None leaves the header out."""
    headers = {} if retry_after is None else {"Retry-After": str(retry_after)}
    return Raw(status, {"error": {"message": message, **fields}}, headers)


def events(*items, done=True):
    """A stream of server-sent events. A string is sent as it is, and a dict as an event named for its type."""
    blocks = [
        item
        if isinstance(item, str)
        else (f"event: {item['type']}\n" if "type" in item else "") + f"data: {json.dumps(item)}"
        for item in (*items, *["data: [DONE]"] * done)
    ]
    return Raw(200, "".join(f"{block}\n\n" for block in blocks).encode(), {"Content-Type": "text/event-stream"})


def history_fault(body):
    """What a strict server has against the request, or None."""
    if body.get("tools") == []:
        return "tools must not be empty"
    names, waiting = [tool["function"]["name"] for tool in body.get("tools", ())], []
    for index, message in enumerate(body["messages"]):
        made = message.get("tool_calls")
        if message["role"] == "tool":
            if message.get("tool_call_id") not in waiting:
                return f"messages[{index}] answers no open tool call"
            waiting.remove(message["tool_call_id"])
        elif waiting:
            return f"the tool calls {waiting} have no result"
        if made == [] or (not made and not isinstance(message.get("content"), str | list)):
            return f"messages[{index}] needs content or tool calls"
        for entry in made or ():
            if not entry.get("id") or entry["id"] in waiting or entry.get("type") != "function":
                return f"messages[{index}] has a tool call without a type or an id of its own"
            try:
                json.loads(entry["function"]["arguments"]).keys()
            except (ValueError, TypeError, AttributeError):
                return f"messages[{index}] has arguments that are not a JSON object in a string"
            waiting.append(entry["id"])
            names.append(entry["function"]["name"])
    if wrong := [name for name in names if not re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", name)]:
        return f"{wrong} are no valid function names"
    return f"the tool calls {waiting} have no result" if waiting else None


class Scripted:
    """Records `requests` (bodies), `headers` (names in lower case) and `paths`. `check` judges each request."""

    def __init__(self, script, *, name="scripted", check=history_fault):
        self.requests, self.headers, self.paths = [], [], []
        self._script = script if callable(script) else iter(script)
        self._check = check
        self._faults = []
        self._lock = threading.Lock()
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.scripted = self
        self.origin = f"http://127.0.0.1:{self._server.server_port}"
        self.url = f"{self.origin}/v1"
        self.spec = f"{name}@{self.url}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
        assert not self._faults, self._faults[0]

    def _answer(self, path, headers, body):
        with self._lock:
            self.requests.append(body)
            self.headers.append({name.lower(): value for name, value in headers.items()})
            self.paths.append(path)
        try:
            fault = self._check(body)
            assert not fault, fault
            reply = self._script(body) if callable(self._script) else next(self._script)
        except Exception as raised:
            self._faults.append("the script ran out" if isinstance(raised, StopIteration) else repr(raised))
            return error(400, "the scripted server refused the request")
        if isinstance(reply, str):
            reply = text(reply)
        if not isinstance(reply, dict):
            return reply
        if reply.get("usage") is COUNTED:
            prompt = len(json.dumps([body["messages"], body.get("tools")])) // 4
            completion = len(json.dumps(reply["choices"][0]["message"])) // 4
            usage = {"prompt_tokens": prompt, "completion_tokens": completion, "total_tokens": prompt + completion}
            reply = {**reply, "usage": usage}
        return Raw(200, reply)


class _Server(ThreadingHTTPServer):
    request_queue_size = 256


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with contextlib.suppress(ConnectionError):  # a client that timed out, or was interrupted
            super().handle()

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        reply = self.server.scripted._answer(self.path, self.headers, body)
        if reply is DROP:
            self.close_connection = True
            return
        payload = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
        self.send_response(reply.status)
        for name, value in {
            "Content-Type": "application/json",
            "Content-Length": len(payload),
            **reply.headers,
        }.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(payload)

    def log_message(self, *_):
        pass
