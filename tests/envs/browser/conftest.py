import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

FORM = """<form method=post><input name=user aria-label=User><input type=password name=password aria-label=Password>
<button>Sign in</button></form>"""
BIO = """<form method=post><textarea name="user_biography[biography]" aria-label=Bio></textarea>
<button>Save</button></form>"""


class Site(ThreadingHTTPServer):
    """A few pages at the paths that some real WebArena tasks are graded on. `asked` lists the requests."""

    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Pages)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.asked, self.elsewhere, self.down = [], "", False
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Pages(BaseHTTPRequestHandler):
    def do_GET(self):
        site = self.server
        site.asked.append(self.path)
        if site.down:
            return self.send(503)
        if self.path == "/away":
            return self.send(302, Location=site.elsewhere)
        if self.path in ("/users/sign_in", "/login") or self.path.endswith("edit_biography"):
            return self.send(200, BIO if self.path.endswith("edit_biography") else FORM)
        known = "user=ada" in self.headers.get("Cookie", "") or self.headers["X-M2-Admin-Auto-Login"] == "ada:s3cret"
        return self.send(
            200,
            f"""<title>Home</title><p>Hello, {"Ada" if known else "stranger"}</p><a href=/dashboard/todos>To-Do</a>
            <a href=/user/MarvelsGrantMan136/edit_biography>Profile</a><a href=/away>Redirect</a>
            <a href="{site.elsewhere}">Partner</a><a href="{site.elsewhere}" target=_blank>Popup</a>""",
        )

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if body == b"user=ada&password=s3cret":
            return self.send(302, Location="/", **{"Set-Cookie": "user=ada; Path=/"})
        return self.send(200, FORM) if b"password" in body else self.send(302, Location="/")

    def send(self, status, page="", **headers):
        self.send_response(status)
        for name, value in {"Content-Type": "text/html", "Content-Length": len(page), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(page.encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def site():
    """The task's site, which links to another at `site.other`."""
    with Site() as site, Site() as site.other:
        site.elsewhere = f"{site.other.url}/"
        yield site


@pytest.fixture
def temporary(tmp_path_factory, monkeypatch):
    """The temporary and home folder of the processes that the test starts, which must end and leave it empty."""
    folder = tmp_path_factory.mktemp("t")  # short, for Chromium's socket
    for name in "TMPDIR", "HOME":
        monkeypatch.setenv(name, str(folder))
    yield folder
    assert [str(path) for path in folder.rglob("*")] == []
    assert str(folder) not in subprocess.check_output(["ps", "-eww", "-o", "args"], text=True)  # a browser's profile
