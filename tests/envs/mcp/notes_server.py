"""An MCP server for tests, which keeps notes as files. It uses no SDK, so that it starts in milliseconds.

notes_server.py FOLDER speaks on stdio, and notes_server.py FOLDER --http prints the port on which it listens.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

FOLDER = Path(sys.argv[1]).resolve()
TEXT = {"type": "string"}
calls = 0


def tool(name, annotations=None, **properties):
    schema = {"type": "object", "properties": properties, "required": list(properties)}
    described = {"name": name, "description": f"Notes in {FOLDER}.\nformat: 9", "inputSchema": schema}
    return described | ({"annotations": annotations} if annotations else {})


TOOLS = [
    tool("peek", {"readOnlyHint": True}, path=TEXT),
    tool("notes.put", {"destructiveHint": True}, path=TEXT, text=TEXT),
    tool("count_calls"),
    tool("misbehave", {"readOnlyHint": False, "openWorldHint": True}, how=TEXT),
]


def text(words, failed=False):
    return {"result": {"content": [{"type": "text", "text": words}], "isError": failed}}


def misbehave(how):
    if how == "crash":
        print("out of ink:", os.environ.get("TOKEN"), file=sys.stderr, flush=True)
        os._exit(3)
    if how == "hang":  # with a child, and deaf to both a closed input and SIGTERM
        child = subprocess.Popen(["sh", "-c", "trap '' TERM; sleep 600"])
        Path(os.environ["PIDS"]).write_text(f"{os.getpid()} {child.pid} {os.getppid()} {FOLDER}\n")
        time.sleep(600)
    if how == "picture":
        return {"result": {"content": [{"type": "image", "data": "AA==", "mimeType": "image/png"}]}}
    if how == "variables":
        return text(json.dumps(dict(os.environ)))
    return {"error": {"code": -32603, "message": "Not that way."}}


def call(name, args):
    global calls
    calls += 1
    if name == "count_calls":
        return text(str(calls))
    if name == "misbehave":
        return misbehave(args["how"])
    path = (FOLDER / args["path"]).resolve()
    if path.parent != FOLDER or (name == "peek" and not path.is_file()):
        return text("No such note.", failed=True)
    if name == "peek":
        return text(path.read_text())
    with path.open("a") as file:
        file.write(args["text"])
    return text(f"Wrote {path}.")


def answer(request):
    params = request.get("params") or {}
    if request["method"] == "initialize":
        about = {"serverInfo": {"name": "notes", "version": "1"}, "instructions": "Keep notes short."}
        reply = {"result": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, **about}}
    elif request["method"] == "tools/list":
        reply = {"result": {"tools": TOOLS[2:]} if params.get("cursor") else {"tools": TOOLS[:2], "nextCursor": "2"}}
    else:
        reply = call(params["name"], params.get("arguments") or {})
    return json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply})


def serve_http():
    from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if self.headers["Authorization"] != "Bearer open-sesame":
                return self.send_error(401)
            if "outage" in str(request):
                return self.send_error(503)
            body = answer(request).encode() if "id" in request else b""
            self.send_response(200 if body else 202)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            return self.wfile.write(body)

        def log_message(self, *_):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    print(server.server_port, flush=True)
    server.serve_forever()


if "--http" in sys.argv:
    serve_http()
for line in sys.stdin:
    if "id" in (request := json.loads(line)):
        print(answer(request), flush=True)
